"""Tells which candidates are spot prices, and of what: by their values, and then by their names."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fx_pipeline import currencies
from fx_pipeline.drafting.candidates import Candidate, says
from fx_pipeline.sources import names
from fx_pipeline.sources.price_guards import DEAREST
from fx_pipeline.sources.reference import CLOSE, Days, Match, Reference

_FX = "fx|spot|forex|exchange|currency|currencies|curncy"
_AGREEING = 5
"""So many columns at the level of pairs with one currency settle a table too short to move."""


@dataclass(frozen=True)
class Quote:
    """The price of `base` in `counter`, times ten to the `power`; why we think so; any doubt."""

    base: str
    counter: str
    power: int = 0
    evidence: str = ""
    question: str = ""

    @property
    def codes(self) -> frozenset[str]:
        """Its two currencies."""
        return frozenset((self.base, self.counter))

    @classmethod
    def of(cls, match: Match, question: str = "") -> Quote:
        """From a match with the ECB's rates."""
        evidence = f"{match.gap:.2%} from the ECB's rate"
        return cls(match.base, match.counter, match.power, evidence, question)


def _datings(candidate: Candidate) -> Iterator[Days]:
    """Its days, and the Fridays after them if it might be of weeks dated by their start."""
    days = candidate.logs[0]
    yield days
    if len(days) > 2 and np.median(np.diff(days)) == 7:
        yield days + (1 - days - 1) % 7 + 1


def _named(candidate: Candidate) -> tuple[str, ...]:
    """The pair, or the one currency, that its own texts name, or else its file's."""
    for text in (" ".join(candidate.labels), *candidate.own, *candidate.context[:3]):
        if pair := names.pair_in(text):
            return pair
        if text in candidate.own and (currency := names.currency_in(text)):
            return (currency,)
    return tuple(filter(None, map(names.currency_in, candidate.context[:2])))[:1]


def _nearest(matches: Sequence[Match]) -> Match | None:
    """One at another scale, or of an unusual pair, must be clearly nearer: there are far more."""

    def distance(match: Match) -> float:
        is_usual = {match.base, match.counter} & {"USD", "EUR"}
        return match.gap + 0.001 * (bool(match.power) + (not is_usual))

    return min(matches, key=distance, default=None)


def _by_own_values(candidate: Candidate, reference: Reference) -> Quote | None:
    named, logs = _named(candidate), candidate.logs[1]
    pairs = [named] if len(named) == 2 else [(code, "USD") for code in named if code != "USD"]
    pairs += [pair[::-1] for pair in pairs]
    own = _nearest([m for d in _datings(candidate) for m in reference.matches(d, logs, pairs)])
    if own and own.gap < CLOSE / 10 and (own.correlation > 0.5 or not own.power):
        return Quote.of(own)
    found = [match for days in _datings(candidate) for match in reference.search(days, logs)]
    best = _nearest([match for match in found if match.is_sure])
    if own and (own.correlation > 0.5 or len(named) == 2) and not (best and best.gap < own.gap / 2):
        return Quote.of(own)
    if best is None:
        return None
    if {*named} <= {best.base, best.counter} or (
        len(named) == 1 and named[0] in currencies.G10 and not candidate.own
    ):
        return Quote.of(best)
    if {*named} - {*reference.rates, "USD"}:  # It may be pegged to that pair, or shadow it.
        return None
    return Quote.of(best, f"is named {''.join(named)}, but its values are {best}. Which is right?")


def _anchor(quotes: Sequence[Quote]) -> tuple[str, bool] | None:
    """The currency that most of a table's pairs share, and whether it comes first in them."""
    votes = collections.Counter(v for q in quotes for v in ((q.base, True), (q.counter, False)))
    top = votes.most_common(1)
    return top[0][0] if top and top[0][1] > max(len(quotes) / 2, 1) else None


def _by_common_level(
    candidates: Sequence[Candidate], reference: Reference, known: Sequence[Quote]
) -> dict[Candidate, Quote]:
    """Columns too short to show how they move, of a table that prices all in one currency."""
    short = [c for c in candidates if len(c.days) < 100 and len(_named(c)) < 2]
    near = {
        c: [
            match
            for match in reference.search(*c.logs, most=25)
            if match.gap < CLOSE / 3
            and not match.power
            and {*_named(c)} <= {match.base, match.counter}
        ]
        for c in short
    }
    votes = collections.Counter(
        vote
        for found in [[(m.base, m.counter) for m in own] for own in near.values()]
        + [[(q.base, q.counter)] for q in known]
        for vote in sorted({v for base, counter in found for v in ((base, True), (counter, False))})
    )
    if not votes:
        return {}
    (anchor, is_first), count = votes.most_common(1)[0]
    options = [(m, c) for c in short for m in near[c] if (m.counter, m.base)[is_first] == anchor]
    taken, quotes = {(quote.base, quote.counter) for quote in known}, {}
    for match, candidate in sorted(options, key=lambda option: option[0].gap):
        is_settled = count >= _AGREEING or (count > 1 and bool(_named(candidate)))
        is_usual = anchor in ("USD", "EUR") and bool(_named(candidate))
        if (
            (is_settled or is_usual)
            and candidate not in quotes
            and (match.base, match.counter) not in taken
        ):
            taken.add((match.base, match.counter))
            quotes[candidate] = Quote.of(match)
    return quotes


