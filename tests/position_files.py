"""Writes one book in the layouts in which people and spreadsheets save position files."""

import csv
import io
import re
import shlex
from dataclasses import dataclass, field

import numpy as np
import xlsxwriter

CURRENCIES = ("CHF", "EUR", "GBP", "JPY", "TRY")
SIDES = [
    ("Buy", "Sell"), ("long", "short"), ("Receivable", "Payable"), ("AR", "AP"), ("Debit", "Credit")
]  # fmt: skip
NAMES = [
    "Alpha Corp", "DELTA TOTAL GAS LTD", "Total Energies SE", "Net investment NZ", "Best Buy",
    "Long Beach Shipping", "Thousand Oaks Inc", "Müller & Söhne", "Ron", "Call Centre Services",
    "Sum Trading", 'The "Old" Mill, Leeds', "Short-term loan", "USD account", "=1+1",
]  # fmt: skip
LABEL_COLUMNS = {
    "Entity": lambda rng, n: rng.choice(NAMES, n).tolist(),
    "Counterparty": lambda rng, n: rng.choice([*NAMES, ""], n).tolist(),
    "Invoice No": lambda rng, n: rng.integers(1, 10**7, n).tolist(),
    "Document": lambda rng, n: (20260101 + rng.integers(0, 28, n)).tolist(),
    "Belegnummer": lambda rng, n: (rng.integers(1, 50, n) * 10000).tolist(),
    "BUKRS": lambda rng, n: rng.choice([1000, 2000, 3100], n).tolist(),
    "Ref": lambda rng, n: [f"2026-{i + 1:02}" for i in range(n)],
    "Line": lambda rng, n: list(range(1, n + 1)),
    "Country": lambda rng, n: rng.choice(["AR", "CR", "DE", "IN", "US"], n).tolist(),
    "Rating": lambda rng, n: rng.choice(["A", "B", "C", "D"], n).tolist(),
    "As of": lambda rng, n: ["2020-12-18"] * n,
}
NUMBER_FORMATS = {
    "plain": lambda x: f"{x:.2f}",
    "grouped": lambda x: f"{x:,.2f}",
    "parentheses": lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f} ",
    "trailing minus": lambda x: f"{abs(x):.2f}" + "-" * bool(x < 0),
    "german": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
    "french": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", "\u202f,")),
    "swiss": lambda x: f"{x:,.2f}".replace(",", "'").replace(".00", ".-"),
    "grouped integers": lambda x: f"{x:,.0f}",
    "german integers": lambda x: f"{x:,.0f}".replace(",", "."),
}


@dataclass
class SavedBook:
    """A file, the exposure in it, and each option that its author would agree to."""

    path: object
    exposure: dict
    true_options: list = field(default_factory=list)


def write_workbook(path, sheets, **cell_formats):
    """`cell_formats` gives the number format of a cell such as B2."""
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                for column, value in enumerate(row):
                    spec = cell_formats.get(xlsxwriter.utility.xl_rowcol_to_cell(index, column))
                    cell_format = spec and workbook.add_format({"num_format": spec})
                    if isinstance(value, tuple):
                        sheet.write_formula(index, column, value[0], cell_format, value[1])
                    elif isinstance(value, str):
                        sheet.write_string(index, column, value)
                    else:
                        sheet.write(index, column, value, cell_format)
    return path


def _add_totals(rng, rows, signed_amounts, currency_header, amount_header):
    label = str(rng.choice(["Total", "Total {}", "{} Total", "Summe {}", "Subtotal", ""]))
    result = []
    for currency in CURRENCIES:
        indices = [i for i, row in enumerate(rows) if row[currency_header] == currency]
        result += [rows[i] for i in indices]
        if len(indices) > (0 if label else 1):
            total = sum(signed_amounts[i] for i in indices)
            cells = {"Entity": label.format(currency), currency_header: currency}
            result.append(cells | {amount_header: total})
    return result, not label


