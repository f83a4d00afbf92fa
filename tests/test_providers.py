"""Providers, against a local server that replays their formats."""

import io
import json
import re
import time
import zipfile

import pandas as pd
import pytest
import tomlkit

import fx_pipeline as fx
from fx_pipeline import clock
from fx_pipeline.errors import DataError
from fx_pipeline.home.folder import Home
from fx_pipeline.settings import parse
from fx_pipeline.sources import funding, load, providers
from tests import samples
from tests.homes import load_market_data
from tests.server import serving

PROVIDERS = ("ecb", "bis", "oecd", "fred", "boe", "mof", "boc", "snb", "riksbank", "case-study")
PROVIDERS += ("bist",)
PACKAGED = providers.packaged_ecb(("JPY",)).query("currency == 'EUR'").sort_values("date").iloc[-1]
DAY = PACKAGED["date"] + pd.offsets.BDay()


def fixings(yen=170.0):
    rows = {"USD": PACKAGED["value"], "JPY": yen}
    lines = [f"EXR.D.{c}.EUR.SP00.A,D,{c},EUR,{DAY:%F},{value}\n" for c, value in rows.items()]
    return "KEY,FREQ,CURRENCY,CURRENCY_DENOM,TIME_PERIOD,OBS_VALUE\n" + "".join(lines)


def settings_for(address, **data):
    usual = {"currencies": ["EUR", "JPY"], "retries": 1, "timeout_seconds": 0.5}
    return {"data": usual | {"mirrors": dict.fromkeys(PROVIDERS, address)} | data}


def home_at(folder, address):
    (folder / "config.toml").write_text(tomlkit.dumps(settings_for(address)))
    return Home(folder)


def test_a_refresh_is_incremental_and_revisions_are_kept(tmp_path):
    replies = [(429, {"Retry-After": 1}, ""), fixings(170), fixings(171)]
    with serving(lambda _: replies.pop(0)) as (address, requests):
        home = home_at(tmp_path, address)
        load_market_data(home)
        assert not requests
        load_market_data(home, refresh=True)
        first = home.db.read("market_data", date=DAY).set_index("currency")
        load_market_data(home, refresh=True)
        load_market_data(home)
    assert requests[0][0].endswith(f"startPeriod={PACKAGED['date'] - pd.Timedelta(days=120):%F}")
    now = home.db.read("market_data", date=DAY).set_index("currency")
    assert now.loc["JPY", "value"] == pytest.approx(PACKAGED["value"] / 171)
    assert (
        now.loc["EUR", "first_seen"]
        == first.loc["EUR", "first_seen"]
        < now.loc["JPY", "first_seen"]
    )
    assert home.db.read("market_revisions")["value"].item() == first.loc["JPY", "value"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ecb")
    load_market_data(home_at(folder, "http://127.0.0.1:9"))
    return folder


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        (lambda _: time.sleep(1) or "", "Timeout", 2),
        (lambda _: (429, {}, ""), "HTTP 429", 2),
        (lambda _: (429, {"Retry-After": 3600}, ""), "HTTP 429", 1),
        (lambda _: (500, {}, ""), "HTTP 500", 2),
        (lambda _: (404, {}, ""), "HTTP 404", 2),
        (lambda _: "", "is empty", 1),
        (lambda _: fixings().splitlines(True)[0], "no values", 1),
        (lambda _: fixings()[:-4], "cut off", 1),
        (lambda _: (200, {"Content-Length": 9999}, fixings()), "complete message", 2),
        (lambda _: "<html><body>Maintenance</body></html>", "HTML", 1),
        (lambda _: fixings(yen=1.7), "redenomination", 1),
    ],
)
def test_a_failed_download_leaves_the_database_whole(home, reply, message, tries):
    before = (home / "fx.duckdb").read_bytes()
    with serving(reply) as (address, requests), pytest.raises(DataError, match=f"ecb.*{message}"):
        load_market_data(home_at(home, address), refresh=True)
    assert len(requests) == tries and (home / "fx.duckdb").read_bytes() == before


CURRENCIES = ["AUD", "CAD", "CHF", "EUR", "GBP", "JPY", "SEK", "TRY"]
SIGNS = {"oecd": "FINMARK", "fred": "fredgraph", "boe": "iadb", "mof": "jgbcme", "boc": "valet"}
SIGNS |= {"snb": "cube", "riksbank": "swea", "ecb": "/YC/"}


