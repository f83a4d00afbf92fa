"""Adds drafted mappings to a home's config, and says what they hold."""

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from fx_pipeline import observations as obs
from fx_pipeline.drafting import draft, standard, trial
from fx_pipeline.drafting.draft import Draft
from fx_pipeline.drafting.existing import ExistingData, list_priced_currencies
from fx_pipeline.errors import DataError
from fx_pipeline.home import joining
from fx_pipeline.home.folder import Home
from fx_pipeline.settings import file as config_file
from fx_pipeline.settings import parse
from fx_pipeline.settings.data import DOWNLOADED, File
from fx_pipeline.sources import folders, load
from fx_pipeline.sources.mapping import UNKNOWN
from fx_pipeline.sources.tracks import QuoteError


def _make_room(data: Any, drafts: Sequence[Draft]) -> list[str]:
    """Drop earlier mappings of these files, and of these currencies' prices. Gives their paths."""
    priced, changed = {code for new in drafts for code in new.priced}, []
    paths = {new.layout.table.name for new in drafts}
    for old in list(data.get("files", ())):
        kept = [column for column in old["columns"] if draft.priced_by(column) not in priced]
        if old["path"] in paths or len(kept) < len(old["columns"]):
            changed.append(old["path"])
            if old["path"] in paths or not any(map(draft.priced_by, kept)):
                data["files"].remove(old)
            else:
                for column in [column for column in old["columns"] if column not in kept]:
                    old["columns"].remove(column)
    if "files" in data and not data["files"]:
        del data["files"]
    return changed


def _account(found: Draft) -> Iterator[str]:
    entry = found.layout.entry
    yield entry["path"] + (f", sheet {entry['sheet']}" if "sheet" in entry else "")
    yield from (f"  {candidate.name}: {reading.words}" for candidate, reading in found.used.items())
    yield from (f"  Skipped {', '.join(names)}: {why}" for why, names in found.skipped.items())
    if not found.readings:
        yield "  Skipped: it has no column of dates with a column of numbers"
    remarks = (text for text in dict.fromkeys(found.remarks) if text not in found.questions)
    yield from (f"  Note: {text.removeprefix(entry['path'] + ': ')}" for text in remarks)
    yield from (f"  Question: {question}" for question in found.questions)


def _join_standard_layout(
    home: Home,
    config: Path | None,
    existing: ExistingData,
    parts: list[pd.DataFrame],
    now: dt.datetime,
) -> list[str]:
    """Map the standard layout at `existing.new_path`, which holds `parts`, beside the source."""
    document, path = home.proposed(config, None), existing.new_path
    data, settings = document["data"], parse(document.unwrap())
    entries, remarks = standard.build_entries(path, settings.data), list[str]()
    files = [File.model_validate(entry) for entry in entries]
    rows = [load.read_mapped_file(file, settings.data, remarks.append) for file in files]
    if list_priced_currencies([*existing.source_parts, *existing.mapped_parts, *rows]):
        trial.check_beside(existing, files, rows, settings, now, remarks.append)
    for old_entry in list(data.get("files", ())):
        if old_entry["path"] in [file.path for file in files]:
            data["files"].remove(old_entry)
    if "files" in data and not data["files"]:
        del data["files"]
    priced = list_priced_currencies(parts)
    funded = list_priced_currencies(parts, ["short_rate", obs.POINTS])
    remarks += joining.add_currencies(data, priced)
    remarks += joining.describe_missing_funding(home, existing, priced - funded)
    home.adopt(config_file.with_files(document, [(entry, ()) for entry in entries]))
    return [*remarks, f"{path} is read beside {data['source']}, as {home.config} says."]


def _add_standard_layout(
    home: Home, config: Path | None, path: Path, now: dt.datetime
) -> list[str] | None:
    """Do as `add_data`, or raise `NotStandardError` if `path` needs a drafted mapping."""
    settings = parse(home.proposed(config, None).unwrap())
    parts = standard.read_standard_layout(path, settings.data)
    existing, priced = ExistingData(settings.data, path), list_priced_currencies(parts)
    has_returns = bool(list_priced_currencies(parts, [obs.RETURN]))
    may_join = path.suffix.lower() not in folders.STUDY_SUFFIXES
    if overlap := priced & existing.currencies:
        # A directory, or a file with all of the home's currencies, is a data set of its own.
        may_join &= path.is_file() and overlap != existing.currencies and bool(home.db.facts())
    is_joining = not priced or (
        may_join and joining.should_join(home, existing, priced, has_returns)
    )
    if is_joining and overlap:
        raise standard.NotStandardError  # Only a draft can leave some of its currencies out.
    try:
        if is_joining:
            return _join_standard_layout(home, config, existing, parts, now)
        standard.check_standard_layout(parts, path, settings, now)
    except QuoteError:
        if path.is_file():
            raise standard.NotStandardError from None
        raise
    return None