def _per_dollar(currency: str, level: float) -> bool:
    """Whether a price of that size is in units per dollar."""
    return (level > 0) != (currency in {*currencies.ABOVE_A_DOLLAR, "EUR"})


def _by_pair(candidate: Candidate, reference: Reference, base: str, counter: str) -> Quote:
    if reference.match(*candidate.logs, base, counter):
        return Quote(base, counter, question=f"is not near the ECB's {base}{counter}. Is it that?")
    level, currency = float(np.median(candidate.logs[1])), base if counter == "USD" else counter
    is_plain = "USD" in (base, counter) and abs(level) > np.log(DEAREST)
    if is_plain and _per_dollar(currency, level) != (base == "USD"):
        return Quote(counter, base, evidence="by its name, and turned round by its size")
    return Quote(base, counter, evidence="by its name")


def _by_currency(
    candidate: Candidate, reference: Reference, currency: str, others: Sequence[Quote]
) -> Quote | None:
    """A column that names one currency is priced in the same one as the rest, or in dollars."""
    sides = sorted({"USD", *(code for q in others for code in (q.base, q.counter))} - {currency})
    pairs = [(currency, side)[::way] for side in sides for way in (1, -1)]
    found = [m for d in _datings(candidate) for m in reference.matches(d, candidate.logs[1], pairs)]  # type: ignore[arg-type]
    says_fx = says(_FX, *candidate.own, *candidate.context[:3])
    if (near := _nearest(found)) and near.gap < CLOSE / 2 and (others or says_fx):
        return Quote.of(near)
    is_bare = any(
        text.upper().strip("=X ") == currency for text in (*candidate.own, *candidate.context[:2])
    )
    is_covered = reference.match(*candidate.logs, currency, "USD") is not None
    if currency == "USD" or not (is_bare or says_fx) or (is_covered and (others or not says_fx)):
        return None
    level, anchor = float(np.median(candidate.logs[1])), _anchor(others)
    against = anchor[0] if anchor else "USD"
    is_second = _per_dollar(currency, level) if against == "USD" else bool(anchor and anchor[1])
    pair = (against, currency) if is_second else (currency, against)
    if any(quote.power for quote in others):
        powers = {quote.power for quote in others}
        power = powers.pop() if len(powers) == 1 else 0
        pair = (anchor[0], currency)[:: 1 if anchor[1] else -1] if anchor else pair  # type: ignore[assignment]
        return Quote(*pair, power, question="may be per 100, as others are. Check its scale.")
    is_in_dollars = bool(others) and all("USD" in (q.base, q.counter) for q in others)
    if (is_in_dollars and abs(level) > np.log(DEAREST)) or (anchor and not is_in_dollars):
        return Quote(*pair, evidence="by its name and its size, quoted like the rest")
    return Quote(*pair, question=f"is taken to be {pair[1]} per {pair[0]}. Is it quoted so?")


def by_values(candidates: Sequence[Candidate], reference: Reference) -> dict[Candidate, Quote]:
    """The candidates of one table that match the ECB's rates."""
    priced = [candidate for candidate in candidates if candidate.is_like_a_price]
    quotes = {c: quote for c in priced if (quote := _by_own_values(c, reference))}
    rest = [candidate for candidate in priced if candidate not in quotes]
    return quotes | _by_common_level(rest, reference, list(quotes.values()))


def by_names(
    candidates: Sequence[Candidate], reference: Reference, others: Sequence[Quote]
) -> dict[Candidate, Quote]:
    """Those that are named as spot prices, given the quotes that have been confirmed."""
    quotes = {}
    for candidate in candidates:
        is_amount = np.ptp(candidate.values) == 0 and candidate.values[0] in (1, 10, 100, 1000)
        named = _named(candidate) if candidate.is_like_a_price and not is_amount else ()
        if len(named) == 2 and not any({*named} == {q.base, q.counter} for q in others):
            quotes[candidate] = _by_pair(candidate, reference, *named)
        elif len(named) == 1 and (quote := _by_currency(candidate, reference, named[0], others)):
            quotes[candidate] = quote
    return quotes
