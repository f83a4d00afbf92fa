"""Whether a model beats its rivals, in plain words and then by proper tests."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import special

from fx_pipeline.arrays import Floats
from fx_pipeline.models.baselines import BASELINES, RANDOM_WALK
from fx_pipeline.models.catalogue import zero_mean
from fx_pipeline.models.rivals import DAILY_EWMA, SPOT_WALK
from fx_pipeline.words import chance, counted

MIN_WEEKS = 26
LEVEL = 0.05
NEWEY_WEST_MIN_WEEKS = 200
"""On shorter series, a Newey-West test rejects too often."""
SPELL_SHARE = 0.1
"""A spell is this share of the scored weeks, in a row."""
STATISTICS = "Statistics: "
"""Begins each line that follows the plain words."""


def _estimate_long_run_variance(residuals: Floats) -> tuple[float, int]:
    """Return the long-run variance of demeaned `residuals`, and its degrees of freedom.

    Short series use the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018).
    """
    count = len(residuals)
    if count < NEWEY_WEST_MIN_WEEKS:
        dof = min(max(int(0.4 * count ** (2 / 3)), 2), count - 1)
        cosines = np.cos(np.pi * np.outer(np.arange(1, dof + 1), np.arange(count) + 0.5) / count)
        return float(2 / count * np.mean((cosines @ residuals) ** 2)), dof
    lags = int(4 * (count / 100) ** (2 / 9))
    # The squares of moving sums give the products at each lag with Bartlett's weights.
    sums = np.convolve(residuals, np.ones(lags + 1))
    return float(sums @ sums / ((lags + 1) * (count - 1))), count - 1


@dataclass(frozen=True)
class MeanTest:
    """A weekly series' mean, with a HAC 95% interval and a one-sided p-value for > 0."""

    mean: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, values: pd.Series) -> MeanTest:
        """On differences of scores this is the Diebold-Mariano test."""
        mean, count = float(values.mean()), len(values)
        variance, dof = _estimate_long_run_variance(values.to_numpy() - mean)
        error = float(np.sqrt(variance / count))
        reach = special.stdtrit(dof, 1 - LEVEL / 2) * error
        p_value = float(special.stdtr(dof, -mean / error)) if error > 0 else 1.0
        return cls(mean, mean - reach, mean + reach, p_value)

    def __str__(self) -> str:
        return f"{self.mean:+z.3f} a week (95% interval {self.low:+z.3f} to {self.high:+z.3f})"


def comparisons(scores: pd.DataFrame, model: str) -> pd.DataFrame:
    """The model's gain in log score over each baseline, on the weeks that both have."""
    wide, rows = scores.pivot(index="week", columns="model", values="log_score"), []
    for baseline in (*BASELINES, DAILY_EWMA, SPOT_WALK, zero_mean(model)):
        if {model, baseline} <= {*wide}:
            gain = (wide[model] - wide[baseline]).dropna()
            if len(gain) >= MIN_WEEKS:
                test, best = asdict(MeanTest.of(gain)).values(), gain.idxmax()
                rows.append((model, baseline, len(gain), *test, best, gain.drop(best).mean()))
    columns = "model baseline weeks gain low high p_value best_week gain_without_best_week"
    return pd.DataFrame(rows, columns=columns.split())


@dataclass(frozen=True)
class Verdict:
    """The two questions, answered. Both are None when too few weeks have been scored."""

    model: str
    weeks: int
    risk_is_better: bool | None
    means_have_skill: bool | None
    clark_west_p: float | None
    text: str


def with_book(text: str, plain: str, statistics: str) -> str:
    """A verdict's text, with a line on the book after its plain words, and its figures last."""
    words, mark, figures = text.partition(f"\n{STATISTICS}")
    return f"{words}\n{plain}{mark}{figures}\n{STATISTICS}{statistics}" if mark else text