def add_data(home: Home, config: Path | None, path: Path, now: dt.datetime) -> list[str] | None:
    """Map the data at `path` into the config of `home`, and return an account for the user.

    Returns None, and changes nothing, if it is in a standard layout and is to be the source.
    """
    try:
        return _add_standard_layout(home, config, path, now)
    except standard.NotStandardError:
        pass
    except DataError as error:
        if config or home.config.exists() or not path.exists():
            raise
        raise DataError(
            f"{error}\nNo config was written. To give a setting, pass a TOML file as --config."
        ) from None
    return add_mappings(home, config, path, now)


def add_mappings(home: Home, config: Path | None, path: Path, now: dt.datetime) -> list[str]:
    """Draft the files at a path into the home's config. Gives an account for the user."""
    document = home.proposed(config, None)
    data, existing = document["data"], ExistingData(parse(document.unwrap()).data, path)
    every = draft.drafts(path)
    quoted = {code for table in every for code in table.quoted_currencies}
    has_returns = any(table.list_currencies(obs.RETURN) for table in every)
    is_joining = bool(quoted) and joining.should_join(home, existing, quoted, has_returns)
    if is_joining:
        # A price against USD replaces an earlier mapping. A cross goes through that mapping.
        replacing = {code for table in every for code in table.dollar_priced}
        priced_elsewhere = existing.source_currencies | (existing.currencies - replacing)
        if quoted & priced_elsewhere:
            every = draft.drafts(path, priced_elsewhere)
    account = [line for found in every for line in _account(found)]
    if not (drafts := [found for found in every if found.used]):
        raise DataError("\n".join([*account, "Nothing here can be mapped."]))
    drafts[0].layout.questions += [
        f"No table was found in {found.layout.table.name}. Is it meant to be left out?"
        for found in every
        if not (
            found.readings
            or "sheet" in found.layout.entry
            or found.layout.table.name.endswith(".txt")
        )
    ]
    priced = {code for table in drafts for code in table.priced}
    if is_replacing := bool(priced) and not is_joining:
        data["source"] = "files"
    replaced = _make_room(data, drafts)
    settings = parse(document.unwrap())
    home.require_same_data(settings)
    if is_replacing or replaced:
        existing = ExistingData(settings.data, path)
    trial.try_out(drafts, existing, settings, now)
    if not (drafts := [table for table in drafts if table.used]):
        account = [line for table in every for line in _account(table)]
        raise DataError("\n".join([*account, "Nothing here can be mapped."]))
    priced, changes = {code for table in drafts for code in table.priced}, list[str]()
    warnings = list[str]()
    if is_joining:
        funded = {
            c
            for table in drafts
            for c in table.list_currencies("short_rate", obs.POINTS, "forward")
        }
        changes += joining.add_currencies(data, priced)
        warnings += joining.describe_missing_funding(home, existing, priced - funded)
    elif is_replacing and not any(table.questions for table in drafts):
        changes += joining.remove_currencies(data, priced | existing.currencies)
    text = config_file.with_files(document, [(found.entry, found.questions) for found in drafts])
    parse(tomlkit.parse(text).unwrap())
    home.adopt(text)
    lines = [line for found in every for line in _account(found)]
    lines += [f"These replace the same series from {path}." for path in replaced]
    lines += [*changes, *warnings]
    is_limited = "currencies" in data or data["source"] in DOWNLOADED
    if is_limited and any(UNKNOWN in table.list_currencies("spot") for table in drafts):
        lines.append('List each currency that you put in place of "?" in data.currencies too.')
    source = "the data set" if data["source"] == "files" else f"read beside {data['source']}"
    if any(found.questions for found in drafts):
        last = "Answer the questions there, then remove `draft = true`."
    elif warnings:
        last = "The mapping needs no editing."
    else:
        last = "Nothing needs editing: `fx-pipeline forecast` can follow."
    return [*lines, f"The mapped files are {source}, as {home.config} says. {last}"]
