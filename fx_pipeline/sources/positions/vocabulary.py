"""The headers and cell values that have a meaning in a position file.

Each pattern matches text from `normalize_text`.
"""

import re
import unicodedata

from fx_pipeline.currencies import CODES, TRADED, split_pair
from fx_pipeline.pegs import BUILT_IN_PEGS

CURRENCY_CODES = CODES | {*BUILT_IN_PEGS}
MINOR_UNITS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS", "USX": "USD"}
"""Codes for a hundredth of a currency. `GBp` differs from `GBP` only by case."""
CURRENCY_ALIASES = {"RMB": "CNY", "NIS": "ILS", "€": "EUR", "£": "GBP"}

POSITIVE_SIDE = (
    "buy|bought|long|(?:(?:accounts?|trade) )?receivables?|receive|debit|inflows?|assets?"
    "|kauf|forderung(?:en)?|soll|achat"
)
NEGATIVE_SIDE = (
    "sell|sold|short|(?:(?:accounts?|trade) )?payables?|pay|credit|outflows?|liabilit(?:y|ies)"
    "|verkauf|verbindlichkeit(?:en)?|haben|vente"
)
SIDE_ABBREVIATIONS = (
    ("a ?r", "a ?p"), ("dr", "cr"), ("in", "out"),
    ("b", "s"), ("l", "s"), ("d", "c"), ("r", "p"), ("s", "h"),
)  # fmt: skip
"""Pairs of a positive and a negative side. A letter's sign depends on its pair."""
NEUTRAL_SIDE = "cash|bank|deposit|balance|flat"
"""Values of a side column that leave the amount's sign unchanged."""
PAYABLES = (
    r"\b(?:payables?|a ?p|liabilities|creditors|outflows|short positions|verbindlichkeiten"
    r"|kreditoren)\b"
)
RECEIVABLES = (
    r"\b(?:receivables?|a ?r|assets|debtors|inflows|long positions|forderungen|debitoren)\b"
)
AMBIGUOUS_SIDES = (
    "(?:sale|invoice|customer|export|receipt|revenue|income|incoming|crdt|bot|cobro|compra|creance"
    "|dare|bij|kunde)s?",
    "(?:purchase|bill|credit note|vendor|supplier|import|payment|expense|cost|outgoing|dbit|sld"
    "|pago|venta|dette|avere|af|lieferant)s?",
)
"""Opposite kinds of row, whose signs a file must give: a purchase may be of goods or currency."""

_CURRENCY = "(?:currency|ccy|cur|curr|wahrung|waehrung|devise|moneda|divisa|valuta)"
_AMOUNT = "(?:amount|amt|notional|nominal|betrag|montant|importe|importo|bedrag)"
_FOREIGN = "(?:foreign|transaction|txn|document|doc|deal|invoice|original|exposure|buy|bought)"
_COUNTER = "(?:counter|contra|against|sell|sold)"
FIELD_HEADERS = {
    "currency": (
        f"(?:{_FOREIGN} |iso )?{_CURRENCY}(?: code| pair| ?1)?|pair|{_CURRENCY} (?:bought|buy)"
    ),
    "amount": (
        f"(?:{_FOREIGN} |net |open |outstanding )?{_AMOUNT}(?: due| ?1| fc| bought)?"
        f"|(?:net |fx )?(?:exposure|position|balance)|saldo|{POSITIVE_SIDE}"
    ),
    "negative_amount": NEGATIVE_SIDE,
    "amount_currency": f"{_AMOUNT} {_CURRENCY}",
    "unit": "",
    "side": (
        "side|direction|sign|buy sell|b s|long short|l s|ar ap|ap ar|debit credit|dr cr|d c"
        "|receivable payable|pay receive|soll haben|s h"
    ),
    "counter_currency": f"{_COUNTER} {_CURRENCY}|{_CURRENCY}(?: ?2| sold| sell)",
    "counter_amount": f"{_COUNTER} {_AMOUNT}|{_AMOUNT}(?: ?2| sold| sell)",
    "instrument": "instrument(?: type)?|option type|put call|call put|c p",
    "value_date": (
        "(?:value|payment|delivery|settle|pay) date|(?:due|maturity|expiry|settlement)(?: date)?"
        "|falligkeit|fallig am|echeance"
    ),
    "rate": "(?:(?:contract|forward|fwd|deal|hedge|all in) )?rate|strike(?: price| rate)?",
    "volatility": "(?:implied )?(?:volatility|vol)",
    "spot": "spot",
}
"""The schema's fields, each with the headers that select it without a mapping."""

LINEAR_INSTRUMENT = (
    "(?:fx )?(?:cash|spot|forward|fwd|outright|ndf|non deliverable forward|cash flow|invoice"
    f"|deposit|loan|{POSITIVE_SIDE}|{NEGATIVE_SIDE})"
)
OPTION = (
    "(?:(?:[a-z]{2,3}|european|american|vanilla|bought|sold|long|short|written|zero cost) )*"
    "(?:call|put|option|collar|straddle|strangle|risk reversal|seagull)s?(?: options?| spread)?"
)