def save_book(seed, directory, *, labels_only=False):
    """Write a random book. With `labels_only`, it is the plain file with label columns added."""
    rng = np.random.default_rng(seed)

    def choose(options):
        return options[0] if labels_only else options[rng.integers(len(options))]

    def happens(probability):
        return not labels_only and rng.random() < probability

    row_count, unit = int(rng.integers(1, 12)), choose([1, 1, 1, 1000])
    currencies = rng.choice(CURRENCIES, row_count).tolist()
    amounts = (rng.integers(1, 5000, row_count) * rng.choice([-1, 1], row_count)).astype(float)
    amounts = amounts * rng.choice([1, 10, 1000])
    exposure = {c: unit * amounts[np.equal(currencies, c)].sum() for c in sorted({*currencies})}
    book = SavedBook(directory / f"book{seed}.{choose(['csv', 'csv', 'xlsx'])}", exposure)

    currency_header = choose(["currency", "CCY", "Währung", "Denomination"])
    amount_header = choose(["amount", "Notional", "Betrag", "Open item value"])
    book.true_options += [("--column", f"currency={currency_header}")]
    book.true_options += [("--column", f"amount={amount_header}")]
    columns = {currency_header: currencies, amount_header: amounts.tolist()}
    if happens(0.5):
        positive, negative = choose(SIDES)
        columns[choose(["Side", "Type", "Buy/Sell"])] = [
            positive if amount > 0 else negative for amount in amounts
        ]
        columns[amount_header] = np.abs(amounts).tolist() if happens(0.7) else amounts.tolist()
    for name in ("Entity", *rng.choice([*LABEL_COLUMNS], rng.integers(0, 5))):
        columns[str(name)] = LABEL_COLUMNS[name](rng, row_count)
    extra_columns = {
        "Value in USD": (amounts * 1.1).round(2).tolist(),
        "Reporting ccy": ["USD"] * row_count,
        "Booked": [f"2020-11-{day + 1:02}" for day in range(row_count)],
    }
    for name, values in extra_columns.items():
        if happens(0.2):
            columns[name] = values
            book.true_options.append(("--ignore-column", name))
    headers = [str(name) for name in rng.permutation([*columns])]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if happens(0.4):
        rows, is_unlabelled = _add_totals(rng, rows, amounts, currency_header, amount_header)
        book.true_options += [("edit", "Label it Total")] * is_unlabelled

    number_format = choose([*NUMBER_FORMATS])
    book.true_options.append(
        ("--decimal", "," if number_format[:6] in ("german", "french") else ".")
    )
    is_text = book.path.suffix == ".csv" or happens(0.3)
    for row in rows if is_text else ():
        row[amount_header] = NUMBER_FORMATS[number_format](row[amount_header])
    grid = [headers, *([row.get(name, "") for name in headers] for row in rows)]
    if unit != 1:
        grid[:0] = [[choose(["All amounts in thousands", "Exposure ('000)", "in Tsd."])], []]
    elif happens(0.3):
        grid[:0] = [["Group exposure report"], ["Prepared", "2020-12-18"], []]
    book.true_options.append(("--column", f"unit={unit}"))
    grid += [[], ["Source: treasury"]] * happens(0.3)

    if book.path.suffix == ".xlsx":
        other_sheets = choose(
            [{}, {"Notes": [["Prepared by treasury"]]}, {"Rates": [["EUR", 1.2], ["GBP", 1.3]]}]
        )
        write_workbook(book.path, other_sheets | {"Book": grid})
        book.true_options.append(("--sheet", "Book"))
    else:
        stream = io.StringIO()
        csv.writer(stream, delimiter=choose([",", ";", "\t"])).writerows(grid)
        book.path.write_bytes(stream.getvalue().encode(choose(["utf-8", "utf-8-sig", "utf-16"])))
    return book


def find_offered_options(book, message):
    """The options that are true of the book and that a refusal offers, by value or as NAME."""
    offered = re.findall(r"""(--[\w-]+) ((?:\w+=)?(?:"[^"]*"|[\w.-]*\w))""", message)
    offered = [(flag, shlex.split(value)[0]) for flag, value in offered]
    return [
        (flag, value)
        for flag, value in book.true_options
        if {(flag, value), (flag, "NAME"), (flag, value.partition("=")[0] + "=NAME")} & {*offered}
    ]


def to_arguments(options):
    """The keyword arguments of `risk` that equal these command options."""

    def select(flag):
        return [value for name, value in options if name == flag]

    return {
        "columns": dict(value.split("=") for value in select("--column")),
        "ignore_columns": select("--ignore-column"),
        "sheets": select("--sheet"),
        "decimal": next(iter(select("--decimal")), None),
    }
