"""Each model's verdict, and the tables that sum up the scores."""

from dataclasses import asdict

import pandas as pd

from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.evaluation import summary, verdict
from fx_pipeline.research import common_scores, suspects
from fx_pipeline.settings.research import BUILT_IN_MODELS


def _judged(
    archive: Archive, model: str, scores: pd.DataFrame, span: common_scores.Span | None
) -> verdict.Verdict:
    by_currency = common_scores.within(archive.rows("currency_scores", model=model), span)
    # The built-in models, as they first ran, count together as the one that a home starts with.
    names, doubts = [*archive.trials().values()], suspects.questions(archive, model)
    tried = len(names) - max(len({*names} & {*BUILT_IN_MODELS}) - 1, 0)
    return verdict.judge(scores, by_currency, model, tried, funded=archive.funded, doubts=doubts)


def judge(archive: Archive, model: str, span: common_scores.Span | None = None) -> verdict.Verdict:
    """The verdict on all of a model's scored weeks, or on those in a span."""
    return _judged(archive, model, common_scores.beside(archive, model, span), span)


def tables(archive: Archive) -> dict[str, pd.DataFrame]:
    """`score_summary`, `band_coverage`, `comparisons` and `verdicts`."""
    made, compared, judged = {*archive.rows("fits")["model"]}, [], []
    for model in (name for name in archive.settings.all_models if name in made):
        scores = common_scores.beside(archive, model)
        compared += verdict.comparisons(scores, model).to_dict("records")
        judged.append(asdict(_judged(archive, model, scores, None)))
    return {
        "score_summary": summary.summarise(archive.rows("scores"), archive.rows("currency_scores")),
        "band_coverage": summary.coverage(archive.rows("pair_scores")),
        "comparisons": pd.DataFrame(compared),
        "verdicts": pd.DataFrame(judged),
    }
