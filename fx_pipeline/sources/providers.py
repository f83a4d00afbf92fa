"""Official free sources: where each series is, how it is laid out, and when it is known."""

import datetime as dt
import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs

from fx_pipeline import observations as obs
from fx_pipeline.currencies import AREAS
from fx_pipeline.errors import DataError, DownloadError
from fx_pipeline.features.raw import long
from fx_pipeline.observations import ECB_SPOT
from fx_pipeline.settings.data import STUDY_CURRENCIES, Column, Data, File
from fx_pipeline.sources import download, mapping, quotes, reference
from fx_pipeline.sources.tables import Document

FIRST_DATE = dt.date(1999, 1, 1)
OVERLAP_DAYS = 120
"""A refresh asks again for this much of what is stored, to pick up revisions."""
STUDY_URL = (
    "https://raw.githubusercontent.com/CharlesNaylor/gp_regression/"
    "45618610bafccf8118f98258a928a52640ca2820/data/calculating_factors.rData"
)
STUDY_SHA256 = "1e98ed9eafdd35e7e78d4fa64936e799c4a2bb950fe5a62020ef184c625690bd"

ECB_HISTORY_URL = "https://www.ecb.europa.eu/stats/eurofxref/eurofxref-hist.zip"
OECD_ADDRESS = (
    "https://sdmx.oecd.org/public/rest/data/OECD.SDD.STES,DSD_STES@DF_FINMARK,4.0/"
    "{areas}.M.KEY._Z._Z._Z._Z.N?dimensionAtObservation=AllDimensions"
    "&format=csvfilewithlabels&startPeriod={start:%Y-%m}"
)
_OECD_EURO_AREA = "EA"
"""The code that is replacing EA20. Both are requested, and this one wins."""
_NOT_IN_OECD = ("HKD", "MYR", "PHP", "SGD", "THB")


@dataclass(frozen=True)
class Feed:
    """One download. Its address may hold `{start}` and `{today}`, which are dates.

    Attributes:
        name: the provider, then a word for the series.
        monthly_release: daily values that are published only once their month has ended.
        may_be_empty: a header alone is a valid reply.
        first_date: the start of the first download.
        min_value: values at or below it are treated as missing.
    """

    name: str
    address: str
    layout: File
    suffix: str = ".csv"
    monthly_release: bool = False
    may_be_empty: bool = False
    first_date: dt.date = FIRST_DATE
    min_value: float = -math.inf

    @property
    def provider(self) -> str:
        """Who serves it."""
        return self.name.split()[0]

    @property
    def is_needed(self) -> bool:
        """Whether a forecast cannot be made without it: true of spot and policy rates."""
        return self.name in (ECB_SPOT, obs.BIS_RATES)

    def read(self, content: bytes, close: str) -> pd.DataFrame:
        """The observations in a reply."""
        if self.suffix == ".csv" and content[-1:] not in (b"\n", b"\r", b">", b""):
            raise DataError(f"The reply from {self.name} was cut off. Try again later.")
        if self.suffix == ".zip":
            document = Document(self.name, _extract_archive(self.name, content))
        else:
            document = Document(self.name, content, self.suffix)
        table = mapping.open_table(document, self.layout)
        rows = mapping.read(table, self.layout, close, tell=lambda _: None)
        if rows.empty and not self.may_be_empty:
            raise DataError(f"The reply from {self.name} has no values. Try again later.")
        rows = rows[rows["value"] > self.min_value]
        if _OECD_EURO_AREA in self.layout.rename:
            is_current = table["REF_AREA"][rows["row"]].to_numpy() == _OECD_EURO_AREA
            rows = rows.iloc[is_current.argsort(kind="stable")].drop_duplicates(
                obs.KEY, keep="last"
            )
        if self.monthly_release:
            rows = rows.sort_values("date").assign(date=rows["date"] + pd.offsets.MonthBegin())
            rows = rows.drop_duplicates(["series", "currency", "date"], keep="last")
        return quotes.in_dollars(rows)

    def fetch(self, last_stored: dt.date | None, today: dt.date, settings: Data) -> pd.DataFrame:
        """The observations from a little before the last stored date."""
        start = last_stored - dt.timedelta(OVERLAP_DAYS) if last_stored else self.first_date
        address = self.address.format(start=max(start, self.first_date), today=today)
        accept = "application/json" if self.suffix == ".json" else "*/*"
        try:
            if (content := download.fetch(self.provider, address, settings, accept)) is None:
                raise download.NotFoundError(f"{self.name} has no records for these currencies.")
        except download.NotFoundError:
            if self.name != ECB_SPOT:
                raise
            return _fetch_ecb_history(start, settings)
        return self.read(content, settings.closing_time)


