"""Drafts the mapping of a file or a folder, and tries it out."""

import collections
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fx_pipeline import currencies
from fx_pipeline import observations as obs
from fx_pipeline.drafting import fields, others, spot
from fx_pipeline.drafting.candidates import Candidate, Layout, layout_of, says
from fx_pipeline.drafting.others import Reading, SkipReason, Spot
from fx_pipeline.drafting.spot import Quote
from fx_pipeline.errors import DataError
from fx_pipeline.sources import names, reference, tables
from fx_pipeline.sources.mapping import UNKNOWN
from fx_pipeline.sources.tables import Document


def priced_by(keys: Mapping[str, Any]) -> str:
    """The currency whose spot or returns a column's mapping gives, or the empty text."""
    if keys.get("series") not in ("spot", obs.RETURN):
        return ""
    return keys.get("currency") or keys.get("quote", "").upper().replace("USD", "")


@dataclass
class Draft:
    """One table's mapping, what was made of each of its series, and what only the user knows."""

    layout: Layout
    readings: dict[Candidate, Reading] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def used(self) -> dict[Candidate, Reading]:
        """The series that are mapped, in the table's order."""
        return {c: self.readings[c] for c in self.layout.candidates if self.readings[c].keys}

    @property
    def skipped(self) -> dict[str, list[str]]:
        """The names of the others, by the reason."""
        found = collections.defaultdict(list)
        for candidate, reading in self.readings.items():
            if not reading.keys:
                header = (
                    " ".join(candidate.headers) if reading.words is SkipReason.OTHER_FIELD else ""
                )
                found[reading.words].append(header or candidate.name)
        return {why: list(dict.fromkeys(names)) for why, names in found.items()}

    @property
    def questions(self) -> list[str]:
        """All that must be settled before the mapping is used."""
        asked = [f"{c.name!r} {r.question}" for c, r in self.used.items() if r.question]
        unknown = [
            c.name
            for c, r in self.used.items()
            if UNKNOWN in r.keys.values() and not priced_by(r.keys)
        ]
        asked += [
            f'Which currency is {name!r} of? Put its code in place of "?".' for name in unknown
        ]
        if any("factor" in reading.keys for reading in self.used.values()):
            asked.append(
                "Are these the factors that you want, and was each value known by the close of its "
                "date? If later, set lag_days."
            )
        return list(dict.fromkeys([*self.layout.questions, *asked]))

    @property
    def priced(self) -> set[str]:
        """The currencies whose spot prices or returns it gives."""
        return {priced_by(reading.keys) for reading in self.used.values()} - {"", UNKNOWN}

    @property
    def quoted_currencies(self) -> set[str]:
        """The currencies that it prices, with both of each cross."""
        pairs = [r.keys.get("quote", "") for r in self.used.values() if priced_by(r.keys)]
        return ({pair[i : i + 3] for pair in pairs if pair for i in (0, 3)} | self.priced) - {"USD"}

    @property
    def dollar_priced(self) -> set[str]:
        """The currencies that it prices directly against USD."""
        columns = [reading.keys for reading in self.used.values()]
        return self.priced & {priced_by(k) for k in columns if "USD" in k.get("quote", "USD")}

    def list_currencies(self, *series: str) -> set[str]:
        """Return the currencies for which it maps any of `series`."""
        columns = (r.keys for r in self.used.values() if r.keys.get("series") in series)
        return {keys.get("currency") or keys["quote"].replace("USD", "") for keys in columns}

    def leave_out(self, pegs: Mapping[str, str]) -> bool:
        """Skip the prices of currencies that are pegged to others. Gives whether there were any."""
        gone = {c: pegs[code] for c, r in self.used.items() if (code := priced_by(r.keys)) in pegs}
        self.readings |= {c: Reading(words=f"pegged to {other}") for c, other in gone.items()}
        return bool(gone)

    @property
    def entry(self) -> dict[str, Any]:
        """The `[[data.files]]` entry."""
        columns = [
            {"column": c.entry["column"]} | reading.keys | c.entry
            for c, reading in self.used.items()
        ]
        return (
            self.layout.entry | ({"draft": True} if self.questions else {}) | {"columns": columns}
        )


