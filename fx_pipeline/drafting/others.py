"""Tells forwards, rates, share prices, returns and factors by their names and sizes."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fx_pipeline import currencies
from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats
from fx_pipeline.drafting.candidates import Candidate, says
from fx_pipeline.drafting.spot import Quote
from fx_pipeline.sources import names, reference
from fx_pipeline.sources.mapping import UNKNOWN
from fx_pipeline.sources.reference import CLOSE

_FORWARD = "fwds?|forwards?|points|pts|pips?|outrights?"
_SHORT = (
    "short|policy|overnight|deposits?|depo|call money|interbank|[a-z]*ibor|ois|bills?|sofr|sonia"
)
_RATE = f"{_SHORT}|yields?|yld|interest|bonds?|gov|govt"
_OPTIONS = "vols?|volatility|atm|rr|bf|risk reversals?|butterfly"
_FIELD_WORDS = "curncy|px_|last|close|mid|bid|ask|offer|price|value|rate|bgnl?|cmpn"
Spot = Mapping[str, tuple[Candidate, Quote]]
_EQUITY = "equity|equities|stocks?|shares?"


class SkipReason(enum.StrEnum):
    """Why a series is not mapped, where a later step depends on that."""

    OTHER_FIELD = "another field"
    ALREADY_PRICED = "a currency that is priced already"
    OTHER_RATE = "a rate, but not a short, 2-year or 10-year one"


@dataclass(frozen=True)
class Reading:
    """What a candidate is taken for: the keys of its mapping, or none if it is left out."""

    keys: dict[str, Any] = field(default_factory=dict)
    words: str = ""
    question: str = ""


def _currency(candidate: Candidate) -> str | None:
    texts = (*candidate.own, *candidate.context[:3])
    if "where" in candidate.entry and not _tenors(candidate):  # The rows must name their own.
        texts = candidate.own
    for text in texts:
        if pair := names.pair_in(text):
            return pair[pair[0] == "USD"]
        if currency := names.currency_in(text):
            return currency
    return None


def _tenors(candidate: Candidate) -> list[str]:
    return next(filter(None, map(names.tenors_in, candidate.own)), [])


def _names_its_kind(candidate: Candidate) -> bool:
    return bool(_tenors(candidate)) or says(
        f"{_FORWARD}|{_RATE}|{_EQUITY}|returns?", *candidate.own
    )


def _hints(candidate: Candidate) -> tuple[list[str], tuple[str, ...]]:
    """Its tenors, and the texts that say what it is: its own, or else also its file's."""
    texts = (*candidate.own, *candidate.context[:3])
    tenors = next(filter(None, map(names.tenors_in, texts)), [])
    return tenors, candidate.own if says(f"{_FORWARD}|{_RATE}|{_EQUITY}", *candidate.own) else texts