def _extract_archive(name: str, archive: bytes) -> bytes:
    """Return the first file in the zip `archive` that the feed `name` served."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as members:
            return members.read(members.namelist()[0])
    except zipfile.BadZipFile, zlib.error, IndexError:
        raise DataError(f"The reply from {name} is not a zip archive. Try again later.") from None


def _fetch_ecb_history(start: dt.date, settings: Data) -> pd.DataFrame:
    """Return spot from `start` on, from the file that has the same rates as the ECB's API."""
    archive = download.fetch("ecb", ECB_HISTORY_URL, settings) or b""
    try:
        rates = reference.parse_history(archive)
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError) as error:
        raise DownloadError(
            f"{ECB_SPOT} answered HTTP 404, and {ECB_HISTORY_URL} cannot be read ({error}). Try "
            "again later."
        ) from None
    return _select_spot(rates[pd.Timestamp(start) :], settings.currencies or STUDY_CURRENCIES)


def _select_spot(rates: pd.DataFrame, currencies: Sequence[str]) -> pd.DataFrame:
    rows = long(rates[rates.columns.intersection([*currencies, "EUR"])])
    return obs.stack([rows.assign(series="spot", source=ECB_SPOT)[obs.COLUMNS]])


def _layout(date: str, *columns: Column, **options: Any) -> File:
    return File(path="", dated="end", date=date, columns=columns, **options)


def _yields(currency: str, **columns: str) -> list[Column]:
    return [
        Column.model_validate({"column": column, "currency": currency, "series": series})
        for series, column in columns.items()
    ]


def _daily_yields() -> list[Feed]:
    """Each is dated a day late or more, since the ECB fixes spot before these markets close."""
    fred = "https://fred.stlouisfed.org/graph/fredgraph.csv?id={id}&cosd={{start}}"
    curve = (
        "https://data-api.ecb.europa.eu/service/data/YC/B.U2.EUR.4F.G_N_A.SV_C_YM.SR_{years}Y"
        "?format=csvdata&startPeriod={{start}}"
    )
    riksbank = "https://api.riksbank.se/swea/v1/Observations/SEGVB{years}YC/{{start}}/{{today}}"
    mof = "https://www.mof.go.jp/english/policy/jgbs/reference/interest_rate/"
    japan = _layout("Date", *_yields("JPY", rate_2y="2Y", rate_10y="10Y"), lag_days=1)
    feeds = [
        Feed("mof history", mof + "historical/jgbcme_all.csv", japan),
        Feed("mof month", mof + "jgbcme.csv", japan, may_be_empty=True),
        Feed(
            "boe IUDMNZC",
            "https://www.bankofengland.co.uk/boeapps/database/_iadb-fromshowcolumns.asp?csv.x=yes"
            "&Datefrom={start:%d/%b/%Y}&Dateto=now&SeriesCodes=IUDMNZC&CSVF=TN&UsingCodes=Y"
            "&VPD=Y&VFD=N",
            _layout("DATE", *_yields("GBP", rate_10y="IUDMNZC"), lag_days=2),
        ),
    ]
    for years in (2, 10):
        series, canada = f"rate_{years}y", f"BD.CDN.{years}YR.DQ.YLD"
        valet = f"https://www.bankofcanada.ca/valet/observations/{canada}/csv?start_date={{start}}"
        for name, currency, address, date, column, suffix in (
            (
                "fred",
                "USD",
                fred.format(id=f"DGS{years}"),
                "observation_date",
                f"DGS{years}",
                ".csv",
            ),
            ("ecb", "EUR", curve.format(years=years), "TIME_PERIOD", "OBS_VALUE", ".csv"),
            ("boc", "CAD", valet, "date", canada, ".csv"),
            ("riksbank", "SEK", riksbank.format(years=years), "date", "value", ".json"),
        ):
            layout = _layout(date, *_yields(currency, **{series: column}), lag_days=1)
            feeds.append(Feed(f"{name} {series}", address, layout, suffix))
    swiss = [
        column.model_copy(update={"where": {"D0": "CHF", "D1": tenor}})
        for column, tenor in zip(
            _yields("CHF", rate_2y="Value", rate_10y="Value"), ("2J", "10J"), strict=True
        )
    ]
    snb = (
        "https://data.snb.ch/api/cube/rendeiduebd/data/csv/en?dimSel=D0(CHF),D1(2J,10J)"
        "&fromDate={start}&toDate={today}"
    )
    return [*feeds, Feed("snb rendeiduebd", snb, _layout("Date", *swiss), monthly_release=True)]


