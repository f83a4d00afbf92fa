"""What each factor, model and baseline is."""

from collections.abc import Iterable

import pandas as pd

from fx_pipeline.settings import Settings
from fx_pipeline.settings.file import as_toml
from fx_pipeline.user_code.arguments import REDACTED

_FACTORS = {
    "constant": "The same for every currency, so its beta is a move in the dollar.",
    "carry": "The currency's two-year interest rate less the dollar's, or its short rate's.",
    "d_carry": (
        "The eight-week change in that rate against its own recent changes, less the dollar's."
    ),
    "spot_z": "The eight-week change in the spot rate, against its own recent changes.",
    "eqy_z": "The same for the country's shares, less the United States'.",
    "yc_z": "The slope of the yield curve against its own recent past, less the dollar's.",
    "momentum": "The last year's return, over its volatility.",
    "reversal": "The fall in the spot rate over five years, over its volatility.",
    "carry_to_vol": "Carry, over the last year's volatility.",
    "(known carry)": "The interest that a position earns if the spot rate stays still.",
    "(own drift)": "A currency's own steady rise or fall, where it has a clear one.",
    "(model's own)": "The mean that your model gave.",
}
_MODELS = {
    "robust": "Risk from daily prices, with fat tails and jumps. Its betas move slowly.",
    "gp": "Normal returns, and betas that move weekly. It is from Charles Naylor's 2017 study.",
    "random_walk": "Zero means, and normal returns with a weighted average of past covariances.",
    "daily_ewma": "Zero means, and fat tails with such an average of daily returns.",
    "spot_random_walk": "As daily_ewma, with the known carry as its mean.",
    "carry": "As random_walk, with one fixed beta on carry.",
    "constant_betas": "As random_walk, with a fixed beta on each factor.",
    "kalman": "As constant_betas, with betas that drift.",
}


def _factor(name: str, settings: Settings) -> str:
    if name in settings.factors:
        return f"Your own, from {settings.factors[name].function}."
    return _FACTORS.get(name, "Your own, from the data.")


def _model(name: str, settings: Settings) -> str:
    if (own := settings.experiments.get(name)) is None:
        return _MODELS.get(name, "That model, with its means set to zero.")
    chosen = {"factors": own.factors, "currencies": own.currencies}
    parts = [f"{k} {', '.join(v) or 'none'}" for k, v in chosen.items() if v is not None]
    parts += [
        f"{key} = {as_toml(value) if own.is_built_in else REDACTED}"
        for key, value in own.options.items()
        if "file" not in key
    ]
    return f"An experiment: {'; '.join([str(own.model), *parts])}."


def glossary(factors: Iterable[str], models: Iterable[str], settings: Settings) -> pd.DataFrame:
    """A table of the factors and models that the report names, with a line on each."""
    rows = [(name, "factor", _factor(name, settings)) for name in factors]
    rows += [(name, "model", _model(name, settings)) for name in models]
    return pd.DataFrame(rows, columns=["name", "kind", "meaning"])
