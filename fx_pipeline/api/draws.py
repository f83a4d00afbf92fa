"""A posterior in the form that ArviZ takes."""

from typing import TYPE_CHECKING

from fx_pipeline.models.interface import Posterior

if TYPE_CHECKING:
    import xarray


def for_arviz(posterior: Posterior) -> xarray.DataTree:
    """A tree with one group, `posterior`, whose arrays are by chain and draw."""
    import xarray

    def axes(name: str, count: int) -> tuple[str, ...]:
        own = (
            ["factor", "other_factor"]
            if posterior.factors
            else [f"{name}_dim_{i}" for i in range(count)]
        )
        return ("chain", "draw", *own[:count])

    variables = {
        name: (axes(name, values.ndim - 1), values.reshape(posterior.chains, -1, *values.shape[1:]))
        for name, values in posterior.draws.items()
    }
    draws = xarray.Dataset(variables)
    labels = {
        axis: list(posterior.factors) if axis in ("factor", "other_factor") else range(n)
        for axis, n in draws.sizes.items()
    }
    return xarray.DataTree.from_dict({"posterior": draws.assign_coords(labels)})
