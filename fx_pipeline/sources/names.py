"""What a header, a ticker or a file's name says of currencies and tenors."""

import re

from fx_pipeline.currencies import AREAS, CODES, TENOR, TRADED
from fx_pipeline.sources.headers import plain

_ANY = "|".join(sorted(CODES))
_TRADED = "|".join(sorted(TRADED))
_PAIR = re.compile(rf"({_ANY})(?:[/_\- .]?| TO | VS )({_ANY})")
_PER = re.compile(rf"({_ANY}) PER (?:1 |ONE )?({_ANY})")
_CODE = re.compile(rf"(?<![A-Za-z])((?i:{_TRADED})|{_ANY})(?![A-Za-z])")
_TICKER = re.compile(
    rf"(?P<first>[A-Z]{{3}})(?:[/_\- ]?(?P<second>{_ANY}))?[ _]?(?P<tenor>{TENOR})?"
    r"(?:=[RX]?|(?: [A-Z0-9]{3,4})? CURNCY)?"
)
_BONDS = {"DGS": "USD", "UST": "USD", "JGB": "JPY", "CDN": "CAD", "SEGVB": "SEK", "GILT": "GBP"}
_NDF_ROOTS = {
    root: currency
    for currency, roots in {
        "BRL": "BCN", "CLP": "CHN", "CNY": "CCN", "COP": "CLN", "IDR": "IHN IHO", "INR": "IRN IRO",
        "KRW": "KWN KWO", "MYR": "MRN", "PEN": "PSN", "PHP": "PPN PPO", "TWD": "NTN NTO",
    }.items()
    for root in roots.split()
}  # fmt: skip
_FORWARD_TICKER = re.compile(rf"(?i)(?<![A-Z])([A-Z]{{3}})\+?({TENOR})(?![A-Z0-9])")
_LETTER_TENOR_TICKER = re.compile(rf"(?<![A-Za-z])({_TRADED})([OTS]N|SW)(?![A-Za-z])")
_TENORS = re.compile(
    r"(?<!\bP)"  # P1D and P1M are frequencies, as ISO 8601 writes them.
    r"(?<!\d)(?<!\d[.,])(\d\d?)[ _-]?(?:([DWM])(?:AY|EEK|K|O|ONTH|TH)?S?(?![A-Z])|(Y|J(?![A-Z])))"
    r"|(?<![A-Z])([OTS]/N)(?![A-Z])"
)


def normalize_forward_ticker(text: str) -> str:
    """Return `text` with any NDF ticker, such as BCN1M or KWN+1M, spelt as BRL1M or KRW1M."""

    def replace_root(match: re.Match[str]) -> str:
        root = _NDF_ROOTS.get(match[1].upper(), match[1])
        return root + match[2] if root in CODES else match[0]

    return _FORWARD_TICKER.sub(replace_root, text)


def ticker(code: str) -> tuple[str, str | None, str | None] | None:
    """The currency, any second one and any tenor in a code such as USD/JPY or EUR1M CURNCY."""
    found = _TICKER.fullmatch(normalize_forward_ticker(code))
    if not found or not (found["first"] in CODES or found["second"] == "USD"):
        return None
    return found["first"], found["second"], found["tenor"]


def is_currency(code: str) -> bool:
    """Whether it has the form of a currency's code: a real one, or a made-up one such as C01."""
    return re.fullmatch(r"[A-Z]{1,3}[0-9]{0,3}", code) is not None


def pair_in(text: str) -> tuple[str, str] | None:
    """The base and the counter currency of a pair that the text names."""
    upper = plain(text).upper()
    if found := _PER.search(upper):
        return found[2], found[1]
    pairs = (_PAIR.match(upper, start) for start in range(len(upper)))
    return next(
        ((p[1], p[2]) for p in pairs if p and p[1] != p[2] and {*p.groups()} & TRADED), None
    )


def currency_in(text: str) -> str | None:
    """The currency that the text names by its code, its area or its government's bonds."""
    text = plain(text)
    if code := _CODE.search(text):
        return code[1].upper()
    if (found := ticker(text)) and found[2]:
        return found[0]
    if forward := _LETTER_TENOR_TICKER.search(text):
        return forward[1]
    first = re.split(r"[^A-Za-z]", text)[0]
    for currency, (short, long, name) in AREAS.items():
        if first == short or text == long or re.search(rf"(?i)\b{name}\b", text):
            return currency
    upper = text.upper()
    return next((c for name, c in _BONDS.items() if re.search(f"(?<![A-Z]){name}", upper)), None)


def tenors_in(text: str) -> list[str]:
    """The distinct tenors in the text, spelt as 1W, 3M or 10Y."""
    upper = re.sub(r"\bDGS(\d+)\b", r"\1Y", plain(text).upper())
    found = [
        short or f"{int(count)}{unit or 'Y'}" for count, unit, _, short in _TENORS.findall(upper)
    ]
    if (code := ticker(upper)) and code[2]:
        found.append(code[2])
    found += [tenor for _, tenor in _LETTER_TENOR_TICKER.findall(plain(text))]
    return [tenor for tenor in dict.fromkeys(found) if not tenor.startswith("0")]
