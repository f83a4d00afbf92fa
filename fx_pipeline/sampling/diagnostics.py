"""Whether a set of chains has converged."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats

CHAINS = 4
MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.001
MAX_TREE_DEPTH = 10
MAX_DEEPEST_SHARE = 0.05
"""The share of transitions that may be cut off at the maximum tree depth."""
MIN_E_BFMI = 0.3
CORRELATION = "correlation"
SAMPLER_COLUMNS = ("divergent__", "treedepth__", "energy__")


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and ESS over the parameters, correlations aside.

    Attributes:
        diverged: the sampler itself is in trouble, so that more draws would not help.
        shortfall: why the chains have not converged, correlations included; or empty.
        e_bfmi: the least chain's estimated Bayesian fraction of missing information.
        max_depth_share: the share of transitions that reached the maximum tree depth.
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    diverged: bool
    shortfall: str
    e_bfmi: float = np.nan
    max_depth_share: float = np.nan


def scalars(draws: Mapping[str, Floats]) -> dict[tuple[str, tuple[int, ...]], Floats]:
    """Each free scalar by name and index, from arrays whose first axis is the draws."""
    return {
        (name, index): values[(slice(None), *index)]
        for name, values in draws.items()
        for index in np.ndindex(values.shape[1:])
        if name != CORRELATION or index[0] < index[1]
    }


def diagnose(draws: Mapping[str, Floats], sampler: Mapping[str, Floats]) -> Diagnostics:
    """Rank-normalised R-hat, bulk and tail ESS, and the sampler's own warnings.

    Args:
        draws: each parameter's draws, chain after chain.
        sampler: each of the `SAMPLER_COLUMNS`, as (chains, iterations).
    """
    from arviz_stats.base import array_stats

    columns = scalars(draws)
    # Some entries are fixed by their type, as those above a Cholesky factor's diagonal are.
    columns = {key: v for key, v in columns.items() if np.ptp(v) > 1e-12} or columns
    names = np.array([name for name, _ in columns])
    values = np.array(list(columns.values())).reshape(len(columns), CHAINS, -1)
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(array_stats.rhat(values), nan=np.inf)
        bulk = np.nan_to_num(array_stats.ess(values, method="bulk"))
        tail = np.nan_to_num(array_stats.ess(values, method="tail", prob=(0.05, 0.95)))
        energy = sampler["energy__"]
        e_bfmi = np.nan_to_num((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min()
    divergences = int(sampler["divergent__"].sum())
    deepest = (sampler["treedepth__"] >= MAX_TREE_DEPTH).mean()
    troubles = {
        f"{divergences} of {energy.size} transitions diverged": (
            divergences > MAX_DIVERGENT_SHARE * energy.size
        ),
        f"{deepest:.0%} of transitions reached the maximum tree depth": deepest > MAX_DEEPEST_SHARE,
        f"E-BFMI is {e_bfmi:.2f}": e_bfmi < MIN_E_BFMI,
    }
    faults = {
        f"R-hat of {names[r_hat.argmax()]} is {r_hat.max():.3f}": r_hat.max() >= MAX_R_HAT,
        f"bulk ESS of {names[bulk.argmin()]} is {bulk.min():.0f}": bulk.min() < MIN_ESS,
        f"tail ESS of {names[tail.argmin()]} is {tail.min():.0f}": tail.min() < MIN_ESS,
        **troubles,
    }
    main = names != CORRELATION
    return Diagnostics(
        r_hat=float(r_hat[main].max()),
        ess_bulk=float(bulk[main].min()),
        ess_tail=float(tail[main].min()),
        divergences=divergences,
        diverged=any(troubles.values()),
        shortfall="; ".join(fault for fault, found in faults.items() if found),
        e_bfmi=float(e_bfmi),
        max_depth_share=float(deepest),
    )
