"""Models side by side, with p-values that allow for everything that has been tried."""

import datetime as dt
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.errors import SettingsError, unknown
from fx_pipeline.evaluation import multiple_tests
from fx_pipeline.evaluation.verdict import LEVEL, MIN_WEEKS, MeanTest
from fx_pipeline.models import catalogue
from fx_pipeline.portfolio import performance
from fx_pipeline.research import common_scores, suspects
from fx_pipeline.words import counted

LEAST_WEEKS = 8


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` shows.

    Attributes:
        table: `model, weeks, log_score, gain, low, high, p_value, p_adjusted, in_confidence_set`,
            and the annual `sharpe` and `net` return of its book after costs.
        increments: `factor, model, without, gain, low, high, p_value`, for each two models that
            differ by that factor alone.
        doubts: what must be read before the figures.
        notes: the answer in plain words, and what qualifies it.
    """

    table: pd.DataFrame
    increments: pd.DataFrame
    doubts: Sequence[str]
    notes: Sequence[str]


def _tested(gains: pd.Series) -> dict[str, float]:
    found = asdict(MeanTest.of(gains))
    return {"gain": found.pop("mean"), **found}


def tests(scores: pd.DataFrame, others: int = 0, seed: int = 0) -> pd.DataFrame:
    """Each column of weekly log scores against the first.

    Args:
        others: how many more were tried. Each adds the plain p-value again, which is safe however
            they were correlated with these.
    """
    gains = scores.sub(scores.iloc[:, 0], axis=0)
    rows = pd.DataFrame(
        {"model": name, "weeks": len(scores), "log_score": scores[name].mean(), **_tested(own)}
        for name, own in zip(scores, (own for _, own in gains.items()), strict=True)
    )
    bootstrap = multiple_tests.Bootstrap(len(scores), seed)
    stepwise = np.r_[1, multiple_tests.stepwise_p_values(gains.to_numpy()[:, 1:], bootstrap)]
    adjusted = np.maximum(stepwise, rows["p_value"]) + others * rows["p_value"]
    return rows.assign(
        p_adjusted=np.minimum(adjusted, 1),
        in_confidence_set=multiple_tests.confidence_set(scores.to_numpy(), bootstrap, LEVEL),
    )


def _increments(archive: Archive, scores: pd.DataFrame) -> pd.DataFrame:
    models = {
        name: (own.model_copy(update={"factors": None}), {*archive.planner.factors_of(name)})
        for name in filter(catalogue.is_model, map(str, scores))
        for own in [archive.settings.experiment(name)]
    }
    rows = [
        {"factor": min(more - fewer), "model": a, "without": b, **_tested(scores[a] - scores[b])}
        for (a, (one, more)), (b, (other, fewer)) in itertools.permutations(models.items(), 2)
        if one == other and more > fewer and len(more - fewer) == 1
    ]
    return pd.DataFrame(rows, columns="factor model without gain low high p_value".split())  # noqa: SIM905


def _book(archive: Archive, name: str, weeks: pd.Index) -> dict[str, float]:
    rows = archive.book(name)
    rows = rows[rows["week"].isin(weeks)]
    figures = performance.statistics(rows, archive.funded) if len(rows) > 1 else {}
    return {key: figures.get(key, np.nan) for key in ("sharpe", "net")}


def _in_words(archive: Archive, table: pd.DataFrame, weeks: pd.Index, others: int) -> list[str]:
    names, better = table["model"], table["model"][table["p_adjusted"] < LEVEL]
    tried = len(table) - 1 + others
    notes = [
        (
            f"Better than {names[0]}: {', '.join(better)}"
            if len(better)
            else f"None is shown to beat {names[0]}"
        )
        + f", over the {len(weeks)} weeks from {weeks[0]:%Y-%m-%d} to {weeks[-1]:%Y-%m-%d}.",
        f"The adjusted p-values allow for {counted(tried, 'rival')}"
        + (f", of which {others} tried here but not in this table." if others else "."),
    ]
    if len(kept := table["model"][table["in_confidence_set"] & (table["high"] < 0)]):
        notes.append(
            f"The confidence set keeps {', '.join(kept)}, though the interval is below zero. The "
            "set allows for fat tails and for the number of models, and the interval does not."
        )
    if baskets := [own for name in names if (own := common_scores.basket(archive, name))]:
        common = ", ".join(sorted(frozenset.intersection(*baskets)))
        notes.append(
            f"The scores are of {common} alone. Each book holds its model's own currencies."
        )
    if len(weeks) < MIN_WEEKS:
        notes.append(f"With under {MIN_WEEKS} weeks, the p-values are rough.")
    if not archive.funded:
        notes.append(
            "Returns are spot only, so the P&L is an illustration and has no Sharpe ratio."
        )
    if "mode" in {*archive.rows("fits", model=[*names])["method"]}:
        notes.append("Posterior mode: a quick look that ignores the parameters' uncertainty.")
    return notes + archive.holdouts.notes()


def _require_comparable(archive: Archive, names: Sequence[str]) -> None:
    """Refuse fewer than two names, or one without an up-to-date forecast."""
    if len({*names}) < 2:
        raise SettingsError("Name two or more models to compare. The first is the benchmark.")
    for name in names:
        if catalogue.source_of(name) not in (known := archive.settings.known_names):
            raise SettingsError(unknown("model", name, known))
        archive.weeks(name)


def compare(
    archive: Archive,
    names: Sequence[str],
    span: common_scores.Span | None = None,
    opening: dt.datetime | None = None,
) -> Comparison:
    """Gains over the first name, on the weeks and the currencies that all of them have.

    Args:
        opening: the time, if the hold-out is to be opened. It is not if the comparison fails.
    """
    if opening:
        with archive.opening_holdout(opening):
            return compare(archive, names, span)
    _require_comparable(archive, names := list(dict.fromkeys(names)))
    rows = common_scores.on_common_currencies(archive, names, span)
    wide = rows.pivot(index="week", columns="model", values="log_score").reindex(columns=names)
    if len(scores := wide.dropna()) < LEAST_WEEKS:
        each = ", ".join(f"{name} {count}" for name, count in wide.count().items())
        raise SettingsError(
            f"These models have {len(scores)} scored weeks in common ({each}), and {LEAST_WEEKS} "
            f"are needed. Backtest them over one range."
            + "".join(f" {note}" for note in archive.holdouts.notes())
        )
    sources = list(dict.fromkeys(map(catalogue.source_of, names)))
    models = filter(catalogue.is_model, sources)
    others = len(archive.trials().keys() - {archive.planner.trial(name) for name in models})
    table = tests(scores, others, archive.settings.seed)
    books = pd.DataFrame([_book(archive, name, scores.index) for name in names])
    return Comparison(
        table=table.join(books),
        increments=_increments(archive, scores),
        doubts=[doubt for name in sources for doubt in suspects.questions(archive, name)],
        notes=_in_words(archive, table, scores.index, others),
    )
