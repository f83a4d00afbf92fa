"""The data that a home already has, which a new file may join."""

import contextlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError
from fx_pipeline.settings.data import DOWNLOADED, STUDY_CURRENCIES, Data, File
from fx_pipeline.sources import folders, load, providers, reference


def list_priced_currencies(
    parts: Iterable[pd.DataFrame], series: Collection[str] = ("spot", obs.RETURN)
) -> set[str]:
    """Return the currencies, other than USD, that have any of `series` in `parts`."""
    columns = (rows["currency"][rows["series"].isin(series)] for rows in parts)
    return {code for column in columns for code in column.unique()} - {"USD"}


@dataclass(frozen=True, eq=False)
class ExistingData:
    """The source and the mapped files of `settings`, read without the network.

    A file that cannot be read counts as empty, so that `init` can still replace it.

    Attributes:
        new_path: the file or the directory that is being added. It is left out.
    """

    settings: Data
    new_path: Path

    def _is_new(self, path: str) -> bool:
        return Path(path).is_relative_to(self.new_path)

    @cached_property
    def _mapped_files(self) -> list[tuple[File, pd.DataFrame]]:
        tables = []
        for file in self.settings.files:
            with contextlib.suppress(DataError):
                confirmed = file.model_copy(update={"draft": False})
                tables.append(
                    (file, load.read_mapped_file(confirmed, self.settings, lambda _: None))
                )
        return tables

    @property
    def mapped_parts(self) -> list[pd.DataFrame]:
        """Each mapped file's observations, as quoted. Drafts are left out."""
        files = self._mapped_files
        return [rows for file, rows in files if not (file.draft or self._is_new(file.path))]

    @cached_property
    def source_parts(self) -> list[pd.DataFrame]:
        """The source's observations, in dollars. For a download, the packaged spot prices."""
        source = self.settings.source
        if source in DOWNLOADED:
            currencies = {*(self.settings.currencies or STUDY_CURRENCIES)}
            currencies -= list_priced_currencies(rows for _, rows in self._mapped_files)
            published = reference.ecb().rates.iloc[-1].dropna().index  # Not RUB, for example.
            return [providers.packaged_ecb(tuple(sorted(currencies & {*published})))]
        if Path(source).is_absolute() and not self._is_new(source):
            with contextlib.suppress(DataError):
                return folders.read_path(Path(source), self.settings, lambda _: None)
        return []

    @cached_property
    def source_currencies(self) -> set[str]:
        """The currencies that the source prices."""
        if self.settings.source == "case-study":
            return {*STUDY_CURRENCIES}
        return list_priced_currencies(self.source_parts)

    @cached_property
    def currencies(self) -> set[str]:
        """The currencies that the source or a mapped file prices."""
        return self.source_currencies | list_priced_currencies(self.mapped_parts)

    @property
    def has_returns(self) -> bool:
        """Whether the returns are given, and not computed from spot."""
        parts = [*self.source_parts, *self.mapped_parts]
        is_study = self.settings.source == "case-study"
        return is_study or bool(list_priced_currencies(parts, [obs.RETURN]))
