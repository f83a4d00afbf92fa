"""Decides whether a new file joins a home's data or replaces it, and adjusts `[data]` to that."""

from collections.abc import Collection, Iterator
from typing import Any

from fx_pipeline.currencies import AREAS
from fx_pipeline.drafting.existing import ExistingData, list_priced_currencies
from fx_pipeline.errors import DataError
from fx_pipeline.home.folder import Home
from fx_pipeline.settings.data import DOWNLOADED, STUDY_CURRENCIES
from fx_pipeline.sources import reference


def should_join(
    home: Home, existing: ExistingData, currencies: set[str], has_returns: bool
) -> bool:
    """Return whether prices of `currencies` join the `existing` data of `home`.

    Args:
        has_returns: whether they are returns, which cannot be mixed with spot prices.
    """
    if not (home.config.exists() or home.db.facts()):
        return existing.settings.source == "public" and not currencies & {*reference.ecb().rates}
    is_files = existing.settings.source == "files"
    current = existing.currencies if is_files else existing.source_currencies
    if not current or not currencies - current:
        return False
    if has_returns == existing.has_returns:
        return True
    if not currencies & current:
        kinds = ("spot prices", "weekly returns")
        raise DataError(
            f"{existing.new_path} has {kinds[has_returns]} of {', '.join(sorted(currencies))}, and "
            f"this home's data has {kinds[existing.has_returns]}. Give a file of their "
            f"{kinds[existing.has_returns]}, or use this one in a new home with --home."
        )
    return False


def add_currencies(data: Any, currencies: Collection[str]) -> Iterator[str]:
    """Add `currencies` to the config's `data` table if it limits them, and describe that."""
    listed = data.get("currencies") or (STUDY_CURRENCIES if data["source"] in DOWNLOADED else ())
    if listed and (added := sorted({*currencies} - {code.upper() for code in listed})):
        data["currencies"] = sorted([*map(str, listed), *added])
        yield f"Added to data.currencies: {', '.join(added)}."


def remove_currencies(data: Any, available: Collection[str]) -> Iterator[str]:
    """Limit `currencies` in the config's `data` table to those `available`, and describe that."""
    listed = [str(code) for code in data.get("currencies", ())]
    if removed := [code for code in listed if code.upper() not in available]:
        data["currencies"] = [code for code in listed if code not in removed]
        if not data["currencies"]:
            del data["currencies"]
        yield f"Removed from data.currencies, for lack of prices: {', '.join(removed)}."


def describe_missing_funding(
    home: Home, existing: ExistingData, currencies: set[str]
) -> Iterator[str]:
    """Warn about new `currencies` that will sit out because the home's returns are funded."""
    data, parts = existing.settings, [*existing.source_parts, *existing.mapped_parts]
    names = {name for rows in parts for name in rows["series"].unique()}
    funding = [name for name in names if name.startswith(("short_rate", "forward"))]
    is_funded = home.db.facts().get("funded", data.source == "public" or bool(funding))
    if data.source == "public":
        currencies = currencies - ({*AREAS} - {"SGD"})  # The BIS has their rates.
    unfunded = currencies - list_priced_currencies(parts, funding)
    if unfunded and is_funded and data.funded is not False and not existing.has_returns:
        yield (
            f"This home's returns include carry, so {', '.join(sorted(unfunded))} will have no "
            "forecast without short rates or forward points. Add a file of those with "
            "`fx-pipeline init --data FILE`, or set funded = false under [data]."
        )
