"""The one reader of users' CSV files, as spreadsheets and people save them."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from common.errors import UserError, read_text
from common.observations import MAX_TIME_S, Array

MAX_BYTES = 1 << 30
SEPARATORS = ",;\t| "
HEADER_WITHIN_LINES = 50
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)")  # but not a spreadsheet's #DIV/0! or #N/A


class Table:
    """Columns of text by name. `lines` holds each row's line number, for messages."""

    def __init__(self, path: Path, names: Sequence[str], rows: list[tuple[int, list[str]]], separator: str) -> None:
        self.path, self.lines = path, [line for line, _ in rows]
        self._rows, self._separator = [cells for _, cells in rows], separator
        self._index = {name: index for index, name in enumerate(names)}

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def __len__(self) -> int:
        return len(self._rows)

    def text(self, name: str) -> list[str]:
        index = self._index[name]
        return [cells[index].strip() if index < len(cells) else "" for cells in self._rows]

    def numbers(self, name: str, blank: float | None = None) -> Array:
        """A column of numbers. With `blank`, empty cells take that value and NaN and infinity pass."""
        cells = self.text(name)
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = blank if blank is not None and not cell else float(cell.replace(",", "."))
            except ValueError:
                raise self.fault(row, f"{name} is {cell[:40]!r}; write a plain number, like 12.5") from None
        if self._separator == "," or any("." in cell for cell in cells):
            self._refuse_grouping(name, cells)
        if blank is None:
            self.require(np.isfinite(values), f"{name} must be a finite number")
        return values

    def times(self, name: str = "time") -> Array:
        times = self.numbers(name)
        self.require(np.abs(times) < MAX_TIME_S, "time is too large for seconds; convert it from ms, us or ns")
        return times

    def _refuse_grouping(self, name: str, cells: list[str]) -> None:
        """Where a comma is not plainly the decimal mark, 1,234 has two readings."""
        for row, cell in enumerate(cells):
            whole, comma, rest = cell.lstrip("+-").partition(",")
            if comma and len(rest) == 3 and len(whole) <= 3 and whole != "0":
                raise self.fault(row, f"{name} is {cell!r}, which is ambiguous; use a decimal point and no grouping")

    def require(self, holds: Array, message: str) -> None:
        if not holds.all():
            raise self.fault(int(np.argmin(holds)), message)

    def fault(self, row: int, message: str) -> UserError:
        return UserError(f"{self.path}, line {self.lines[row]}: {message}")


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that hold something, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip() and not _COMMENT.match(cells[0]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}; save the file again as CSV") from None


def _top(text: str) -> str:
    return "\n".join(text[:100_000].split("\n")[:HEADER_WITHIN_LINES])


def _name(cell: str) -> str:
    return cell.strip().lower().replace(" ", "_").replace("-", "_")


def read_grid(path: Path) -> tuple[list[tuple[int, list[str]]], str]:
    """The rows of a file with a header of its own design, with their line numbers, and the separator."""
    text = read_text(path, MAX_BYTES)
    last = text[-100_000:].strip().rpartition("\n")[2]  # data, where no name or title can mislead
    separator = next((each for each in ";\t|" if each in last), " " if re.search(r"\d +-?\d", last) else ",")
    return list(_rows(path, text, separator)), separator


def header_of(path: Path, required: Sequence[str]) -> list[str]:
    """The names in the first row that has the `required` ones, or none."""
    top = _top(read_text(path, MAX_BYTES))
    headers = ([_name(cell) for cell in cells] for each in SEPARATORS for _, cells in _rows(path, top, each))
    return next((names for names in headers if set(required) <= set(names)), [])


def read_table(path: Path, required: Sequence[str]) -> Table:
    """A file whose header names the `required` columns, in any order and letter case, below any title."""
    text = read_text(path, MAX_BYTES)
    missing = list(required)
    for separator in SEPARATORS:
        for line, header in _rows(path, _top(text), separator):
            names = [_name(cell) for cell in header]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if missing:
                continue
            twice = [name for name in names if name and names.count(name) > 1]
            if twice:
                raise UserError(f"{path}, line {line}: the column {twice[0]!r} appears twice; remove one")
            rows = [row for row in _rows(path, text, separator) if row[0] > line and row[1] != header]
            for number, cells in rows:
                if "".join(cells[len(names) :]).strip():
                    raise UserError(f"{path}, line {number}: more cells than the header has; use a decimal point")
            return Table(path, names, rows, separator)
    raise UserError(f"{path}: no column {missing[0]!r}; give the file a header with {','.join(required)}")


def read_headless_table(path: Path, names: Sequence[str], required: int) -> Table:
    """A file whose columns are `names` by position, the first `required` at least. A title or header is skipped."""
    text = read_text(path, MAX_BYTES)
    for separator in SEPARATORS[1:] + SEPARATORS[0]:  # the comma last, since it may be the decimal mark
        for line, cells in _rows(path, _top(text), separator):
            if len(cells) >= required and re.fullmatch(r"\s*\d+([.,]\d+)?(e\+?\d+)?\s*", cells[0], re.IGNORECASE):
                return Table(path, names, [row for row in _rows(path, text, separator) if row[0] >= line], separator)
    if text.strip():
        raise UserError(f"{path}: no row looks like {','.join(names[:required])}; check the file's format")
    return Table(path, names, [], ",")