def _layouts(path: Path) -> Iterator[Layout]:
    files = [path]
    if path.is_dir():
        files = sorted(f for f in path.iterdir() if f.suffix.lower() in tables.SUFFIXES)
        files = [file for file in files if not file.name.startswith((".", "~$"))]
    for file in files:
        document = Document.open(file.resolve())
        for sheet in tables.sheets(document):
            try:
                yield layout_of(tables.read(document, numeric=None, sheet=sheet), sheet)
            except tables.NoTableError:
                if not path.is_dir() and sheet is None:
                    raise
                yield layout_of(tables.Table.blank(document.name), sheet)


def _set_fields_aside(draft: Draft) -> list[Candidate]:
    """The candidates that are left without the opens, volumes and the like beside a close."""
    every = draft.layout.candidates
    is_long = any(c.labels and says("value", *c.headers) for c in every)
    if is_long:
        aside = [c for c in every if not says("value", *c.headers)]
    elif any(map(fields.is_a_close, every)):
        aside = [c for c in every if fields.is_beside_a_close(c)]
    else:
        aside = list(fields.unnamed_fields(every))
    draft.readings |= dict.fromkeys(aside, Reading(words=SkipReason.OTHER_FIELD))
    return [candidate for candidate in every if candidate not in draft.readings]


def _choose_spot(
    quotes: dict[Candidate, Quote], owner: dict[Candidate, Draft], priced_elsewhere: Collection[str]
) -> Spot:
    """One price for each currency: against the dollar if there is one, or else through a cross."""
    by_pair = collections.defaultdict(list)
    for candidate, quote in quotes.items():
        by_pair[quote.codes, id(owner[candidate])].append(candidate)
        owner[candidate].readings[candidate] = Reading(words=SkipReason.OTHER_FIELD)
    closes, found = (
        dict(map(fields.closing, by_pair.values())),
        dict[str, tuple[Candidate, Quote]](),
    )
    left = sorted(
        closes, key=lambda c: ("USD" not in quotes[c].codes, fields.standing(c), -len(c.days))
    )
    while left:
        priced = {"USD", *priced_elsewhere, *found}
        candidate = next((c for c in left if quotes[c].codes & priced), left[0])
        left.remove(candidate)
        quote, question = (
            quotes[candidate],
            "" if closes[candidate] else "is taken for the close. Is it?",
        )
        new = [code for code in (quote.base, quote.counter) if code not in priced]
        for code, (first, its) in found.items():
            if its.codes != quote.codes:
                continue
            if first.days[-1] < candidate.days[0] or candidate.days[-1] < first.days[0]:
                new = [code]  # It is a later or an earlier stretch of the same prices.
            elif fields.standing(first) == fields.standing(candidate):
                owner[first].layout.questions.append(
                    f"{owner[candidate].layout.table.name} has {its.base}{its.counter} too. "
                    "Is this the one to use?"
                )
        owner[candidate].readings[candidate] = Reading(words=SkipReason.ALREADY_PRICED)
        if new:
            found.setdefault(new[0], (candidate, quote))
            keys: dict[str, Any] = {"series": "spot", "quote": quote.base + quote.counter}
            keys |= {} if "USD" in quote.codes else {"currency": new[0]}
            keys |= {"scale": 10.0**-quote.power} if quote.power else {}
            words = ", ".join(filter(None, [f"{keys['quote']} spot", quote.evidence]))
            owner[candidate].readings[candidate] = Reading(keys, words, quote.question or question)
    return found


def _add_ask(reading: Reading, bid: Candidate, ask: Candidate, is_same_table: bool) -> Reading:
    """Return the `reading` of a `bid` as the mid with `ask`. Half a spread would bias carry."""
    if is_same_table and bid.entry | {"column": ask.entry["column"]} == ask.entry:
        keys = reading.keys | {"ask": ask.entry["column"]}
        return replace(reading, keys=keys, words=f"{reading.words}, at the mid")
    question = (
        "is a bid, with its ask in other rows. Give the mid, unless the spread is negligible."
    )
    return replace(reading, question=" It ".join(filter(None, [reading.question, question])))


