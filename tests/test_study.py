"""Against the study's own tables, and reference posteriors from long exact runs."""

import numpy as np
import pandas as pd
import pytest

import fx_pipeline as fx


def dataset(path):
    return fx.dataset(settings={"data": {"source": str(path)}})


@pytest.mark.parametrize("source", ["prepared", "calculating_factors.rData"])
def test_inputs_equal_the_studys(shared, source):
    inputs = dataset(shared / "case-study" / source)
    for table in ("scaled_exogs", "led_endos", "ewma_covariance"):
        expected = pd.read_csv(shared / f"case-study/expected/{table}.csv.gz", parse_dates=["week"])
        both = expected.merge(getattr(inputs, table), "outer", list(expected.columns[:-1]))
        both = both[both["week"] >= "2009-01-02"]
        np.testing.assert_allclose(
            both["value_y"], both["value_x"], rtol=0, atol=1e-12, equal_nan=False
        )
    weeks = inputs.history.weeks[inputs.history.forecast_weeks(52)]
    assert (len(weeks), f"{weeks[0]:%F}", f"{weeks[-1]:%F}") == (400, "2010-01-01", "2017-08-25")


def test_market_data_gives_the_studys_factors(shared):
    ours, theirs = (
        dataset(shared / "case-study" / name).raw_factors for name in ("market", "prepared")
    )
    theirs = theirs.query("factor in ('eqy_z', 'spot_z') and date >= '2008-01-01'")
    both = theirs.merge(ours, "left", ["date", "currency", "factor"])
    assert len(both) > 11_000
    np.testing.assert_allclose(both["value_y"], both["value_x"], rtol=0, atol=1e-9)


def test_posteriors_and_forecasts_match_the_reference(shared):
    inputs, folder = dataset(shared / "case-study/prepared"), shared / "case-study/expected"
    forecasts, parameters = (
        pd.read_csv(folder / f"gp_{name}.csv") for name in ("forecasts", "parameters")
    )
    for week, expected in forecasts.groupby("week"):
        results = fx.backtest(inputs, ["gp"], first=week, last=week)
        both = expected.merge(results["forecasts"].query("model == 'gp'"), on="currency")
        assert len(both) == 11
        assert ((both["mean_y"] - both["mean_x"]) / both["sd_x"]).abs().max() < 0.005
        assert (both["sd_y"] / both["sd_x"] - 1).abs().max() < 0.005
        both = parameters[parameters["week"] == week].merge(
            results["fit_parameters"], on="parameter"
        )
        assert len(both) == 18
        assert ((both["mean_y"] - both["mean_x"]) / both["sd_x"]).abs().max() < 0.25
