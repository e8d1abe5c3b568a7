"""`scenarios`: list the built-in ones, or print one to copy."""

from typing import Annotated

import typer


def scenarios(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The scenario or sweep to print.")
    ] = None,
) -> None:
    """List the scenarios and example sweeps, or print one."""
    from ghnorth.inputs.files import read_text, read_toml
    from ghnorth.inputs.scenario_files import (
        find_scenario,
        list_built_in_scenarios,
        list_example_sweeps,
    )

    if name:
        print(read_text(list_example_sweeps().get(name) or find_scenario(name)), end="")
        return
    for listed_name, path in sorted(
        list_built_in_scenarios().items(), key=lambda item: item[0] != "baseline"
    ):
        print(f"{listed_name:20} {read_toml(path)['question']}")
    print("\nExample sweeps:")
    for listed_name, path in list_example_sweeps().items():
        print(f"{listed_name:20} {read_text(path).splitlines()[0].removeprefix('# ')}")
    print("\nTo change one: ghnorth scenarios heatwave > mine.toml")
