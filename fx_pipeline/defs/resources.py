"""The one resource: the home that a run works in."""

import contextlib
from collections.abc import Iterator

import dagster as dg
from pydantic import Field, PrivateAttr

from fx_pipeline.defs import runs
from fx_pipeline.errors import OUT_OF_MEMORY, PipelineError
from fx_pipeline.home.folder import Home
from fx_pipeline.models import catalogue


class HomeResource(dg.ConfigurableResource):
    """A home's settings and database. Only one run works in a home at a time; others wait."""

    path: str = Field(description="The home's folder.")
    _home: Home = PrivateAttr()

    @contextlib.contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[HomeResource]:
        """Hold the home's lock until the run ends, however it ends."""
        self._home = Home.at(self.path)
        if context.instance and context.run and context.instance.has_run(context.run.run_id):
            context.instance.add_run_tags(context.run.run_id, {runs.HOME: str(self._home.path)})
        with self._home.turn(tell=context.log.warning if context.log else print):
            if context.run and context.run.job_name == runs.PRODUCTION_JOB:
                catalogue.reset_user_code()
            yield self

    @contextlib.contextmanager
    def open(self, *, for_long: bool = False) -> Iterator[Home]:
        """The home. Inside the block, a fault that the user can mend becomes a plain failure.

        Reads share one connection, unless the block is `for_long`, as one that samples is.
        """
        try:
            with contextlib.nullcontext() if for_long else self._home.db.reusing():
                yield self._home
        except PipelineError as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        except MemoryError:
            raise dg.Failure(OUT_OF_MEMORY, allow_retries=False) from None