def build_archive(name, content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


def build_tlref_archive(days, rate):
    lines = [f"{day:%d/%m/%Y};TLREF;TLREF;TLREF;TRIXIST;{rate}" for day in pd.to_datetime(days)]
    header, footer = "TARIH/DATE;AD/NAME;ING/ENG;KOD/CODE;ISIN;DEGER/VALUE", "* Not; a note"
    return build_archive("TLREFORANI_D.csv", "\n".join([header, *lines, footer]).encode("utf-16"))


def public(path, agent, policy_days=("2024-01-04",)):
    """The providers, with the habits that others have recorded of them."""

    def by_area(periods, value, lacking=()):
        areas = re.search(r"[/.]((?:[A-Z0-9]{2,4}\+?)+)(?:\?|\.M\.)", path)[1].split("+")
        lines = [f"{a},A,{p},{value}\n" for a in areas if a not in lacking for p in periods]
        header = "REF_AREA,Reference area,TIME_PERIOD,OBS_VALUE\n"
        return header + "".join(lines) if lines else (404, {}, "NoRecordsFound")

    is_library, code = agent.startswith("python-"), re.search(r"DGS\d+|BD\.CDN[\w.]+|$", path)[0]
    if ("iadb" in path and is_library) or ("fredgraph" in path and not is_library):
        return 403, {}, ""
    for sign, body in {
        "/EXR/": fixings,
        "/YC/": lambda: "KEY,TIME_PERIOD,OBS_VALUE\nYC,2024-01-04,2.5\n",
        "WS_CBPOL": lambda: by_area(policy_days, 1.5, ["SG"]),
        "/EON/": lambda: "KEY,TIME_PERIOD,OBS_VALUE\nEON,2017-01-04,-0.35\n",
        "/EST/": lambda: "KEY,TIME_PERIOD,OBS_VALUE\nEST,2024-01-04,3.9\n",
        "TLREF": lambda: build_tlref_archive(["2024-01-04"], 43.1),
        "IRSTCI": lambda: by_area(["2018-03"], 12.75),
        "IR3TIB": lambda: by_area(["2023-11"], 2.4),
        "IRLT": lambda: by_area(["2024-01"], 4.5, ["TUR"]),
        "SHARE": lambda: by_area(["2024-01"], 120),
        "fredgraph": lambda: f"observation_date,{code}\n2024-01-04,4.1\n2024-01-05,\n",
        "iadb": lambda: "DATE,IUDMNZC\n04 Jan 2024,3.8\n",
        "jgbcme_all": lambda: (
            "Interest Rate,,(Unit : %)\nDate,2Y,10Y\n2024/1/4,0.2,0.6\n,,\n※ A note,,\n"
        ).encode("cp932"),
        "jgbcme": lambda: "Interest Rate,,(Unit : %)\nDate,2Y,10Y\n",
        "valet": lambda: f'"TERMS"\n"x"\n\n"OBSERVATIONS"\n"date","{code}"\n"2024-01-04","3.9"\n',
        "swea": lambda: json.dumps([{"date": "2024-01-04", "value": 2.2}]),
        "dimSel=D0(CHF),D1(2J,10J)": lambda: (
            '"CubeId";"x"\n\n"Date";"D0";"D1";"Value"\n"2024-01-04";"CHF";"2J";"1.1"\n'
        ),
    }.items():
        if sign in path:
            return body()


def fetched(reply=public, currencies=CURRENCIES, **data):
    """The observations of `public`, and the remarks on them."""
    with serving(reply, with_agent=True) as (address, _):
        data = settings_for(address, source="public", currencies=currencies, retries=0, **data)
        rows = load.observations(parse(data), clock.now(), (remarks := []).append)
    return rows, remarks


def test_public_joins_every_provider_at_its_lag():
    rows, remarks = fetched()
    known = rows.query("series != 'spot' and date >= '2024'").set_index(["series", "currency"])[
        "date"
    ]
    known = known.dt.strftime("%m-%d")
    assert known["short_rate"].to_dict() == dict.fromkeys([*CURRENCIES, "USD"], "01-05")
    assert known["equity"].to_dict() == dict.fromkeys([*CURRENCIES, "USD"], "02-16")
    daily = dict.fromkeys(["CAD", "EUR", "JPY", "SEK", "USD"], "01-05")
    assert known["rate_2y"].to_dict() == daily | {"CHF": "02-01"}
    assert known["rate_10y"].to_dict() == daily | {"AUD": "02-16", "GBP": "01-06"}
    assert remarks == []


@pytest.mark.parametrize("provider", SIGNS)
def test_a_forecast_goes_on_without_any_optional_provider(provider):
    failures = [(503, {}, ""), "<html>Maintenance</html>", (404, {}, "NoRecordsFound")]
    failure = failures[list(SIGNS).index(provider) % 3]
    rows, remarks = fetched(lambda p, agent: failure if SIGNS[provider] in p else public(p, agent))
    feeds = funding.list_feeds("public", CURRENCIES)
    down = {feed.name for feed in feeds if SIGNS[provider] in feed.address}
    assert {*rows["source"]} == {feed.name for feed in feeds} - down - {"mof month"}
    assert {remark.split(",")[0].removeprefix(load.OUTAGE) for remark in remarks} == down


def test_spot_and_funding_are_needed_and_every_currency_is_asked_for_a_rate():
    with pytest.raises(DataError, match=r"bis.*503"):
        fetched(lambda path, agent: (503, {}, "") if "CBPOL" in path else public(path, agent))
    rows, remarks = fetched(currencies=["HKD", "MYR", "PHP", "RON", "SGD", "THB", "TRY"])
    funded = {*rows["currency"][rows["series"] == "short_rate"]}
    assert funded == {"HKD", "MYR", "PHP", "RON", "THB", "TRY", "USD"} and not remarks
    assert "oecd IRLT has no records" in fetched(currencies=["EUR", "TRY"])[1][0]


def test_a_home_outlives_an_outage_and_a_file_fills_a_gap_in_funding(tmp_path, cli):
    days = pd.bdate_range("2018-01-01", PACKAGED["date"] - pd.Timedelta(days=60))
    gap, down = days[(days >= "2023-01-01") & (days < "2023-10-01")], {"FINMARK"}

    def reply(path, agent):
        if any(sign in path for sign in down):
            return 500, {}, ""
        body = public(path, agent, days.strftime("%F"))
        return re.sub(r"JP,A,2023-0.*\n", "", body) if "CBPOL" in path else body

    def notes(command, *options):
        return " ".join(cli(command, "--home", tmp_path, *options).stdout.split())

    with serving(reply, with_agent=True) as (address, _):
        settings = settings_for(address, source="public", retries=0, timeout_seconds=20)
        (tmp_path / "config.toml").write_text(tomlkit.dumps(settings | samples.QUICK))
        span = ("--model", "robust", "--from", "2023-03-01", "--to", "2023-04-30")
        first = notes("backtest", *span)
        assert "Went on without oecd SHARE" in first and "eqy_z" in first
        assert "lack of funding: JPY (4 weeks: 2023-04-07 to 2023-04-28)" in first
        # The late release of policy rates drops no week.
        assert (
            Home(tmp_path).db.facts()["last_week"]
            >= f"{PACKAGED['date'] - pd.Timedelta(days=6):%F}"
        )

        filler = pd.DataFrame({"JPY policy rate": -0.1}, days[days >= gap[0]].rename("date"))
        filler.to_csv(tmp_path / "yen.csv")
        assert "JPY short_rate" in notes("init", "--data", tmp_path / "yen.csv")
        down.clear()
        load_market_data(Home(tmp_path), refresh=True)
    rates = Home(tmp_path).db.read("market_data", series="short_rate", currency="JPY")
    assert list(rates["date"][rates["value"] < 0]) == list(gap + pd.Timedelta(days=1))
    assert Home(tmp_path).db.facts()["remarks"] == []


def test_the_studys_file_must_match_its_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr(providers.platformdirs, "user_cache_path", lambda _: tmp_path)
    with serving(lambda _: "not it") as (address, _), pytest.raises(DataError, match="checksum"):
        providers.study_file(parse(settings_for(address)).data)
    assert not list(tmp_path.iterdir())


def test_the_studys_data_is_downloaded_once_and_only_if_it_is_whole(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(providers.platformdirs, "user_cache_path", lambda _: tmp_path)
    copy = shared / "case-study/calculating_factors.rData"
    replies = [copy.read_bytes()[:-1], copy.read_bytes()]
    with serving(lambda _: replies.pop(0)) as (address, requests):
        settings = {"data": {"source": "case-study", "mirrors": {"case-study": address}}}
        with pytest.raises(DataError, match="checksum"):
            fx.dataset(settings=settings)
        assert not [*tmp_path.iterdir()]
        downloaded, cached = (fx.dataset(settings=settings).led_endos for _ in range(2))
    assert [path.rpartition("/")[2] for path, _ in requests] == [copy.name] * 2
    expected = fx.dataset(settings={"data": {"source": str(copy)}}).led_endos
    pd.testing.assert_frame_equal(downloaded, expected)
    pd.testing.assert_frame_equal(cached, expected)