def build_area_feed(
    name: str, address: str, codes: dict[str, str], series: str, lag_days: int
) -> Feed:
    """Return a feed of one `series` for several areas, whose `codes` map to currencies."""
    if AREAS["EUR"][1] in codes:
        codes = codes | {_OECD_EURO_AREA: "EUR"}
    column = {"column": "OBS_VALUE", "currency_column": "REF_AREA", "series": series}
    layout = _layout("TIME_PERIOD", Column.model_validate(column), rename=codes, lag_days=lag_days)
    min_value = 0 if series == "equity" else -math.inf  # The OECD has zeros for missing prices.
    return Feed(name, address.replace("{areas}", "+".join(codes)), layout, min_value=min_value)


def feeds(source: str, currencies: Sequence[str]) -> list[Feed]:
    """What `ecb` or `public` downloads for these currencies."""
    wanted = sorted({*currencies, "USD"})
    fixed = "+".join(currency for currency in wanted if currency != "EUR")
    spot = Feed(
        ECB_SPOT,
        f"https://data-api.ecb.europa.eu/service/data/EXR/D.{fixed}.EUR.SP00.A"
        "?format=csvdata&startPeriod={start}",
        _layout(
            "TIME_PERIOD",
            Column(column="OBS_VALUE", currency_column="CURRENCY", series="spot", quote="EURXXX"),
        ),
    )
    if source == "ecb":
        return [spot]
    daily = [feed for feed in _daily_yields() if feed.layout.columns[0].currency in wanted]
    has_daily = {feed.layout.columns[0].currency for feed in daily}
    bis = {AREAS[c][0]: c for c in wanted if c in AREAS}
    oecd = {AREAS[c][1]: c for c in bis.values() if c not in _NOT_IN_OECD}
    monthly_yields = {area: c for area, c in oecd.items() if c not in has_daily}
    policy = (
        "https://stats.bis.org/api/v2/data/dataflow/BIS/WS_CBPOL/1.0/D.{areas}"
        "?format=csv&detail=dataonly&startPeriod={start}"
    )
    shares, yields = (OECD_ADDRESS.replace("KEY", key) for key in ("SHARE.IX", "IRLT.PA"))
    by_area = [
        build_area_feed(obs.BIS_RATES, policy, bis, "short_rate", 1),
        build_area_feed("oecd SHARE", shares, oecd, "equity", 15),
        build_area_feed("oecd IRLT", yields, monthly_yields, "rate_10y", 15),
    ]
    return [spot, *(feed for feed in by_area if feed.layout.rename), *daily]


@cache
def packaged_ecb(currencies: tuple[str, ...]) -> pd.DataFrame:
    """The spot of those currencies and the euro, from the ECB's packaged history."""
    return _select_spot(reference.ecb().rates, currencies)


def study_file(settings: Data) -> Path:
    """The study's .rData in the user's cache, downloaded first if need be."""
    path = platformdirs.user_cache_path("fx-pipeline") / "calculating_factors.rData"
    if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != STUDY_SHA256:
        content = download.fetch("case-study", STUDY_URL, settings) or b""
        if hashlib.sha256(content).hexdigest() != STUDY_SHA256:
            raise DataError(
                "The study's data does not match its checksum, and was not kept. Download "
                f"{STUDY_URL} yourself, and give --data its path."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path
