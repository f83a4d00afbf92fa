"""A run of weekly returns, summed up. No week is left out."""

import numpy as np
import pandas as pd

from fx_pipeline.portfolio import value_at_risk
from fx_pipeline.portfolio.optimiser import WEEKS_A_YEAR
from fx_pipeline.words import chance, counted

VAR_TEST = 0.05
"""A VaR has failed if so many breaches had less than this chance."""


def statistics(returns: pd.DataFrame, funded: bool) -> dict[str, float]:
    """Annual figures from `gross, net, turnover`. Unfunded returns get no Sharpe ratio."""
    net, weeks = returns["net"], len(returns)
    sd = float(net.std())
    sharpe = error = np.nan
    if funded and weeks > 3 and sd > 0:
        weekly = float(net.mean()) / sd
        z = (net - net.mean()) / net.std(ddof=0)
        # Mertens' variance, which allows for skew and fat tails.
        variance = 1 - (z**3).mean() * weekly + ((z**4).mean() - 1) / 4 * weekly**2
        sharpe, error = weekly * np.sqrt(WEEKS_A_YEAR), np.sqrt(variance / weeks * WEEKS_A_YEAR)
    wealth = (1 + net).cumprod()
    traded = returns["turnover"].sum()
    return {
        "weeks": weeks,
        "net": net.mean() * WEEKS_A_YEAR,
        "volatility": sd * np.sqrt(WEEKS_A_YEAR),
        "sharpe": sharpe,
        "sharpe_error": error,
        "drawdown": (1 - wealth / wealth.cummax().clip(lower=1)).max(),
        "turnover": traded / weeks * WEEKS_A_YEAR,
        "break_even_bp": 1e4 * returns["gross"].sum() / traded if traded else np.nan,
    }


def risk_check(returns: pd.DataFrame) -> str:
    """The book's realised risk against its own forecast of it."""
    held = value_at_risk.held(returns)
    if held.empty:
        return "No position has been held, so there is no risk forecast to test."
    ratio = np.sqrt(((held["gross"] / held["predicted_sd"]) ** 2).mean())
    tests = [
        f"the {1 - level:.0%} VaR was breached in {count}, against {expected:.1f} expected (chance "
        f"of as many or more: {chance(p_value)})"
        for column, level in value_at_risk.LEVELS.items()
        for count, expected, p_value in [value_at_risk.breaches(returns, column)]
    ]
    return (
        f"Realised risk was {ratio:.2f} times predicted. Of {counted(len(held), 'week')}, "
        f"{'; '.join(tests)}."
    )


def annual_net(returns: pd.DataFrame) -> tuple[float, float]:
    """The mean net return a year, and its standard error."""
    return float(returns["net"].mean() * WEEKS_A_YEAR), float(
        returns["net"].std() * WEEKS_A_YEAR / len(returns) ** 0.5
    )


def var_verdict(returns: pd.DataFrame) -> tuple[bool | None, str]:
    """Whether the VaR has held, and that in words. It is None for an excess that may be chance."""
    found = {
        f"{1 - level:.0%}": value_at_risk.breaches(returns, column)
        for column, level in value_at_risk.LEVELS.items()
    }
    if failed := [level for level, (_, _, p_value) in found.items() if p_value < VAR_TEST]:
        return False, f"was breached too often at {' and '.join(failed)}"
    if any(count > np.ceil(expected) for count, expected, _ in found.values()):
        return None, "was breached more often than expected, but within chance"
    return True, "has held"


def in_words(returns: pd.DataFrame, funded: bool) -> tuple[str, str]:
    """What the book earned after costs and whether its VaR held: plainly, and then in figures."""
    if value_at_risk.held(returns).empty:
        return "Did its book make money? It held no position.", risk_check(returns)
    figures = statistics(returns, funded)
    net, error = annual_net(returns)
    answer = (
        "No, it lost" if net < 0 else "Yes, it made" if net > 2 * error else "Not surely: it made"
    )
    holds, how = var_verdict(returns)
    held = {True: "Yes", None: f"It {how}", False: f"No, it {how}"}[holds]
    sharpe = f"Its Sharpe ratio was {figures['sharpe']:+z.2f} ± {figures['sharpe_error']:.2f}. "
    return (
        f"Did its book make money? {answer} {abs(net):.2%} a year after costs"
        f"{'' if funded else ', on spot alone, which is only an illustration'}. "
        f"Did its VaR hold? {held}.",
        f"the book's net return was {net:+z.2%} ± {error:.2%} a year (one standard error). "
        f"{sharpe * funded}{risk_check(returns)}",
    )
