"""Weekly joint forecasts of currency returns. The Python interface is in `fx_pipeline.api`."""

from typing import TYPE_CHECKING, Any

from fx_pipeline.errors import PipelineError

if TYPE_CHECKING:
    from fx_pipeline.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "Distribution",
    "PipelineError",
    "Results",
    "Risk",
    "Settings",
    "StanModel",
    "backtest",
    "dataset",
    "fit",
    "forecast",
    "open_home",
    "plot",
]


def __getattr__(name: str) -> Any:
    """Load the interface on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fx_pipeline import api

    return getattr(api, name)