AMOUNT_WORDS = (
    rf"\b(?:{_AMOUNT}s?|{POSITIVE_SIDE}|{NEGATIVE_SIDE}|value|balance|saldo|exposure|total|net"
    r"|gross|hedged?|paid|open|outstanding|equivalent|quantity|qty|price|rate|ratio|weight|share"
    r"|last|probability|scale|multiplier|factor|sign)\b"
)
IDENTIFIER_WORDS = r"\b(?:no|nr|num|number|\w*nummer|id|ref|reference|code|key|account|acct)\b"
"""As a header's last word, these override `AMOUNT_WORDS`."""
LABEL_WORDS = (
    r"\b(?:doc|document|invoice|beleg\w*|deal|trade|ticket|order|po|contract|row|line|item|index"
    r"|entity|company|customer|supplier|vendor|counterparty|party|name|cent(?:er|re)|plant|unit"
    r"|project|book|portfolio|desk|ticker|isin|cusip|sedol|iban|zip|phone|year|days|terms|age"
    r"|priority|rating|version|note|comment|description|region|country|gl|\w*konto|kunde|journal"
    r"|lieferant|voucher|wbs|batch|initials|by|owner|user|trader)s?\b"
)
FREE_TEXT_WORDS = r"\b(?:name|comment|note|remark|department|method)s?\b"
"""Under these headers, a lone `Credit` or `Call` is neither a side nor an option."""
SNAPSHOT_WORDS = r"\b(?:date|datum|as of|asof|month|period|quarter|stichtag)\b"
TRANSACTION_DATE = (
    "(?:invoice|trade|deal|document|doc|posting|order|booking|entry|issue) date"
    "|(?:beleg|rechnungs|buchungs)datum"
)
"""Dates of rows' origin, which cannot distinguish two snapshots of one balance."""

_ANY_CODE = "|".join(sorted(TRADED)).lower()
UNITS = {
    1e3: rf"thousands?|000s?|1 000s?|tsd|tausend|milliers|miles|migliaia|duizend(?:en)?"
    rf"|[kt] ?(?:{_ANY_CODE})",
    1e5: "lakhs?",
    1e6: rf"millions?|millionen|millones|milioni|miljoen|mn|mm|mio|mln|m ?(?:{_ANY_CODE})",
    1e7: "crores?",
    1e9: "billions?|bn|mrd|milliarden",
    0.01: "cents|pence|minor units",
}
_CURRENCY_SPELLINGS = {
    r"€|\beuros?\b": "EUR",
    r"£|\bsterling\b|\bpounds\b": "GBP",
    r"(?:US)?\$|\b(?:US )?dollars\b": "USD",
}
UNIT_LETTERS = {"k": 1e3, "m": 1e6}

TOTAL = (
    r"(?:grand |sub ?)?totals?|sum|summe|zwischensumme|gesamt(?:summe|ergebnis|betrag)?|ergebnis"
    r"|(?:sous )?total general|sous total|totale|totaal|somme|suma|summa|razem|celkem|toplam"
    r"|yhteensa|i alt|итого|всего|合計|合计|小計|小计|總計|总计|합계"
)
NET = r"net(?: (?:exposure|position|amount|balance))?|overall|saldo"
OVERLAP = (
    "(?:balance )?(?:carried|brought) (?:forward|over)|(?:opening|closing) balance|ubertrag"
    "|(?:of which|thereof|davon|less)(?: .*)?"
)
"""Labels of rows that repeat or offset a part of other rows."""
INACTIVE_STATUS = "cancell?ed|void(?:ed)?|reversed|deleted|paid|settled|matured|expired|storniert"
"""Statuses of rows that may no longer be exposures."""
COMPANY_SUFFIX = r"\b(?:ltd|limited|llc|inc|corp|co|plc|s ?a|sas|se|ag|gmbh|bv|nv|ab|oy|spa)$"


def normalize_text(text: str) -> str:
    """Return the words of `text` in lower case, without accents or punctuation."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", letters).casefold()))


def is_currency_text(text: str) -> bool:
    """Return whether `text` is a currency or a pair. Names such as `Ron` and `all` are not."""
    if pair := split_pair(text):
        return {*pair} <= CURRENCY_CODES
    is_code = text in CURRENCY_CODES or text in MINOR_UNITS or text in CURRENCY_ALIASES
    return is_code or (text.islower() and text.upper() in TRADED)


def replace_currency_symbols(text: str) -> str:
    """Return `text` with the common symbols and names of currencies as their codes."""
    for pattern, code in _CURRENCY_SPELLINGS.items():
        text = re.sub(pattern, code, text, flags=re.IGNORECASE)
    return text


def find_unit(text: str) -> float | None:
    """Return the multiplier that `text` states, as in `EUR '000` or `in millions`, or None."""
    text = replace_currency_symbols(text)
    words = normalize_text(re.sub(r"\d[\d.,' ]{2,}\d(?<!1[.,' ]000)", " ", text))
    for multiplier, pattern in UNITS.items():
        if re.search(rf"\b(?:{_ANY_CODE})?(?:{pattern})\b", words):
            return multiplier
    letter = re.search(rf"(?:\b(?:in|{_ANY_CODE}) ?|[(¥] ?)([km])\b(?!&)", text.casefold())
    return UNIT_LETTERS[letter[1]] if letter else None
