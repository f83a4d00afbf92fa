"""Reads a position file. Every cell that could change the result is used, or it is refused."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources import cells, tables, workbooks
from fx_pipeline.sources.positions import labels, sides, totals, values, vocabulary
from fx_pipeline.sources.positions.fields import (
    FieldAssignment,
    assign_fields,
    format_column_option,
)
from fx_pipeline.sources.positions.spots import validate_spots
from fx_pipeline.sources.positions.table import PositionTable, read_tables
from fx_pipeline.sources.tables import Document
from fx_pipeline.words import counted

_MAX_LISTED_ROWS = 10
_CURRENCY_FORM = r"[A-Z]{1,3}[0-9]{0,3}"

type PositionSource = str | Path | pd.DataFrame | pd.Series | Mapping[str, float]
"""A file, a frame like one, or amounts by currency or pair."""


@dataclass(frozen=True, eq=False)
class Positions:
    """The positions of one file or frame.

    Attributes:
        name: the source, for messages.
        legs: a row for each non-zero leg: a signed `amount` in `amount_currency` of an exposure to
            `currency`, held `against` a second currency if it is a pair; and its `origin`, which
            names its file and row.
        spot: the prices that the source gives, in USD per unit, by currency.
        notes: the columns used, and the rows and sheets skipped.
    """

    name: str
    legs: pd.DataFrame
    spot: pd.Series
    notes: list[str]

    @property
    def currency_origins(self) -> pd.Series:
        """The `origin` of the first leg of each currency to which there is an exposure."""
        pairs = self.legs.melt("origin", ["currency", "against"], value_name="code").dropna()
        return pairs.groupby("code")["origin"].first()


def _open_document(source: PositionSource) -> Document:
    if isinstance(source, str | Path):
        return Document.open(Path(source))
    if not isinstance(source, pd.DataFrame):
        source = pd.DataFrame([*source.items()], columns=["currency", "amount"])
    return Document("The holdings", source)


def _raise_first(table: PositionTable, is_invalid: pd.Series, problem: str) -> None:
    if is_invalid.any():
        row = is_invalid.idxmax()
        raise table.create_error(
            row, f"{', '.join(filter(None, table.texts.loc[row]))!r} {problem}"
        )


def _read_rows(assignment: FieldAssignment, decimal: str | None) -> pd.DataFrame:
    """Return each row's currency and numbers as written. Repeated headers are dropped."""
    table = assignment.table
    index = table.texts.index[(table.texts != table.headers).any(axis=1)]
    rows = values.parse_currencies(assignment.get_texts("currency")[index])
    texts = table.texts.loc[index]
    has_words = texts.apply(lambda column: column.str.contains(r"^[^\d\s]{3}")).any(axis=1)
    is_footer = has_words & ((texts != "").sum(axis=1) == 1)  # It may be in any column.
    for field_name in ("amount", "negative_amount", "counter_amount", "spot"):
        rows[field_name] = values.parse_numbers(assignment, field_name, index[~is_footer], decimal)
    if (subtracted := rows.pop("negative_amount")).notna().any():
        is_mixed = (subtracted < 0) & (subtracted > 0).any()
        _raise_first(table, is_mixed, "has a negative credit among positive ones. Net them.")
        is_empty = subtracted.isna() & rows["amount"].isna()
        rows["amount"] = (rows["amount"].fillna(0) - subtracted.abs().fillna(0)).mask(is_empty)
    is_currency = rows["currency"].str.fullmatch(_CURRENCY_FORM)
    is_currency &= ~rows["currency"].str.lower().str.fullmatch(f"{vocabulary.TOTAL}|net")
    return rows.assign(name=(rows["currency"] + rows["against"].fillna("")).where(is_currency, ""))


