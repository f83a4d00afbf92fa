"""What every group of settings has in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

Currency = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1)]
MAX_HORIZON = 13


class Section(BaseModel):
    """Frozen, and closed to unknown keys. A field's docstring is its line in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
