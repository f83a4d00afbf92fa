"""Currency codes, and the conventions of the markets in them."""

import re

AREAS = {
    "AUD": ("AU", "AUS", "Australia"), "BRL": ("BR", "BRA", "Brazil"),
    "CAD": ("CA", "CAN", "Canada"), "CHF": ("CH", "CHE", "Switzerland"),
    "CLP": ("CL", "CHL", "Chile"), "CNY": ("CN", "CHN", "China"),
    "COP": ("CO", "COL", "Colombia"), "CZK": ("CZ", "CZE", "Czechia"),
    "DKK": ("DK", "DNK", "Denmark"), "EUR": ("XM", "EA20", "Euro area"),
    "GBP": ("GB", "GBR", "United Kingdom"), "HKD": ("HK", "HKG", "Hong Kong"),
    "HUF": ("HU", "HUN", "Hungary"), "IDR": ("ID", "IDN", "Indonesia"),
    "ILS": ("IL", "ISR", "Israel"), "INR": ("IN", "IND", "India"),
    "ISK": ("IS", "ISL", "Iceland"), "JPY": ("JP", "JPN", "Japan"),
    "KRW": ("KR", "KOR", "Korea"), "MXN": ("MX", "MEX", "Mexico"),
    "MYR": ("MY", "MYS", "Malaysia"), "NOK": ("NO", "NOR", "Norway"),
    "NZD": ("NZ", "NZL", "New Zealand"), "PHP": ("PH", "PHL", "Philippines"),
    "PLN": ("PL", "POL", "Poland"), "RON": ("RO", "ROU", "Romania"),
    "RUB": ("RU", "RUS", "Russia"), "SEK": ("SE", "SWE", "Sweden"),
    "SGD": ("SG", "SGP", "Singapore"), "THB": ("TH", "THA", "Thailand"),
    "TRY": ("TR", "TUR", "Turkey"), "USD": ("US", "USA", "United States"),
    "ZAR": ("ZA", "ZAF", "South Africa"),
}  # fmt: skip
"""Each currency's area as the BIS codes it, as the OECD does, and by name."""
TRADED = frozenset({*AREAS, "ARS", "CNH", "PEN", "TWD"})
CODES = TRADED | frozenset(
    re.findall(
        r"\w+",
        """AED AFN ALL AMD ANG AOA AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BSD BTN BWP BYN BZD
        CDF CRC CUP CVE CYP DJF DOP DZD EEK EGP ERN ETB FJD GEL GHS GMD GNF GTQ GYD HNL HRK HTG IQD
        IRR JMD JOD KES KGS KHR KMF KWD KYD KZT LAK LBP LKR LRD LSL LTL LVL LYD MAD MDL MGA MKD MMK
        MNT MOP MRU MTL MUR MVR MWK MZN NAD NGN NIO NPR OMR PAB PGK PKR PYG QAR ROL RSD RWF SAR SBD
        SCR SDG SIT SKK SLE SOS SRD SSP STN SYP SZL TJS TMT TND TOP TRL TTD TZS UAH UGX UYU UZS VES
        VND VUV WST XAF XCD XOF XPF YER ZMW""",
    )
)
"""ISO 4217's currencies, and those that the ECB once quoted."""
G10 = frozenset({"AUD", "CAD", "CHF", "EUR", "GBP", "JPY", "NOK", "NZD", "SEK", "USD"})
ABOVE_A_DOLLAR = frozenset({"BHD", "CYP", "GBP", "JOD", "KWD", "KYD", "LVL", "MTL", "OMR"})
"""Those of which one unit has always been worth more than a dollar."""
ACT_365 = frozenset({
    "AUD", "CAD", "CNY", "GBP", "HKD", "ILS", "INR", "JPY", "KRW", "MYR", "NZD", "PLN", "RUB",
    "SGD", "THB", "TRY", "TWD", "ZAR",
})  # fmt: skip
BUSINESS_DAYS_PER_YEAR = 252
DAY_COUNTS = dict.fromkeys(ACT_365, 365) | {"BRL": BUSINESS_DAYS_PER_YEAR}
"""The days in a short rate's year, where that is not 360."""
TENOR = r"[OTS]/?N|SW|[1-9][0-9]?[DWMY]"
_QUOTED_FIRST = ("EUR", "GBP", "AUD", "NZD", "USD", "CAD", "CHF", "DKK", "NOK", "SEK")
_PIPS = {"JPY": 0.01, "HUF": 0.01, "INR": 0.01, "THB": 0.01, "CZK": 0.001}
_PIPS |= dict.fromkeys(("CLP", "COP", "IDR", "KRW", "PHP", "TWD"), 1.0)


def market_pair(currency: str, other: str = "USD") -> str:
    """How the market quotes two currencies: EURUSD and EURGBP, but USDJPY and GBPJPY."""
    seniority = {name: i for i, name in enumerate(_QUOTED_FIRST)} | {"JPY": 99}
    return "".join(sorted([currency, other], key=lambda name: (seniority.get(name, 50), name)))


def split_pair(text: str) -> tuple[str, str] | None:
    """The two currencies of a pair such as EURCHF or eur/chf, or None if it is not one."""
    found = re.fullmatch(r"([A-Z]{3}) ?[-/_.]? ?([A-Z]{3})", text.strip().upper())
    return (found[1], found[2]) if found else None


def pip(counter: str) -> float:
    """The size of one forward point in a pair's second currency."""
    return _PIPS.get(counter, 0.0001)


def days_in(tenor: str) -> int:
    """The length of a tenor such as 1W, 3M or TN."""
    if not tenor[0].isdigit():
        return 7 if tenor == "SW" else 1
    return round(int(tenor[:-1]) * {"D": 1, "W": 7, "M": 365 / 12, "Y": 365}[tenor[-1]])