def _select_positions(
    assignment: FieldAssignment, rows: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series, pd.Index]:
    """Return the rows of positions, the text of the rows without one, and the totals' rows."""
    table = assignment.table
    is_remark = rows[["amount", "counter_amount", "spot"]].isna().all(axis=1) & (rows["name"] == "")
    remarks = pd.Series(
        [" ".join(filter(None, row)) for row in table.texts.loc[rows.index[is_remark]].to_numpy()],
        rows.index[is_remark],
        "str",
    )
    rows = rows[~is_remark]
    labels.validate_instruments(assignment, rows.index)
    signed_amounts = rows["amount"]
    for column in (assignment.columns.get("side"), *assignment.label_columns):
        texts = table.texts[column][rows.index] if column is not None else pd.Series(dtype="str")
        if (is_negative := sides.parse_sides(texts, is_side_column=False) < 0).any():
            signed_amounts = rows["amount"].mask(is_negative, -rows["amount"].abs())
            break
    is_total = totals.find_totals(assignment, rows["name"], rows["amount"], signed_amounts)
    rows = rows[~is_total]
    _raise_first(table, rows["currency"].isna(), "has no currency. Fill it in, or delete the row.")
    _raise_first(table, rows["name"] == "", "has no currency or pair such as EUR or EURJPY.")
    _raise_first(table, rows["currency"] == rows["against"], "is a currency against itself.")
    is_price_only = rows["spot"].notna() & (assignment.get_texts("amount")[rows.index] == "")
    for row in rows.index[rows["amount"].isna() & ~is_price_only]:
        problem = f"the amount of {rows['name'][row]} is {assignment.get_texts('amount')[row]!r}."
        raise table.create_error(row, f"{problem} Give a number, or 0 if it is flat.")
    return rows.fillna({"amount": 0}), remarks[remarks != ""], is_total.index[is_total]


