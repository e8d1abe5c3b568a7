"""Conversion of a table with right-aligned, fixed-width columns to tab-separated lines."""

import re
from collections import Counter
from itertools import pairwise


def convert_fixed_width(lines: list[str], header_index: int) -> list[str] | None:
    """Return `lines` with tabs between the cells, or None if the columns are not aligned.

    Splitting at spaces would shift the cells that follow an empty cell or a name of two words.
    """
    rows = [line for line in lines[header_index + 1 :][:200] if line.strip()]
    layouts = Counter(tuple(match.end() for match in re.finditer(r"\S+", row)) for row in rows)
    column_ends, row_count = layouts.most_common(1)[0]
    widths = [end - start for start, end in pairwise((0, *column_ends))]
    # As in printf, a value that exceeds its width shifts the rest of its line to the right.
    pattern = re.compile("".join(rf"(\S{{{width},}}|.{{0,{width}}})" for width in widths) + "(.*)")

    def split_line(line: str) -> list[str]:
        return [cell.strip() for cell in pattern.findall(line)[0]]

    *names, _ = split_line(lines[header_index])
    is_aligned = all(names) and " ".join(names).split() == lines[header_index].split()
    if not is_aligned or row_count <= len(rows) / 2:
        return None
    # The upper row of a two-row header is empty in the first column, unlike a title.
    has_upper_row = header_index > 0 and not split_line(lines[header_index - 1])[0]
    first_index = header_index - has_upper_row
    table = [split_line(line) for line in lines[first_index : header_index + 1]]
    for line in lines[header_index + 1 :]:  # a complete row needs no alignment
        table.append(cells if len(cells := line.split()) == len(widths) else split_line(line))
    return lines[:first_index] + ["\t".join(row) for row in table]
