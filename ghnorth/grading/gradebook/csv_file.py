"""`gradebook.csv`. Users edit this file too, so only the cells that ghnorth generates change."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ghnorth.errors import InputError
from ghnorth.results.storage.directory import ARCHIVE_DIRECTORY
from ghnorth.results.storage.outputs import back_up_file, open_atomic
from ghnorth.text import escape_spreadsheet_cell

KEY_COLUMN = "submission"
BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"  # without it, Excel does not decode the file as UTF-8


class GradebookCsv:
    """The gradebook's CSV file. Its delimiter and user-added rows and columns are preserved."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._needs_backup = False
        try:
            text = path.read_bytes().decode() if path.exists() else KEY_COLUMN
            self._bom = BOM if text.startswith(BOM) else ""
            for self._delimiter in ",;\t":
                lines = io.StringIO(text.removeprefix(BOM), newline="")
                self._rows = list(csv.reader(lines, delimiter=self._delimiter))
                header = next(
                    (row for row in self._rows if KEY_COLUMN in map(_normalize_column_name, row)),
                    None,
                )
                if header:
                    break
        except (UnicodeDecodeError, csv.Error):
            raise InputError(f"{path} cannot be read. Save it again as CSV in UTF-8.") from None
        if not header:
            raise InputError(
                f"{path} has no column '{KEY_COLUMN}', which identifies the rows. Restore that "
                "column, or choose another --out."
            )
        self._header = header
        self._header += [""] * (max(map(len, self._rows)) - len(header))  # pad to the longest row
        key_index, data_rows = (
            self._find_or_add_column(KEY_COLUMN),
            self._rows[self._rows.index(header) + 1 :],
        )
        self._rows_by_name = {
            _normalize_name(row[key_index]): row for row in reversed(data_rows) if row[key_index:]
        }

    def has_row(self, name: str) -> bool:
        return _normalize_name(name) in self._rows_by_name

    def update_row(self, name: str, cells: Mapping[str, Any]) -> None:
        """Set `cells` in the row of submission `name`. A missing row or column is appended."""
        if not self.has_row(name):
            self._rows.append(self._rows_by_name.setdefault(_normalize_name(name), []))
            cells = {KEY_COLUMN: name, **cells}
        row = self._rows_by_name[_normalize_name(name)]
        for column_name, value in cells.items():
            index, text = self._find_or_add_column(column_name), self._format_cell(value)
            row += [""] * (len(self._header) - len(row))
            self._needs_backup |= row[index] not in ("", text)
            row[index] = text

    def save(self) -> None:
        """Write the file. If a cell was overwritten, first back up the old file in `earlier/`."""
        try:
            if self._needs_backup:
                back_up_file(self._path, self._path.with_name(ARCHIVE_DIRECTORY))
            with open_atomic(self._path) as file:
                file.write(self._bom)
                writer = csv.writer(file, delimiter=self._delimiter, lineterminator="\n")
                writer.writerows(self._rows)
        except OSError as error:
            raise InputError(
                f"{self._path} cannot be replaced: {error.strerror}. No mark was changed. If it is "
                "open in another program, close it. Then run the same command again."
            ) from None

    def _find_or_add_column(self, column_name: str) -> int:
        if _normalize_column_name(column_name) not in map(_normalize_column_name, self._header):
            self._header.append(escape_spreadsheet_cell(column_name))
        return list(map(_normalize_column_name, self._header)).index(
            _normalize_column_name(column_name)
        )

    def _format_cell(self, value: Any) -> str:
        if isinstance(value, float):  # locales with a semicolon delimiter use a decimal comma
            return str(round(value, 4)).replace(".", "," if self._delimiter == ";" else ".")
        return "" if value is None else escape_spreadsheet_cell(" ".join(str(value).split()))


def _normalize_name(cell: str) -> str:
    """Return `cell` without extra whitespace or the apostrophe that escapes a formula."""
    return escape_spreadsheet_cell(" ".join(cell.split())).removeprefix("'")


def _normalize_column_name(column_name: str) -> str:
    return _normalize_name(column_name).lower()
