"""Loading a sweep from a TOML file."""

from pathlib import Path
from typing import Any

from ghnorth.controllers.selector import ControllerSelector
from ghnorth.errors import InputError
from ghnorth.inputs.files import flatten_table, read_toml
from ghnorth.inputs.scenario_files import list_example_sweeps
from ghnorth.inputs.validation import validate_model
from ghnorth.specs.request import ExperimentRequest, RequestOptions


def merge_sweep_file(request: ExperimentRequest) -> ExperimentRequest:
    """If `request` names a sweep file, return the file's options overridden by `request`."""
    if request.command != "sweep" or len(request.scenarios) != 1:
        return request
    path = list_example_sweeps().get(request.scenarios[0], Path(request.scenarios[0]))
    values = read_toml(path) if path.suffix.lower() == ".toml" else {}
    if not values.keys() & {"scenarios", "controllers", "seeds", "vary"}:
        return request
    if ".py:" in repr(values).lower() or "settings=" in repr(values).replace(" ", ""):
        raise InputError(
            f"{path}: a sweep file loads no code or settings file. Name that controller with -c."
        )
    tables = {key: flatten_table(table) for key, table in values.items() if isinstance(table, dict)}
    file_options = validate_model(RequestOptions, values | tables, str(path))

    def resolve_path(key: str, value: Any) -> Any:
        is_file = key.endswith(("prompt", "weather_file.path")) or str(value).endswith(".toml")
        return (path.parent / value).absolute() if is_file and isinstance(value, str) else value

    selectors = [
        selector.with_settings(
            {key: resolve_path(key, value) for key, value in selector.settings.items()}
        )
        for selector in map(ControllerSelector.from_any, file_options.controllers)
    ]
    merged = {
        "scenarios": [resolve_path("", name) for name in file_options.scenarios],
        "controllers": [*selectors, *request.controllers],
        "weather": request.weather or resolve_path("weather_file.path", file_options.weather),
        "set": {key: resolve_path(key, value) for key, value in file_options.set.items()}
        | request.set,
        "vary": {k: [resolve_path(k, v) for v in vs] for k, vs in file_options.vary.items()}
        | request.vary,
    }
    return ExperimentRequest.from_options(
        **file_options.explicit_options | request.explicit_options | merged
    )