def _build_legs(assignment: FieldAssignment, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the legs of rows whose amounts are signed. A counter amount is a second leg."""
    table, units = assignment.table, values.parse_units(assignment, rows.index)
    counter, denomination = (
        values.parse_currencies(assignment.get_texts(field_name)[rows.index])
        for field_name in ("counter_currency", "amount_currency")
    )
    # A pair's other currency is the counter currency.
    is_first = (counter["currency"] == rows["currency"]) & counter["against"].notna()
    counter["currency"] = counter["currency"].mask(is_first, counter["against"])
    is_conflict = counter["currency"].notna() & rows["against"].notna()
    is_conflict &= counter["currency"] != rows["against"]
    _raise_first(table, is_conflict, "has a counter currency that is not its pair's second.")
    against = rows["against"].fillna(counter["currency"])
    has_second_leg = rows["counter_amount"].fillna(0) != 0
    _raise_first(table, has_second_leg & against.isna(), "has no counter currency. Fill it in.")
    is_same_sign = rows["amount"] * rows["counter_amount"] > 0
    if "side" not in assignment and not assignment.has_header("counter_amount", "sell|sold"):
        problem = "has two legs with one sign. Make the sold leg negative, or add a side column."
        _raise_first(table, is_same_sign, problem)
    first_legs = pd.DataFrame(
        {
            "currency": rows["currency"],
            "against": against.mask(has_second_leg | (against == rows["currency"])),
            "amount": rows["amount"]
            * units
            * denomination["scale"].mask(denomination["currency"].isna(), rows["scale"]),
            "amount_currency": denomination["currency"].fillna(rows["currency"]),
        }
    )
    counter_amounts = rows["counter_amount"].mask(is_same_sign, -rows["counter_amount"])
    second_legs = pd.DataFrame(
        {
            "currency": against,
            "amount": counter_amounts * units * counter["scale"],
            "amount_currency": against,
        }
    )[has_second_leg]
    for field_name, legs in (("amount", first_legs), ("counter_amount", second_legs)):
        if field_name in assignment:
            values.validate_amounts(assignment, field_name, legs["amount_currency"])
    legs = pd.concat([first_legs, second_legs]).astype({"against": "str"})
    return legs.assign(origin=f"{table.name}, row " + legs.index.astype("str"))[legs["amount"] != 0]


def _list_rows(rows: pd.Index) -> str:
    more = f" and {len(rows) - _MAX_LISTED_ROWS} more" * (len(rows) > _MAX_LISTED_ROWS)
    return ", ".join(map(str, rows[:_MAX_LISTED_ROWS])) + more


def _read_table(
    table: PositionTable, layout: PositionLayout, has_hidden_formats: bool
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return one table's legs, its rows that give a spot price, and its notes.

    Args:
        has_hidden_formats: whether a cell may be a percentage whose format cannot be read.
    """
    assignment = assign_fields(table, layout)
    rows, remarks, total_rows = _select_positions(
        assignment, _read_rows(assignment, layout.decimal)
    )
    if rows.empty:
        raise DataError(f"{table.name} has no amounts. Give a row for each position, or 0 if flat.")
    may_be_shares = has_hidden_formats and 0 < rows["amount"].abs().max() <= 1
    if may_be_shares and "unit" not in assignment:
        cure = f"If they are amounts, pass {format_column_option('unit', '1')}."
        _raise_first(table, rows["amount"] != 0, f"and the other rows may be percentages. {cure}")
    sides.detect_side_column(assignment, rows["amount"])
    rows = rows.assign(amount=sides.apply_sides(assignment, rows["amount"], remarks))
    legs = _build_legs(assignment, rows)
    labels.validate_labels(assignment, rows.index)
    labels.validate_titles(assignment, remarks, rows["currency"], rows["amount"])
    quoted = rows.dropna(subset="spot")
    _raise_first(table, quoted["against"].notna(), "is a pair, and a spot is a currency's.")

    notes = [f"{table.name}: {counted(len(rows), 'row')} read. {assignment.describe()}"]
    for kind, skipped in (("Remarks", remarks.index), ("The totals", total_rows)):
        note = f"{kind} were skipped: {counted(len(skipped), 'row')} ({_list_rows(skipped)})."
        notes += [note] * bool(len(skipped))
    if not cells.is_missing(assignment.get_texts("value_date")[rows.index]).all():
        notes.append(
            "Value dates are ignored: each row counts as a spot exposure for the whole horizon, "
            "so flows on different dates offset one another."
        )
    if (rows["scale"] != 1).any():
        notes.append(
            f"Rows in hundredths of a currency: {_list_rows(rows.index[rows['scale'] != 1])}."
        )
    return legs, quoted, notes


def read_positions(
    source: PositionSource, layout: PositionLayout, latest_prices: pd.Series, base: str
) -> Positions:
    """Read the positions in `source`, or raise a DataError that names the cure.

    Args:
        layout: the user's column mapping, sheets and decimal mark.
        latest_prices: the home's prices in USD per unit, against which given spots are checked.
        base: the currency of the book, in which spots may have been quoted by mistake.
    """
    document = _open_document(source)
    position_tables, skipped_sheets = read_tables(document, layout)
    has_hidden_formats = document.suffix in {*tables.EXCEL} - {*workbooks.OPEN_XML_SUFFIXES}
    legs, quoted, notes = zip(
        *(_read_table(table, layout, has_hidden_formats) for table in position_tables), strict=True
    )
    quotes = pd.concat(quoted).drop_duplicates(["currency", "spot"])
    if len(repeated := quotes["currency"][quotes.duplicated("currency")]):
        raise DataError(f"{document.name}: {repeated.iloc[0]} has two spots. Keep one.")
    spots = quotes.set_index("currency")["spot"].astype(np.float64)
    validate_spots(document.name, spots, latest_prices, base)
    all_notes = [note for table_notes in notes for note in table_notes]
    if skipped_sheets:
        all_notes.append(f"Sheets skipped: {', '.join(skipped_sheets)}.")
    if not isinstance(source, str | Path | pd.DataFrame):
        all_notes = all_notes[1:]  # A mapping has no columns to list.
    return Positions(document.name, pd.concat(legs, ignore_index=True), spots, all_notes)
