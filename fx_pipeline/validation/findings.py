"""Runs the simulation checks, and puts their outcomes into words and pictures."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import pandas as pd

from fx_pipeline.backtesting import workers
from fx_pipeline.backtesting.plan import Plan, forecast_weeks
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.report import charts, page
from fx_pipeline.sampling import programs
from fx_pipeline.settings import Settings
from fx_pipeline.validation import checks

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Finding:
    """A check's outcome, in a sentence and in pictures."""

    title: str
    passed: bool | None
    text: str
    charts: Sequence[page.Part]

    @property
    def outcome(self) -> str:
        """Its title and its result. None is a misfit: no fault of the sampler's."""
        return f"{self.title}: { {True: 'passed', False: 'FAILED', None: 'MISFIT'}[self.passed] }"


def _recovery(seed: int, executor: Executor, cores: int) -> Finding:
    posterior, rows = checks.recovery(seed, executor, cores)
    inside = int(rows["truth"].between(rows["low"], rows["high"]).sum())
    found = posterior.diagnostics
    assert found is not None
    text = (
        f"{inside} of {len(rows)} true values lie in their 95% intervals. The fit took "
        f"{posterior.seconds:.1f} s: R-hat {found.r_hat:.3f}, bulk ESS {found.ess_bulk:.0f}, "
        f"{found.divergences} divergences. {found.shortfall}"
    )
    pictures = [charts.recovery(rows), charts.traces(posterior.parameters(), posterior.chains)]
    return Finding("Recovery", not found.shortfall and inside >= len(rows) - 3, text, pictures)


def _prior_predictive(plan: Plan) -> Finding:
    model, settings = plan.model.name, plan.model.settings
    history = plan.history.cut(forecast_weeks(plan.history, settings)[-1])
    plan.model.require_usable(history, len(history) - 1)
    observed, simulated = checks.prior_predictive(model, history, settings)
    low, high = pd.Series(simulated).quantile([0.005, 0.995])
    text = (
        f"The last year's weekly returns have a root mean square of {observed:.2%}. Of years "
        f"drawn from the prior, 99% lie between {low:.2%} and {high:.2%}."
    )
    passed: bool | None = True
    if not low <= observed <= high:
        side = "more" if observed < low else "less"
        text += f" The data lies outside that range: the prior expects {side} variance."
        passed = None if low / 2 <= observed <= 2 * high else False
    return Finding(
        f"Prior predictive: {model}", passed, text, [charts.prior_predictive(observed, simulated)]
    )


def _calibration(
    model: str, settings: Settings, count: int, executor: Executor, wrong: bool
) -> Finding:
    title, rows = f"Calibration: {model}" + (", with a wrong likelihood" if wrong else ""), []
    for ranks in checks.ranks(model, settings, count, executor, wrong):
        rows.append(ranks)
        log.info(title, extra={"progress": (len(rows), count)})
    result = checks.Calibration.of(pd.DataFrame(rows))
    text = (
        f"Over {count} simulations the ranks are {'' if result.is_uniform else 'not '}uniform, and "
        f"should {'not ' if wrong else ''}be: the least Holm-adjusted p-value is "
        f"{result.p_values.min():.2g}, for {result.p_values.idxmin()}. {result.unconverged} fits "
        "did not converge."
    )
    return Finding(title, result.is_uniform != wrong, text, [charts.ranks(result.counts)])


def validate(planner: Planner, models: Sequence[str], simulations: int) -> Iterator[Finding]:
    """Each finding, as it is made."""
    settings = planner.settings
    for name in dict.fromkeys(["simulate", "gp", *models]):
        programs.compiled(name)
    with workers.executor(settings.compute) as (executor, cores):
        yield _recovery(settings.seed, executor, cores)
        yield from (_prior_predictive(planner.plan(model)) for model in models)
        for model in models if simulations else ():
            yield _calibration(model, settings, simulations, executor, wrong=False)
            yield _calibration(model, settings, -(-simulations // 2), executor, wrong=True)


def render(findings: Sequence[Finding]) -> str:
    """The page of findings."""
    outcomes = [finding.outcome for finding in findings]
    details = [page.Section(f.title, [f.text, *f.charts]) for f in findings]
    return page.render("Validation", [page.Section("Outcome", outcomes), *details])
