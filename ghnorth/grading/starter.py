"""The starter directory that `ghnorth init` writes."""

from contextlib import suppress
from pathlib import Path

from ghnorth.errors import InputError

STARTER_DIRECTORY = Path(__file__).parents[1] / "starter"


def write_starter(directory: Path) -> dict[str, bool]:
    """Copy the starter files without overwriting. Map each file name to whether it was written."""
    written = {}
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for source in sorted(path for path in STARTER_DIRECTORY.glob("[!.]*") if path.is_file()):
            written[source.name] = False
            with suppress(FileExistsError), (directory / source.name).open("xb") as file:
                file.write(source.read_bytes())
                written[source.name] = True
    except OSError as error:
        raise InputError(f"{directory} cannot be written: {error.strerror}.") from None
    return written
