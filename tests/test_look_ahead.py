"""No factor may see a part of the return that it forecasts, however the data arrives."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fx_pipeline as fx
from fx_pipeline.errors import DataError
from tests import samples
from tests.exports import pairs

SPOT = pairs("EURUSD", "GBPUSD", first="2021-01-04").set_axis(["EUR", "GBP"], axis=1)
ROUTES = ("frame", "directory", "mapped")


def compute_returns(rule, **options):
    return np.log(SPOT.resample(rule, **options).last()).diff().dropna()


@pytest.fixture
def load_dataset(tmp_path):
    """Load wide frames by one of ROUTES. `keys` go under [data], or into each mapping."""

    def load(route, *, spot=None, returns=None, factor=None, **keys):
        tables = {
            "market": (spot, {"series": "spot"}),
            "returns": (returns, {}),
            "factors": (factor, {"factor": "x"}),
        }
        frames, files = {}, []
        for name, (wide, labels) in tables.items():
            if wide is None:
                continue
            rows = wide.rename_axis(index="date", columns="currency").stack().dropna()
            frames[name] = rows.rename("value").reset_index().assign(**labels)
            frames[name].to_csv(path := tmp_path / f"{name}.csv", index=False)
            column = {"column": "value", "currency_column": "currency"}
            column |= labels or {"series": "return"}
            files.append({"path": str(path), "columns": [column]} | keys)
        if route == "frame":
            return fx.dataset(**frames, settings=samples.SHORT | {"data": keys})
        data = {"source": str(tmp_path)} | keys
        data = {"source": "files", "files": files} if route == "mapped" else data
        return fx.dataset(settings=samples.SHORT | {"data": data})

    return load


@pytest.mark.parametrize(
    ("route", "rule"),
    [
        *((route, "W-WED") for route in ROUTES),
        *(("frame", rule) for rule in ("W-MON", "W-THU", "W-SAT", "W")),
    ],
)
def test_returns_of_another_weekday_are_refused(load_dataset, route, rule):
    factor = compute_returns("W-FRI") * 100
    with pytest.raises(DataError, match=r"EUR return on .*\(row \d+\).*Friday close.*W-FRI"):
        load_dataset(route, returns=compute_returns(rule), factor=factor)


@pytest.mark.parametrize(
    ("route", "rule"), [*zip(ROUTES, ["W-TUE", "W-WED", "W-THU"], strict=True)]
)
def test_spot_of_another_weekday_is_refused(load_dataset, route, rule):
    with pytest.raises(DataError, match=r"EUR spot on .*Friday close"):
        load_dataset(route, spot=SPOT.resample(rule).last())


@pytest.mark.parametrize("series", ["returns", "spot"])
@pytest.mark.parametrize(
    ("rule", "keys"),
    [
        ("W-WED", {"lag_days": 2}),
        ("W-WED", {"dated": "start"}),
        ("W-WED", {"dated": "end"}),
        ("W-FRI", {"lag_days": 7}),
        ("W-FRI", {"snapshot": "23:00 America/New_York"}),
    ],
)
def test_no_mapping_key_presents_another_day_as_friday(load_dataset, series, rule, keys):
    wide = compute_returns(rule) if series == "returns" else SPOT.resample(rule).last()
    with pytest.raises(DataError, match="Friday close"):
        load_dataset("mapped", **{series: wide}, **keys)


def test_relabelled_wednesdays_and_lagged_daily_prices_are_refused(load_dataset):
    with pytest.raises(DataError, match="ECB's rates -2 weekdays"):
        load_dataset("frame", returns=compute_returns("W-WED").shift(2, "D"))
    with pytest.raises(DataError, match="Remove lag_days"):
        load_dataset("mapped", spot=SPOT, lag_days=1)
    with pytest.raises(DataError, match="on a Thursday"):
        load_dataset("frame", spot=SPOT[SPOT.index.day_of_week < 4])


@pytest.mark.parametrize("days", [-7, -5])
def test_returns_dated_by_their_start_load_after_the_advised_setting(load_dataset, days):
    returns = compute_returns("W-FRI")
    with pytest.raises(DataError, match='set dated = "start"'):
        load_dataset("frame", returns=returns.shift(days, "D"))
    actual = load_dataset("frame", returns=returns.shift(days, "D"), dated="start").raw_returns
    assert actual.query("currency == 'EUR'").set_index("date")["value"].to_dict() == dict(
        returns["EUR"]
    )


def test_holiday_thursdays_and_sunday_labels_of_spot_give_fridays_returns(load_dataset):
    expected = load_dataset("frame", spot=SPOT).raw_returns
    last_trading_days = SPOT.groupby(pd.Grouper(freq="W-FRI")).tail(1)
    assert (last_trading_days.index.day_name() == "Thursday").sum() == 3
    for wide in (last_trading_days, SPOT.resample("W").last()):
        assert_frame_equal(load_dataset("frame", spot=wide).raw_returns, expected)
    returns = np.log(last_trading_days).diff()
    np.testing.assert_allclose(
        load_dataset("frame", returns=returns).raw_returns["value"], expected["value"]
    )


def test_the_advised_start_leaves_out_early_wednesdays_of_each_currency(load_dataset):
    wide = pd.concat([SPOT[:"2021-03-31"].resample("W-WED").last(), SPOT["2021-04-05":]])
    keys = {}
    for currency in wide:
        with pytest.raises(DataError, match=f"{currency} spot") as error:
            load_dataset("frame", spot=wide, **keys)
        keys = tomllib.loads(re.search(r"set (start = .*?) under", str(error.value))[1])
    assert load_dataset("frame", spot=wide, **keys).raw_returns["date"].min().month == 4


def build_factor(*date_ranges):
    """A factor whose value is its own date, as 2.20301 for 2022-03-01."""
    dates = date_ranges[0].append(list(date_ranges[1:]))
    return pd.DataFrame({"EUR": dates.strftime("%y%m%d").astype(int) / 1e5}, dates)


def get_factor_dates(inputs, currency="EUR"):
    """The date in the source of the value that each week uses."""
    rows = inputs.scaled_exogs.query("factor == 'x' and currency == @currency and not filled")
    labels = (rows.set_index("week")["value"] * 1e5).round().astype(int).astype(str)
    return pd.to_datetime(labels, format="%y%m%d").dt.strftime("%F")


@pytest.mark.parametrize(
    ("route", "frequency", "expected"),
    [
        *((route, "MS", "2022-09-01") for route in ROUTES),
        ("frame", "BMS", "2022-09-01"),
        ("directory", "QS", "2022-07-01"),
    ],
)
def test_a_period_counts_from_its_end(load_dataset, route, frequency, expected):
    factor = build_factor(pd.date_range("2021-01-01", "2023-12-01", freq=frequency))
    dates = get_factor_dates(load_dataset(route, spot=SPOT, factor=factor))
    assert dates["2022-10-07"] == dates["2022-10-28"] == expected


def test_dated_end_keeps_a_months_date(load_dataset):
    factor = build_factor(pd.date_range("2021-01-01", "2023-12-01", freq="MS"))
    dates = get_factor_dates(load_dataset("directory", spot=SPOT, factor=factor, dated="end"))
    assert dates["2022-10-07"] == "2022-10-01"


def test_each_part_of_a_history_is_dated_by_its_frequency(load_dataset):
    factor = build_factor(
        pd.date_range("2021-01-01", "2021-10-01", freq="QS"),
        pd.date_range("2022-01-01", "2022-06-01", freq="MS"),
        pd.bdate_range("2022-07-01", "2023-04-28"),
        pd.date_range("2023-05-01", "2023-12-01", freq="MS"),
    )
    daily = build_factor(pd.bdate_range("2021-01-01", "2023-12-29"))
    factor = factor.join(daily.set_axis(["GBP"], axis=1), how="outer")
    inputs = load_dataset("frame", spot=SPOT, factor=factor)
    dates = get_factor_dates(inputs)
    expected = {
        "2021-09-24": "2021-04-01",
        "2022-01-28": "2021-10-01",
        "2022-06-24": "2022-05-01",
        "2022-07-08": "2022-07-08",
        "2023-05-05": "2023-04-28",
        "2023-09-01": "2023-08-01",
    }
    assert {week: dates[week] for week in expected} == expected
    assert all(f"{week:%F}" == date for week, date in get_factor_dates(inputs, "GBP").items())
    last = "2022-07-01"  # The first daily row, which could still be a month's.
    earlier = load_dataset("frame", spot=SPOT[:last], factor=factor[:last])
    assert get_factor_dates(earlier).to_dict() == dates[:last].to_dict()
