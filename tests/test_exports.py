"""Files in the layouts of real exports: each gives the right value, or a message with the cure."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fx_pipeline.errors import DataError
from tests import samples
from tests.exports import confirmed, drafted, files_of, inputs, mapped, observed, pairs, weekly

THREE = ("EURUSD", "USDJPY", "GBPUSD")
WEEK = pd.Timestamp("2024-12-20")
DAY = pd.Timedelta(days=1)


@pytest.fixture
def save(tmp_path):
    def write(content, name="export.csv", **options):
        if isinstance(content, str):
            (tmp_path / name).write_text(content, **options)
        else:
            content.to_csv(tmp_path / name, **options)
        return tmp_path / name

    return write


def following(error):
    """The setting that a message advises."""
    return tomllib.loads(re.search(r"set (\w+ = [\[{].*?) under \[data\]", str(error.value))[1])


def carry_of(data):
    return inputs(data).raw_returns.set_index(["date", "currency"])["carry"][WEEK].to_dict()


def with_forwards():
    """The euro at a premium of 1.5% a year and the yen at 4.5%, for a month."""
    spot = weekly("EURUSD", "USDJPY")
    outright = spot * [1 + 0.015 / 12, 1 - 0.045 / 12]
    return spot, outright, (outright - spot) * [10_000, 100]


CARRY = pytest.approx({"EUR": -0.00029, "JPY": -0.00088}, abs=5e-6)


def test_monthly_prices_are_refused_until_the_history_starts_after_them(save):
    daily = pairs(*THREE, first="2015-01-01")
    with pytest.raises(DataError, match=r"EUR spot on 2015-01-31 \(row 2\).*monthly"):
        inputs(drafted(save(daily.resample("ME").last()))[0])
    both = pd.concat([daily[:"2019"].resample("ME").last(), daily["2020":]])
    data = files_of(mapped(save(both[["EURUSD"]]), "EURUSD"))
    with pytest.raises(DataError, match="monthly") as error:
        inputs(data)
    assert observed(data | following(error)).index[0] == pd.Timestamp("2019-12-31")


@pytest.mark.parametrize(
    ("kind", "headers"),
    [
        (2, ["EUR pips", "JPY pips"]),
        (2, ["EUR1M Curncy", "JPY1M Curncy"]),
        (1, ["EURUSD 1M FWD", "USDJPY 1M FWD"]),
    ],
)
def test_forwards_are_drafted_as_desks_have_them(save, kind, headers):
    frames = with_forwards()
    table = frames[0].join(frames[kind].set_axis(headers, axis=1)).assign(**{"USD 1M": 4.5})
    data, asks = drafted(save(table))
    assert carry_of(data) == CARRY and asks == ("pips" in headers[0])


def test_each_forward_has_its_own_tenor_and_the_nearest_to_a_week_is_used(save):
    spot = weekly("EURUSD")
    table = spot.assign(EUR1W=spot * 3, EUR3M=spot * 52)
    table.loc[WEEK - 7 * DAY * 4 :, "EUR1W"] = np.nan
    carry = inputs(confirmed(save(table))).raw_returns["carry"]
    assert carry.iloc[[0, -1]].tolist() == pytest.approx([-3e-4, -4e-4], rel=0.01)


@pytest.mark.parametrize(
    ("kind", "scale", "message"),
    [(2, 1, "EUR.*15.33.*cannot be true"), (2, 1e-4, "JPY.*too little"), (1, 1, "cannot be true")],
)
def test_forwards_at_a_wrong_scale_are_refused(save, kind, scale, message):
    frames = with_forwards()
    path = save(frames[0].join(frames[kind].add_suffix(" fwd")))
    columns = [
        {"column": f"{pair} fwd", "series": "forward_points", "quote": pair, "scale": scale}
        for pair in THREE[:2]
    ]
    with pytest.raises(DataError, match=message):
        inputs(files_of(mapped(path, *THREE[:2], columns=columns)))


def test_points_that_contradict_the_short_rates_are_refused(save):
    spot, _, pips = with_forwards()
    table = spot.assign(JPY1M=-pips["USDJPY"], **{"USD deposit": 4.6, "JPY deposit": 0.1})
    with pytest.raises(DataError, match=r"JPY.*short rates differ by -4\.5%"):
        inputs(drafted(save(table))[0])


def test_points_in_a_long_table_by_ticker(save, tmp_path):
    spot, _, pips = with_forwards()
    long = pips.set_axis(["EUR1M Curncy", "JPY1M Curncy"], axis=1).stack().rename("value")
    column = {"column": "value", "currency_column": "ticker", "series": "forward_points"}
    points = save(long.rename_axis(["Date", "ticker"]), "points.csv")
    by_hand = mapped(points, columns=[column | {"scale": 0.0001}])
    assert carry_of(files_of(mapped(save(spot), *spot), by_hand)) == CARRY
    assert carry_of(confirmed(tmp_path)) == CARRY


def test_a_table_in_euros(save):
    table = weekly("EURUSD", "EURJPY", "EURSEK", "EURBGN").rename(columns=lambda name: name[3:])
    spot = observed(confirmed(path := save(table)))
    assert 1 / spot["JPY"][WEEK] == pytest.approx(156.776, abs=1e-3) and "BGN" not in spot
    as_dollars = {"column": "JPY", "currency": "JPY", "series": "spot", "quote": "USDXXX"}
    with pytest.raises(DataError, match=r"126\.49 is not quoted as it is mapped.*JPYEUR"):
        observed(files_of(mapped(path, columns=[as_dollars])))


def test_a_currency_that_the_ecb_lacks_is_turned_by_its_size(save):
    walk = np.exp(np.random.default_rng(0).normal(0, 0.005, (209, 3)).cumsum(axis=0))
    table = pd.DataFrame(walk * [705, 0.3, 1 / 30], weekly().index, ["CLP", "KWD", "TWD"])
    data, asks = drafted(path := save(table, "fx_spot.csv"))
    np.testing.assert_allclose(observed(data), table ** [-1, -1, 1])
    assert asks
    for currency in ("CLP", "KWD"):
        column = {"column": currency, "currency": currency, "series": "spot"}
        with pytest.raises(DataError, match=f"{currency}.*inverted"):
            observed(files_of(mapped(path, columns=[column])))


@pytest.mark.parametrize(
    "heading",
    [
        "Date,EURUSD Curncy,,Date,USDJPY Curncy",
        "Date,EURUSD Curncy,,,USDJPY Curncy",
        "Date,EURUSD Curncy,,Date2,USDJPY Curncy",
        "EURUSD Curncy,,,USDJPY Curncy,\nDate,PX_LAST,,Date,PX_LAST",
    ],
)
def test_each_ticker_keeps_its_own_column_of_dates(save, heading):
    euro, yen = pairs("EURUSD"), pairs("USDJPY")
    yen = yen[yen.index.day != 23]
    blocks = [euro.reset_index().assign(gap=""), yen.reset_index()]
    path = save(f"{heading}\n{pd.concat(blocks, axis=1).to_csv(header=False, index=False)}")
    columns = [{"column": f"{p} Curncy", "series": "spot", "quote": p} for p in THREE[:2]]
    for data in (confirmed(path), files_of(mapped(path, columns=columns))):
        assert 1 / observed(data)["JPY"]["2023-11-10"] == pytest.approx(151.428, abs=1e-3)


def test_a_second_column_of_dates_that_may_be_something_else_is_asked_about(save):
    table = pairs("EURUSD").assign(Settles=lambda t: t.index + 2 * DAY).join(pairs("USDJPY"))
    with pytest.raises(DataError, match="dated by 'Date', or by the nearer 'Settles'"):
        observed(files_of(mapped(save(table), *THREE[:2])))


@pytest.mark.parametrize("days", [-4, -5, 2, -7])
def test_weekly_bars_count_from_their_friday_however_they_are_dated(save, days):
    expected = observed(files_of(mapped(save(weekly()), *THREE)))
    path = save(weekly().shift(days, "D"))
    for data in (confirmed(path), files_of(mapped(path, *THREE))):
        assert_frame_equal(observed(data), expected)


def test_true_monday_prices_are_refused_and_without_evidence_the_user_is_asked(save):
    mondays = pairs("EURUSD").resample("W-MON").last()[:-1]
    with pytest.raises(DataError, match="ends its week on a Monday"):
        observed(drafted(save(mondays))[0])
    path = save(30 * mondays.set_axis(["USDTWD"], axis=1))
    with pytest.raises(DataError, match='dated = "start"'):
        observed(files_of(mapped(path, "USDTWD")))
    assert {*observed(files_of(mapped(path, "USDTWD", dated="start"))).index.day_name()} == {
        "Friday"
    }


def test_weekend_copies_change_no_trade(save):
    def book(table):
        known = inputs(files_of(mapped(save(table), *THREE)))
        return samples.backtest(known, "robust", first="2023-11-03").portfolio("robust")

    weekdays, all_days = book(pairs(*THREE)), book(pairs(*THREE).asfreq("D").ffill())
    assert_frame_equal(all_days["portfolio_returns"], weekdays["portfolio_returns"])


@pytest.mark.parametrize("pair", ["USDJPY", "USDTWD"])
@pytest.mark.parametrize("times", [1.3, 3, 100, 0.01])
def test_a_spike_is_refused_with_its_row_and_each_cure_works(save, pair, times):
    table = weekly("EURUSD", "USDJPY").set_axis(["EURUSD", pair], axis=1)
    table.loc["2024-11-29", pair] = written = round(times * 150.19883, 5)
    data = files_of(mapped(save(table), *table))
    with pytest.raises(DataError, match=rf"on 2024-11-29 \(row 206\): {written} ") as error:
        observed(data)
    assert 1 / observed(data | following(error))[pair[3:]]["2024-11-29"] == pytest.approx(written)
    save(table.mask(table == written))
    assert observed(data)[pair[3:]].count() == len(table) - 1


def test_marks_spliced_to_euros_are_refused_and_a_later_start_cures_it(save):
    table = weekly()
    table.loc[:"2022", "EURUSD"] = 1.95583 / table["EURUSD"]
    data = files_of(mapped(save(table), *THREE))
    with pytest.raises(DataError, match=r"EUR spot on 2021-01-01.*far from the ECB") as error:
        inputs(data)
    assert inputs(data | following(error)).raw_returns["value"].abs().max() < 0.1


@pytest.mark.parametrize(
    ("step", "form", "known"),
    [
        ("M", "%Y-%m-01", "2024-02-01"),
        ("Y", "%Y-01-01", "2025-01-01"),
        ("Q", "%Y-Q%q", "2024-04-01"),
    ],
)
def test_a_periods_average_is_known_after_it(save, step, form, known):
    periods = pd.period_range("2024-01-01", periods=3, freq=step)
    data, asks = drafted(save(pd.DataFrame({"Growth": range(3)}, periods.strftime(form))))
    assert observed(data, "factor:Growth")["*"][known] == 0 and asks


@pytest.mark.parametrize(
    ("stamp", "keys", "late"),
    [
        ("%FT22:30:00-05:00", {}, 1),
        ("%F 16:00 EST", {}, 0),
        ("%F 10:30 PM", {}, 1),
        ("%F 22:30", {"zone": "Asia/Tokyo"}, 0),
        ("%F 00:00:00+09:00", {}, 0),
    ],
)
def test_a_timestamp_is_honoured_against_the_close(save, stamp, keys, late):
    news = pd.DataFrame({"news": np.cos(range(209))}, weekly().index)
    path, column = save(news, "news.csv", date_format=stamp), {"column": "news", "factor": "news"}
    data = files_of(mapped(save(weekly()), *THREE), mapped(path, columns=[column], **keys))
    exogs = inputs(data).scaled_exogs.query("factor == 'news' and week == @WEEK")
    assert {*exogs["value"]} == {news["news"][WEEK - 7 * DAY * late]}


@pytest.mark.parametrize("hour", [21, 22])
def test_candles_stamped_at_their_open(save, hour):
    table = pairs(*THREE)
    path = save(table.shift(-1, "D"), date_format=f"%FT{hour}:00:00.000000000Z")
    for data in (confirmed(path), *(files_of(mapped(path, *THREE, lag_days=n)) for n in (0, 1))):
        assert list(observed(data).index) == list(table.index)


@pytest.mark.parametrize("weekdays", [-1, 1])
def test_rates_dated_a_day_off_are_put_on_their_own_day(save, weekdays):
    table = pairs("EURUSD")
    spot = observed(files_of(mapped(save(table.shift(weekdays, "B")), "EURUSD")))
    assert spot["EUR"].to_dict() == table["EURUSD"].to_dict()


def test_the_close_is_taken_from_intraday_rows_of_days_that_are_over(save):
    hours = pd.date_range("2023-01-02", periods=96, freq="h", tz="UTC", name="Date")
    table = pd.DataFrame({"EURUSD": 1.06 + np.arange(96) / 1e4}, hours)
    spot = observed(confirmed(save(table)))["EUR"]
    assert spot.to_dict() == {
        h.tz_localize(None).normalize(): table["EURUSD"][h] for h in hours[22::24]
    }
    bars = table.assign(Open=1.05, High=1.08).rename(columns={"EURUSD": "Close"})
    spot = observed(confirmed(save(bars, "EURUSD.csv")))["EUR"]
    assert list(spot) == list(table["EURUSD"][21::24])


@pytest.mark.parametrize("trusted", [[], ["TWD"]])
def test_a_peg_sits_out_so_that_its_break_is_no_surprise(save, trusted):
    pegged = 3.8 + np.random.default_rng(0).integers(-1, 2, 209) / 1e4
    table = weekly().assign(USDTWD=np.r_[pegged[:-2], 3.75, 3.75], USDSAR=3.75, USDAED=3.6725)
    known = inputs(files_of(mapped(save(table), *table), trusted=trusted))
    results = samples.backtest(known, "robust", first="2024-12-13")
    assert {*results["forecasts"]["currency"]} == {"EUR", "GBP", "JPY"}
    assert results["scores"]["log_score"].min() > 0
    assert "movement" in {*known.availability.query("currency == 'TWD'")["lacks"]}


def test_a_short_peg_is_read_and_the_history_can_start_later(save):
    table = weekly()
    table["USDTWD"] = np.r_[[3.8] * 10, 3.8 * table["GBPUSD"][10:][::-1] / table["GBPUSD"].iloc[-1]]
    data = files_of(mapped(save(table), *table))
    assert "TWD" in inputs(data).history.currencies
    assert observed(data | {"start": "2021-03-12"}).index[0] == pd.Timestamp("2021-03-12")


def bars(pair):
    close = pairs(pair, first="2023-01-02", last="2023-02-24")[pair]
    opens = close.shift().bfill()
    return pd.DataFrame(
        {
            "Open": opens,
            "High": np.maximum(opens, close) * 1.002,
            "Low": np.minimum(opens, close) * 0.998,
            "Close": close,
        }
    )


EURO = bars("EURUSD")
_INVESTING = EURO[::-1][["Close", "Open", "High", "Low"]].rename(columns={"Close": "Price"})
ONE_PAIR = {
    "EUR_USD Historical Data.csv": _INVESTING.assign(**{"Change %": "0.1%"}).to_csv(
        date_format="%m/%d/%Y", quoting=1
    ),
    "EURUSD=X.csv": "Price,Open,High,Low,Close\nTicker" + ",EURUSD=X" * 4 + "\nDate,,,,\n"
    + EURO.to_csv(header=False),
    "EURUSD.csv": "<DATE>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\n"
    + EURO.to_csv(sep="\t", header=False, date_format="%Y.%m.%d"),
    "EURUSD1440.csv": EURO.assign(volume=900).to_csv(header=False, date_format="%Y.%m.%d;00:00")
    .replace(";", ","),
    "kurs.csv": _INVESTING.to_csv(sep=";", decimal=",", header=["Zuletzt", "Erö", "Hoch", "Tief"]),
    "chart.csv": EURO.set_axis(EURO.index.as_unit("s").astype("int64").rename("time")).to_csv(),
}  # fmt: skip


@pytest.mark.parametrize("name", ONE_PAIR)
def test_one_pairs_bars_give_their_close(save, name):
    spot = observed(confirmed(save(ONE_PAIR[name], name, encoding="utf-8")))
    assert spot["EUR"].to_dict() == EURO["Close"].to_dict()


def test_a_hand_written_mapping_of_a_header_in_three_rows(save):
    column = {"column": "Close", "series": "spot", "quote": "EURUSD"}
    data = files_of(mapped(save(ONE_PAIR["EURUSD=X.csv"]), columns=[column], date="Price"))
    assert list(observed(data)["EUR"]) == list(EURO["Close"])


@pytest.mark.parametrize(("late", "mark"), [(["EURUSD"], "ND"), (THREE, "NA"), (THREE, "")])
def test_columns_that_start_late(save, late, mark):
    table = pairs(*THREE)
    table.loc[:"2023-06-30", list(late)] = np.nan
    spot = observed(confirmed(save(table, na_rep=mark, index_label="Name")))
    assert list(spot.count()) == list(table[["EURUSD", "GBPUSD", "USDJPY"]].count())


def test_parquet_with_two_levels_of_columns(tmp_path):
    table = pd.concat({"PX_LAST": weekly(), "PX_OPEN": weekly().shift()}, axis=1).swaplevel(axis=1)
    table.to_parquet(path := tmp_path / "bdh.parquet")
    assert list(observed(confirmed(path))["GBP"]) == list(weekly()["GBPUSD"])


def test_crosses_lead_to_the_dollar(save):
    data = confirmed(save(weekly("AUDCAD", "AUDNZD", "USDCAD", "NZDCAD").add_prefix("FX")))
    assert data["files"][0]["columns"][0]["currency"] == "AUD"
    np.testing.assert_allclose(observed(data), weekly("AUDUSD", "CADUSD", "NZDUSD"), rtol=1e-5)


def test_a_panel_of_factors_is_named_by_its_categories(save):
    axes = {
        "real_date": pairs("EURUSD").index,
        "cid": ["AUD", "EUR"],
        "xcat": ["CRR_NSA", "XR_NSA"],
    }
    index = pd.MultiIndex.from_product(axes.values(), names=axes)
    panel = pd.DataFrame({"value": np.sin(range(len(index))), "grading": 1.0}, index)
    data, _ = drafted(save(panel))
    assert inputs(data).factors == ("CRR_NSA", "XR_NSA", "constant", "spot_z")
    expected = panel["value"].xs("XR_NSA", level="xcat").unstack()
    np.testing.assert_allclose(observed(data, "factor:XR_NSA"), expected)


def test_a_mapping_can_name_the_encoding(save):
    path = save(pairs("USDTRY").set_axis(["Τιμή"], axis=1), encoding="cp737")
    file = mapped(path, columns=[{"column": "Τιμή", "series": "spot", "quote": "USDTRY"}])
    with pytest.raises(DataError, match="encoding"):
        observed(files_of(file))
    assert list(observed(files_of(file | {"encoding": "cp737"}))) == ["TRY"]
