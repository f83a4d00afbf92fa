"""Carries a model to a worker, so that one that cannot travel fails only its own weeks."""

import contextlib
from dataclasses import dataclass

import cloudpickle

from fx_pipeline.errors import CodeError
from fx_pipeline.models import catalogue
from fx_pipeline.models.interface import Model
from fx_pipeline.user_code import running


@dataclass(frozen=True)
class Parcel:
    """A model with its code, which a worker therefore needs no copy of.

    Code that cannot be pickled, as when it holds a connection, is imported there from its files.

    Attributes:
        code: as in `Model`.
        timeout: the seconds allowed for unpickling or importing it.
        model: pickled, or empty if that failed, with the reason in `fault`.
        settings: likewise.
    """

    name: str
    code: str
    timeout: float
    model: bytes = b""
    settings: bytes = b""
    fault: str = ""

    @classmethod
    def of(cls, model: Model, timeout: float) -> Parcel:
        """Never raises, since an executor would take that as its own failure."""
        settings = b""
        try:
            settings = cloudpickle.dumps(model.settings) if model.code else b""
            return cls(model.name, model.code, timeout, cloudpickle.dumps(model), settings)
        except Exception as error:
            return cls(model.name, model.code, timeout, settings=settings, fault=repr(error))

    def opened(self) -> Model:
        """The model, or an error that says why it cannot run here."""
        fault = self.fault
        try:
            if self.model:
                model: Model = cloudpickle.loads(self.model)
                return model
        except Exception as error:
            fault = repr(error)
        with contextlib.suppress(Exception):
            running.forget()  # What it had kept of other weeks might be from later ones.
            model = catalogue.build(self.name, cloudpickle.loads(self.settings))
            if model.code == self.code:
                return model
        raise CodeError(
            f"The model {self.name} cannot be sent to a worker ({fault}). Open any connection "
            "inside the function that uses it, and install its libraries where the workers run."
        )