def may_be_spot(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those of a table that are not named as something else.

    An outright forward moves as spot does, so a file that is named for forwards is believed,
    unless its own headers tell the two apart.
    """
    unnamed = [candidate for candidate in candidates if not _names_its_kind(candidate)]
    if len(unnamed) < len(candidates):
        return unnamed
    return [
        c
        for c in unnamed
        if says("spot", *c.own, *c.context[:3]) or not says(_FORWARD, *c.context[:2])
    ]


def _has_frequency_label(candidate: Candidate) -> bool:
    """Return whether the only tenor of `candidate` is its row spacing, such as 1D."""
    tenors, texts = _hints(candidate)
    if len(tenors) != 1 or len(candidate.days) < 3 or says(f"{_FORWARD}|{_RATE}", *texts):
        return False
    is_ticker = any((code := names.ticker(text.upper())) and code[2] for text in candidate.own)
    step = np.median(np.diff(candidate.days))
    return not is_ticker and tenors[0] == {1: "1D", 7: "1W"}.get(int(step))


def find_mislabelled_spot(candidates: Sequence[Candidate]) -> dict[Candidate, Quote]:
    """Return the `candidates` that match the ECB's rates, though their metadata has a tenor."""
    quotes = {}
    for candidate in filter(_tenors, candidates):
        is_frequency = _has_frequency_label(candidate)
        is_forward = _as_a_forward(candidate, _currency(candidate), {}) is not None
        if (is_forward and not is_frequency) or not candidate.is_like_a_price:
            continue
        if matches := [m for m in reference.ecb().search(*candidate.logs) if m.is_sure]:
            question = "is labelled with a tenor, but matches the ECB's spot rate. Is it spot?"
            quotes[candidate] = Quote.of(matches[0], "" if is_frequency else question)
    return quotes


def is_in_a_file_of_others(candidate: Candidate) -> bool:
    """Whether its file is named for rates, share prices or returns."""
    return says(f"{_RATE}|{_EQUITY}|returns?|2y|10y", *candidate.context[:3])


def _spot_level(candidate: Candidate, pair: str, spot: tuple[Candidate, Quote] | None) -> Floats:
    """The pair's log spot price on the candidate's days: the user's own, or the ECB's, or NaN."""
    if spot is None or {spot[1].base, spot[1].counter} != {pair[:3], pair[3:]}:
        return reference.ecb().logs(candidate.days, pair[:3], pair[3:])
    level = np.interp(candidate.days, *spot[0].logs, np.nan, np.nan) - spot[1].power * np.log(10)
    return level if spot[1].base == pair[:3] else -level


def _forward(candidate: Candidate, currency: str, spot: tuple[Candidate, Quote] | None) -> Reading:
    tenor = next(iter(_hints(candidate)[0]), "").replace("/", "")
    pair = "".join(_pair(candidate) or currencies.market_pair(currency))
    keys: dict[str, Any] = {"series": obs.POINTS, "quote": pair, "unit": "pips"}
    questions = [] if tenor else ["names no tenor. Is it a month's? If not, set its tenor."]
    level = _spot_level(candidate, pair, spot)
    level, size = level[~np.isnan(level)], np.abs(candidate.values[~np.isnan(level)])
    if len(level):
        years = currencies.days_in(tenor or "1M") / 365
        sides = {pair: level, pair[3:] + pair[:3]: -level} if candidate.is_like_a_price else {}
        gaps = {
            quote: np.median(np.abs(np.log(size + 1e-12) - own)) for quote, own in sides.items()
        }
        if gaps and min(gaps.values()) < 0.02 + years * (0.1 if currency in currencies.G10 else 1):
            keys = {"series": "forward", "quote": min(gaps, key=lambda quote: gaps[quote])}
        elif np.quantile(size * currencies.pip(pair[3:]) / np.exp(level) / years, 0.95) < 0.0008:
            del keys["unit"]
            questions.append("is too small for pips. Is it in the price's own unit?")
    if "unit" in keys and (currency not in currencies.G10 or not len(level)):
        pip = currencies.pip(pair[3:])
        questions.append(f"is taken to be in pips of {pip:g}. If not, give a scale for the unit.")
    if keys["series"] == "forward" and tenor in ("ON", "TN"):
        return Reading(words="an outright that settles before spot")
    kind = "outright forward" if keys["series"] == "forward" else "forward points"
    words = " ".join(filter(None, [keys["quote"], tenor, kind]))
    return Reading(keys | ({"tenor": tenor} if tenor else {}), words, " It ".join(questions))


def _rate(candidate: Candidate, currency: str | None) -> Reading:
    tenors, texts = _hints(candidate)
    is_short = all(not tenor.endswith("Y") for tenor in tenors) and (tenors or says(_SHORT, *texts))
    if tenors in (["2Y"], ["10Y"]):
        series = f"rate_{tenors[0].lower()}"
    elif not tenors and says("long.term", *texts):
        series = "rate_10y"
    elif is_short and all(currencies.days_in(t.replace("/", "")) < 100 for t in tenors):
        series = "short_rate"
    else:
        return Reading(words=SkipReason.OTHER_RATE)
    keys = {"currency": currency or UNKNOWN, "series": series}
    size, question = np.quantile(np.abs(candidate.values), 0.9), ""
    is_percent = any(says("percent|per cent", text) or "%" in text for text in texts)
    if says("bps?|basis points", *texts) or size > 100:
        keys["unit"], question = (
            "basis_points",
            "" if size <= 100 else "looks like basis points. Is it?",
        )
    elif 0 < size < 0.2 and candidate.values.min() > -0.02 and not is_percent:
        question = 'is small. If it is a decimal and not percent, add unit = "decimal".'
    elif series == "short_rate" and currency != "USD" and not says(f"{_RATE}|rates?", *texts):
        question = "is taken for an interest rate. Is it that, and not forward points?"
    return Reading(keys, f"{keys['currency']} {series}", question)


def _factor(candidate: Candidate, currency: str | None) -> Reading:
    texts = [*candidate.entry.get("where", {}).values()] or candidate.headers[::-1]
    telling = [
        text
        for text in texts
        if not says("value", text) and (len(text) > 4 or names.currency_in(text) is None)
    ]
    name = telling[0] if telling else candidate.context[0] or candidate.context[1]
    if currency and len(name) > 4 and says(currency, name):
        name = " ".join(w for w in name.replace("_", " ").split() if w.upper() != currency) or name
    keys = ({"currency": currency} if currency else {}) | {"factor": name}
    return Reading(keys, f"the factor {name}, for {currency or 'every currency'}")


def _is_near_a_rate(candidate: Candidate) -> bool:
    """Whether it might be an exchange rate whose history is too short to tell."""
    return any(m.gap < CLOSE / 3 and not m.power for m in reference.ecb().search(*candidate.logs))


def _pair(candidate: Candidate) -> tuple[str, str] | None:
    texts = (*candidate.own, " ".join(candidate.labels), *candidate.context[:2])
    return next(filter(None, map(names.pair_in, texts)), None)


def _as_a_forward(candidate: Candidate, currency: str | None, spot: Spot) -> Reading | None:
    """If it is named as a forward, or has a pair or a ticker with a tenor of up to a year."""
    (tenors, texts), pair = _hints(candidate), _pair(candidate)
    is_forward = says(_FORWARD, *texts) and not says("basis points", *texts)
    has_tenor = bool(tenors) and currencies.days_in(tenors[0].replace("/", "")) <= 366
    if not is_forward and (not has_tenor or says(_RATE, *texts)):
        return None
    if pair and "USD" not in pair:
        return Reading(words="a forward or an option on a cross, where those against USD are used")
    if currency in (None, "USD"):
        question = "is named as a forward. Give its quote, and any tenor and unit, or delete it."
        keys = {"currency": UNKNOWN, "series": obs.POINTS}
        return Reading(keys, "not recognised", question) if is_forward else None
    reading = _forward(candidate, str(currency), spot.get(str(currency)))
    if is_forward or reading.keys.get("series", "forward") == "forward":
        return reading
    # Volatilities and deposit rates also go by a currency and a tenor, but with more letters.
    codes, own = "".join(pair) if pair else str(currency), candidate.own
    telling = " ".join(text for text in own if names.tenors_in(text) or names.pair_in(text))
    words = re.sub(f"(?i){_FIELD_WORDS}|[^A-Z0-9]", "", telling).upper()
    is_bare = sorted(words) in [sorted(c + tenors[0].replace("/", "")) for c in (codes, "")]
    if is_bare and (pair or any(" " not in text[:5] for text in own if codes in text)):
        return reading
    return Reading(words="of a pair and a tenor, but no forward") if pair else None


def _as_a_price(candidate: Candidate, currency: str | None, spot: Spot) -> Reading | None:
    """If it moves as a price does: a share index, or a spot price that could not be placed."""
    texts, keys = _hints(candidate)[1], {"currency": currency or UNKNOWN, "series": "equity"}
    question = "is taken for a share index. Is it one?"
    if says(_EQUITY, *texts):
        return Reading(keys, "share prices")
    if says("index", *texts):
        return Reading(keys, "share prices", question)
    if np.ptp(candidate.values) > 0 and (spot or _is_near_a_rate(candidate)):
        question = (
            "is like a price, but matches none of the ECB's. Give its currency and quote, map it "
            "as a rate, as equity or as a factor, or delete it."
        )
        return Reading({"currency": UNKNOWN, "series": "spot"}, "not recognised", question)
    if says("close|last|price", *texts):
        return Reading(keys | {"currency": UNKNOWN}, "share prices", question)
    return None


def read(candidate: Candidate, spot: Spot) -> Reading:
    """What a candidate is that is not a spot price.

    Args:
        spot: the spot prices that were found, by currency.
    """
    currency, (tenors, texts) = _currency(candidate), _hints(candidate)
    if says(_OPTIONS, *texts) and tenors:
        return Reading(words="an option's price")
    if reading := _as_a_forward(candidate, currency, spot):
        return reading
    if says("returns?", *texts) and currency and not candidate.is_like_a_price:
        keys = {"currency": currency, "series": obs.RETURN}
        keys |= {"unit": "percent"} if np.median(np.abs(candidate.values)) > 0.05 else {}
        question = "is taken for weekly log returns against USD, with carry. Is it that?"
        return Reading(keys, f"{currency} returns", question)
    if tenors or says(_RATE, *texts):
        return _rate(candidate, currency)
    if spot and len(candidate.values) > 2 and np.ptp(candidate.values) == 0:
        return Reading(words="the same on every row")
    priced = _as_a_price(candidate, currency, spot) if candidate.is_like_a_price else None
    return priced or _factor(candidate, currency)