def plain_and_statistics(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """A verdict's lines in plain words, and its statistics under one heading."""
    figures = [line.removeprefix(STATISTICS) for line in lines if line.startswith(STATISTICS)]
    return (
        [line for line in lines if not line.startswith(STATISTICS)],
        [STATISTICS.strip(), *(line[0].upper() + line[1:] for line in figures)] if figures else [],
    )


def _best_spell(gains: pd.Series) -> pd.Index:
    length = round(SPELL_SHARE * len(gains))
    start = int(np.convolve(gains, np.ones(length), "valid").argmax())
    return gains.index[start : start + length]


def _rests_on(adjusted: pd.Series, without: pd.DataFrame) -> str | None:
    """What a gain rests on, unless it stands without its best currency and then its best spell.

    Args:
        adjusted: each week's Clark-West gain.
        without: weeks x currencies, the same had that currency been left out.
    """
    rest, currency = adjusted, ""
    if len(without.columns) > 1:
        currency = str(without.apply(lambda own: own.fillna(adjusted)).mean().idxmin())
        rest = without[currency].fillna(adjusted)
    spell = _best_spell(rest)
    dates = f"the spell from {spell[0]:%Y-%m-%d} to {spell[-1]:%Y-%m-%d}"
    for name, left in (
        (currency, rest),
        (dates, adjusted.drop(spell)),
        (f"{currency} and {dates}", rest.drop(spell)),
    ):
        if MeanTest.of(left).p_value >= LEVEL:
            return name
    return None


def _about_means(
    gain: MeanTest, p_value: float, rests_on: str | None, funded: bool
) -> tuple[bool, str]:
    if gain.high < 0:
        return False, "No, they did harm: zero means scored better"
    if p_value >= LEVEL:
        return False, "No skill shown" + (", and zero means scored better" if gain.mean < 0 else "")
    if rests_on:
        return False, f"No skill shown: the gain rests on {rests_on}"
    if gain.mean <= 0:
        return False, "No: they hold a signal, but its noise did more harm"
    if not funded:
        return False, (
            "Only to spot returns, where a high-rate currency's steady fall looks like skill and "
            "its carry takes the profit away"
        )
    return True, "Yes, and not through one currency or one spell alone"


def judge(
    scores: pd.DataFrame,
    by_currency: pd.DataFrame,
    model: str,
    configurations: int = 1,
    *,
    funded: bool = True,
    doubts: Sequence[str] = (),
) -> Verdict:
    """On all the weeks in these rows of `scores` and `currency_scores`.

    Args:
        doubts: about the model's factors. They come first, and its means are then not judged.
    """
    needed = [model, zero_mean(model), DAILY_EWMA, RANDOM_WALK]
    wide = scores.pivot(index="week", columns="model", values="log_score")
    own, flat, rival, walk = (column for _, column in wide.reindex(columns=needed).dropna().items())
    if len(own) < MIN_WEEKS:
        text = (
            f"No verdict on {model} yet: {counted(len(own), 'week')} scored, of the {MIN_WEEKS} "
            "needed. `fx-pipeline backtest` scores the rest."
        )
        return Verdict(model, len(own), None, None, None, "\n".join([*doubts, text]))

    # One huge gain widens the interval more than it lifts it. Leaving it out can only understate.
    best = (flat - rival).idxmax()
    risk, usual = MeanTest.of(flat - rival), MeanTest.of((flat - rival).drop(best))
    better = max(risk.low, usual.low) > 0
    is_worse = min(risk.high, MeanTest.of((flat - rival).drop((flat - rival).idxmin())).high) < 0
    adjusted = scores[scores["model"] == model].set_index("week")["clark_west"][own.index]
    without = by_currency[by_currency["model"] == model].pivot(
        index="week", columns="currency", values="clark_west_without"
    )
    means, p_value = MeanTest.of(own - flat), MeanTest.of(adjusted).p_value
    skill, answer = _about_means(
        means, p_value, _rests_on(adjusted, without.loc[own.index]), funded
    )
    if doubts:
        skill, answer = False, "Not judged while they may be leaking the future"
    total, carry = own - walk, (own - wide.get(SPOT_WALK, np.nan)).dropna()
    lines = [
        *doubts,
        f"{model}, over {len(own)} weeks from {own.index[0]:%Y-%m-%d} to {own.index[-1]:%Y-%m-%d}:",
        "Is its risk forecast better than a daily EWMA with fat tails? "
        f"{'Yes' if better else 'No, it is worse' if is_worse else 'Not shown'}.",
        f"Do its means add anything? {answer}.",
        f"{STATISTICS}with zero means, its log score gains {risk} on that EWMA, and without its "
        f"best week, {best:%Y-%m-%d}, {usual}.",
        f"{STATISTICS}the means gain {means} over zero means, and the Clark-West p-value is "
        f"{chance(p_value)}.",
        f"{STATISTICS}in all it gains {MeanTest.of(total)} on the Gaussian random walk, and "
        f"{total.drop(total.idxmax()).mean():+z.3f} without its best week."
        + (f" On the spot random walk it gains {MeanTest.of(carry)}." if len(carry) > 1 else ""),
        f"{STATISTICS}configurations tried here: {configurations}."
        + (
            " Each makes a lucky result likelier, which `compare` allows for."
            if configurations > 1
            else ""
        ),
    ]
    return Verdict(model, len(own), bool(better), skill, p_value, "\n".join(lines))