def _read_others(
    candidates: Sequence[Candidate], owner: dict[Candidate, Draft], prices: Spot
) -> None:
    """Map the series that are not spot. If two would fill one place, the first is used."""
    readings, taken = {c: others.read(c, prices) for c in candidates}, dict[tuple, Candidate]()
    named = {
        id(owner[c]) for c, r in readings.items() if r.keys.get("currency", UNKNOWN) != UNKNOWN
    }
    curves = {id(owner[c]) for c, r in readings.items() if r.words is SkipReason.OTHER_RATE}
    for candidate in sorted(readings, key=fields.rank_side):
        reading = readings[candidate]
        draft, keys = owner[candidate], reading.keys
        if (
            keys.get("currency") == UNKNOWN
            and id(draft) in named
            and "where" in candidate.entry
            and keys["series"] != "spot"
        ):
            reading = Reading(words="of no currency that its name shows")
        if "factor" in keys and id(draft) in curves:
            reading = Reading(words=SkipReason.OTHER_RATE)
        if not candidate.own and draft.layout.candidates[0] is not candidate and "factor" in keys:
            reading = Reading(words="without a header, and like no price")
        tenor_days = keys.get("tenor") and currencies.days_in(keys["tenor"])
        kind = obs.POINTS if keys.get("series") == "forward" else keys.get("series")
        place = (keys.get("quote"), keys.get("currency"), kind, tenor_days)
        is_placed = "series" in reading.keys and UNKNOWN not in place
        first = taken.setdefault(place, candidate) if is_placed else candidate
        if first is not candidate and np.isin(candidate.days, first.days).any():
            reading = Reading(words=f"{reading.words} is taken from {first.name!r}")
            sides = fields.rank_side(first), fields.rank_side(candidate)
            if sides == (1, 1) and "forward" in str(kind) and readings[first].keys == keys:
                draft.layout.questions.append(
                    f"{first.name!r} and {candidate.name!r} are the same forward. Is the first "
                    f"the mid? If they are a bid and an ask, add ask = "
                    f"{candidate.entry['column']!r}."
                )
            if sides == (2, 3):
                owner[first].readings[first] = _add_ask(
                    readings[first], first, candidate, owner[first] is draft
                )
        draft.readings[candidate] = reading


def _ask_about_times(draft: Draft) -> None:
    layout = draft.layout
    if layout.lacks_zone and says("utc|gmt", str(layout.entry["date"])):
        layout.entry["zone"] = "UTC"
    elif layout.lacks_zone:
        layout.questions.append("In which zone are its times? Unless it is the close's, set zone.")
    if layout.is_intraday and SkipReason.OTHER_FIELD in draft.skipped:
        layout.entry["dated"] = "start"
        draft.remarks.append("Each bar is taken to be stamped at its open.")


def drafts(path: Path, priced_elsewhere: Collection[str] = ()) -> list[Draft]:
    """A draft for each table in the file or the folder, those with nothing to map included.

    Args:
        priced_elsewhere: currencies whose spot is not to be mapped. Crosses may go through them.
    """
    found = [Draft(layout) for layout in _layouts(path)]
    owner = {candidate: draft for draft in found for candidate in draft.layout.candidates}
    if not owner:
        raise DataError(f"{path} has no table with a column of dates and a column of numbers.")
    kept = [_set_fields_aside(draft) for draft in found]
    quotes: dict[Candidate, Quote] = {}
    unnamed = [others.may_be_spot(own) for own in kept]
    alone = [own[0] for own in unnamed if len(own) == 1]  # One file a pair is one table too.
    for own in (alone, *(own for own in unnamed if len(own) > 1)):
        quotes |= spot.by_values(own, reference.ecb())
    confirmed = dict(quotes)
    for own in unnamed:
        beside = [confirmed[c] for c in own if c in confirmed] or list(confirmed.values())
        rest = [c for c in own if c not in quotes and not others.is_in_a_file_of_others(c)]
        quotes |= spot.by_names(rest, reference.ecb(), beside)
    pairs = {quote.codes for quote in quotes.values()}
    matches = others.find_mislabelled_spot([c for c in itertools.chain(*kept) if c not in quotes])
    quotes |= {c: quote for c, quote in matches.items() if quote.codes not in pairs}
    prices = _choose_spot(quotes, owner, priced_elsewhere)
    spare = [c for c in quotes if owner[c].readings[c].words is SkipReason.ALREADY_PRICED]
    outrights = [c for c in spare if any(map(names.tenors_in, c.context[:2]))]
    rest = [c for own in kept for c in own if c not in quotes]
    _read_others([*rest, *outrights], owner, prices)
    for draft in found:
        _ask_about_times(draft)
    return found
