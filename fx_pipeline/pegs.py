"""Official pegs, fixed conversion rates and managed rates."""

import datetime as dt
from dataclasses import dataclass


@dataclass(frozen=True)
class FixedRate:
    """A currency's rate against its anchor.

    Attributes:
        rate: units per unit of `anchor`.
        start: the first day on which the rate holds, if that is in 2003 or later.
        conversion_date: the day from which the currency is irrevocably converted, if any.
    """

    anchor: str
    rate: float
    start: dt.date = dt.date.min
    conversion_date: dt.date = dt.date.max


def _join_euro(rate: float, year: int, peg_start: dt.date | None = None) -> FixedRate:
    conversion_date = dt.date(year, 1, 1)
    return FixedRate("EUR", rate, peg_start or conversion_date, conversion_date)


_RATES_BY_ANCHOR: dict[str, dict[str, float]] = {
    "USD": {
        "AED": 3.6725, "ANG": 1.79, "AWG": 1.79, "BBD": 2, "BHD": 0.376, "BMD": 1, "BSD": 1,
        "BZD": 2, "DJF": 177.721, "JOD": 0.709, "KYD": 1 / 1.2, "OMR": 0.3845, "PAB": 1,
        "QAR": 3.64, "SAR": 3.75, "XCD": 2.7, "XCG": 1.79,
    },
    "EUR": {
        "BAM": 1.95583, "CVE": 110.265, "KMF": 491.96775, "XAF": 655.957, "XOF": 655.957,
        "XPF": 1000 / 8.38,
    },
    "GBP": {"FKP": 1, "GIP": 1, "SHP": 1},
    "HKD": {"MOP": 1.03},
    "INR": {"BTN": 1, "NPR": 1.6},
    "SGD": {"BND": 1},
    "ZAR": {"LSL": 1, "NAD": 1, "SZL": 1},
}  # fmt: skip
BUILT_IN_PEGS = {
    currency: FixedRate(anchor, rate)
    for anchor, rates in _RATES_BY_ANCHOR.items()
    for currency, rate in rates.items()
} | {
    "BGN": _join_euro(1.95583, 2026, dt.date.min),
    "CYP": _join_euro(0.585274, 2008),
    "EEK": _join_euro(15.6466, 2011, dt.date.min),
    "HRK": _join_euro(7.5345, 2023),
    "LTL": _join_euro(3.4528, 2015, dt.date.min),
    "LVL": _join_euro(0.702804, 2014, dt.date(2005, 1, 1)),
    "MTL": _join_euro(0.4293, 2008),
    "SIT": _join_euro(239.64, 2007),
    "SKK": _join_euro(30.126, 2009),
    "STN": FixedRate("EUR", 24.5, dt.date(2018, 1, 1)),
}

MANAGED_ANCHORS = {"CNH": "USD", "CNY": "USD", "DKK": "EUR", "HKD": "USD"}
"""Currencies that trade within an official band, and have forecasts of their own."""
