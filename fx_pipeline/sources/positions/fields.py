"""Assigns a table's columns to the schema's fields, by the user's mapping and by synonyms."""

import re
from dataclasses import dataclass, field

import pandas as pd

from fx_pipeline.errors import DataError, unknown
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources import cells
from fx_pipeline.sources.positions import vocabulary
from fx_pipeline.sources.positions.table import PositionTable, find_columns, match_synonyms
from fx_pipeline.sources.positions.vocabulary import FIELD_HEADERS, normalize_text

OPTION_NAMES = " (In Python and under [risk], the options are `columns` and `ignore_columns`.)"


def format_column_option(field_name: str, value: str) -> str:
    """Return the option that maps `field_name` to a column or a constant."""
    return f"--column {field_name}={_quote_argument(value)}"


def format_ignore_option(table: PositionTable, column: int) -> str:
    """Return the option that ignores `column`."""
    return f"--ignore-column {_quote_argument(table.get_column_name(column))}"


def _quote_argument(text: str) -> str:
    if re.fullmatch(r"[\w.-]+", text):
        return text
    return "'" + text.replace("'", "'\\''") + "'" if re.search(r'["$`\\!]', text) else f'"{text}"'


@dataclass(eq=False)
class FieldAssignment:
    """Which column or constant supplies each field of one table.

    Attributes:
        columns: column indices, by field.
        constants: values that hold for every row, by field.
        explicit_fields: the fields that the user mapped.
        ignored_columns: the indices of the columns that the user excluded.
    """

    table: PositionTable
    explicit_fields: set[str]
    ignored_columns: set[int]
    columns: dict[str, int] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)

    def __contains__(self, field_name: str) -> bool:
        return field_name in self.columns or field_name in self.constants

    @property
    def label_columns(self) -> list[int]:
        """The indices of the columns that are neither assigned nor ignored."""
        excluded = {*self.columns.values(), *self.ignored_columns}
        return [column for column in range(len(self.table.headers)) if column not in excluded]

    def get_texts(self, field_name: str) -> pd.Series:
        """Return the field's text in each row; the empty string if it is not assigned."""
        if field_name in self.columns:
            return self.table.texts[self.columns[field_name]]
        return pd.Series(self.constants.get(field_name, ""), self.table.texts.index, "str")

    def has_header(self, field_name: str, pattern: str) -> bool:
        """Return whether `pattern` occurs as words in the header of the field's column."""
        column = self.columns.get(field_name)
        header = "" if column is None else self.table.normalized_headers[column]
        return re.search(rf"\b(?:{pattern})\b", header) is not None

    def describe(self) -> str:
        """Return the columns used and not used, for the output's notes."""
        used = [
            name if normalize_text(name) == normalize_text(field_name) else f"{name} ({field_name})"
            for field_name, column in sorted(self.columns.items(), key=lambda item: item[1])
            for name in [self.table.get_column_name(column)]
        ]
        used += [f"{field_name}={value}" for field_name, value in self.constants.items()]
        parts = [f"Columns used: {', '.join(used)}."]
        for title, columns in (("Labels", self.label_columns), ("Ignored", self.ignored_columns)):
            filled = [column for column in sorted(columns) if self.table.texts[column].any()]
            names = ", ".join(map(self.table.get_column_name, filled))
            parts += [f"{title}: {names}."] if names else []
        return " ".join(parts)


def _resolve_columns(table: PositionTable, name: str) -> list[int]:
    """Return the columns with the header `name`, or else the one with that number from 1."""
    is_number = name.isdecimal() and 1 <= int(name) <= len(table.headers)
    return find_columns(table.headers, name) or ([int(name) - 1] if is_number else [])


def _is_constant(field_name: str, value: str) -> bool:
    if field_name == "unit":
        return cells.looks_like_number(value)
    if field_name == "side":
        sides = f"{vocabulary.POSITIVE_SIDE}|{vocabulary.NEGATIVE_SIDE}|heading"
        return re.fullmatch(sides, normalize_text(value)) is not None
    return field_name.endswith("currency") and vocabulary.is_currency_text(value)


def _list_headers(table: PositionTable) -> str:
    names = [repr(table.get_column_name(column)) for column in range(len(table.headers))]
    return f"Its columns are {', '.join(names[:30])}."


def _assign_explicit(assignment: FieldAssignment, field_name: str, value: str) -> None:
    table = assignment.table
    if field_name not in FIELD_HEADERS:
        raise DataError(f"{table.name}: {unknown('field', field_name, FIELD_HEADERS)}")
    if _is_constant(field_name, value) and not find_columns(table.headers, value):
        assignment.constants[field_name] = value
    elif len(columns := _resolve_columns(table, value)) == 1:
        assignment.columns[field_name] = columns[0]
    else:
        raise DataError(
            f"{table.name} has {len(columns) or 'no'} columns named {value!r}, for {field_name}. "
            f"{_list_headers(table)} Give one's name or its number from 1."
        )


def _assign_by_synonym(assignment: FieldAssignment, field_name: str) -> None:
    table = assignment.table
    is_required = field_name in ("currency", "amount")
    available = {*assignment.label_columns, assignment.columns.get("amount_currency")}
    candidates = [c for c in match_synonyms(table.headers, field_name) if c in available]
    candidates = [column for column in candidates if table.texts[column].any()] or candidates[:1]
    if field_name == "amount" and len(candidates) > 1:  # `Position` may also head a row's name.
        numeric = [c for c in candidates if table.texts[c].map(cells.looks_like_number).any()]
        candidates = numeric or candidates
    # Other candidates remain labels, and are refused if they could change the result.
    exact = [c for c in candidates if table.normalized_headers[c] == normalize_text(field_name)]
    candidates = exact or candidates
    is_consistent = len({(*table.texts[column],) for column in candidates}) == 1
    if candidates and (is_consistent or field_name == "value_date"):
        assignment.columns[field_name] = candidates[0]
    elif candidates:
        options = [format_column_option(field_name, table.get_column_name(c)) for c in candidates]
        raise DataError(
            f"{table.name} has {len(candidates)} columns that could be the {field_name}. Select "
            f"one with {' or '.join(options)}.{OPTION_NAMES}"
        )
    elif is_required:
        constant = ", or by its code if all rows have one currency" * (field_name == "currency")
        raise DataError(
            f"{table.name} has no {field_name} column. {_list_headers(table)} Name it with "
            f"{format_column_option(field_name, 'NAME')}{constant}.{OPTION_NAMES}"
        )


def assign_fields(table: PositionTable, layout: PositionLayout) -> FieldAssignment:
    """Return the assignment that `layout` and the table's headers determine."""
    ignored = {column for name in layout.ignore_columns for column in _resolve_columns(table, name)}
    assignment = FieldAssignment(table, {*layout.columns}, ignored)
    for field_name, value in layout.columns.items():
        _assign_explicit(assignment, field_name, value)
    for field_name in FIELD_HEADERS:
        # `Credit` is subtracted from `Debit`, but not from `Net`.
        is_applicable = field_name != "negative_amount" or assignment.has_header(
            "amount", vocabulary.POSITIVE_SIDE
        )
        if field_name not in assignment and is_applicable:
            _assign_by_synonym(assignment, field_name)
    return assignment
