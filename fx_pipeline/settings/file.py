"""Settings as TOML."""

import contextlib
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

import tomlkit
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from tomlkit.exceptions import TOMLKitError

from fx_pipeline.errors import SettingsError
from fx_pipeline.settings import Settings, parse, section_in
from fx_pipeline.settings.base import Section
from fx_pipeline.settings.data import NAMED_SOURCES
from fx_pipeline.settings.models import Prior
from fx_pipeline.settings.operations import Schedule
from fx_pipeline.user_code.sources import file_of


def source_at(source: str, folder: Path) -> str:
    """A named source as it is, and a path made absolute."""
    return (
        source if source in NAMED_SOURCES else str((folder / Path(source).expanduser()).resolve())
    )


def read(path: Path) -> tomlkit.TOMLDocument:
    """The file, checked, with its comments kept and its paths made absolute."""
    try:
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (TOMLKitError, UnicodeError) as error:
        raise SettingsError(f"{path} is not valid UTF-8 TOML: {error}. Correct it.") from None
    settings = parse(document.unwrap(), str(path))
    codes = [f.function for f in settings.factors.values()]
    codes += [own.model for own in settings.experiments.values() if not own.is_built_in]
    if any(file_of(str(code).partition(":")[0], [str(path.parent)]) for code in codes):
        document.setdefault("research", tomlkit.table()).setdefault("code_folder", ".")
    data, gp = document.get("data", {}), document.get("gp", {})
    if "source" in data:
        data["source"] = source_at(data["source"], path.parent)
    for table, key in [
        (gp, "covariance_file"),
        *((own, "covariance_file") for own in document.get("experiments", {}).values()),
        (document.get("research", {}), "code_folder"),
        (document.get("risk", {}), "holdings"),
        *((file, "path") for file in data.get("files", ())),
    ]:
        if key in table:
            table[key] = str((path.parent / Path(table[key]).expanduser()).resolve())
    return document


def as_toml(value: Any) -> str:
    """A setting's value on one line."""
    plain = to_jsonable_python(value)
    if isinstance(plain, dict):
        return (
            "{"
            + ", ".join(f"{tomlkit.key(k).as_string()} = {as_toml(v)}" for k, v in plain.items())
            + "}"
        )
    return json.dumps(plain, ensure_ascii=False).replace("\x7f", "\\u007f")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def sections(
    section: type[Section] = Settings, name: str = ""
) -> Iterator[tuple[str, type[Section], list[str]]]:
    """Each TOML table's name, its class, and its plain keys."""
    nested = {key: section_in(field.annotation) for key, field in section.model_fields.items()}
    yield name, section, [key for key, inner in nested.items() if inner in (None, Prior)]
    for key, inner in nested.items():
        if inner and inner is not Prior:
            is_named = get_origin(section.model_fields[key].annotation) is dict
            yield from sections(inner, f"{name}.{key}{'.NAME' * is_named}".lstrip("."))


def template() -> tomlkit.TOMLDocument:
    """Every setting at its default, commented out. The manual has files and experiments."""
    lines = ["# fx-pipeline settings. Uncomment a line to change it."]
    for name, section, keys in sections():
        if not (name.startswith("data.files") or name.endswith(".NAME")):
            lines += ["", f"[{name}]"] if name else []
            for key in keys:
                field = section.model_fields[key]
                if name + key != "datasource":
                    lines += [
                        "",
                        *(
                            f"# {line}"
                            for line in textwrap.wrap(" ".join(str(field.description).split()), 96)
                        ),
                    ]
                    lines.append(
                        f"# {key} = {'...' if field.default is None else as_toml(field.default)}"
                    )
                else:
                    lines += [f"# {field.description}", f"{key} = {as_toml(field.default)}"]
    return tomlkit.parse("\n".join(lines) + "\n")


def document_of(settings: Settings) -> tomlkit.TOMLDocument:
    """A config that gives these settings. For the defaults, that is the commented template."""
    changed = settings.recorded(defaults=False)
    return tomlkit.parse(tomlkit.dumps(changed)) if changed else template()


def salvage_schedule(path: Path) -> Schedule:
    """The valid keys of `[schedule]`, whatever is wrong with the rest of the file."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    section = re.search(r"(?ms)^\s*\[schedule\].*?(?=^\s*\[|\Z)", text)
    valid: dict[str, Any] = {}
    lines = [f"[schedule]\n{line}" for line in section[0].splitlines()] if section else []
    for part in (*lines, text):
        with contextlib.suppress(TOMLKitError, AttributeError):
            for key, value in tomlkit.parse(part).unwrap().get("schedule", {}).items():
                with contextlib.suppress(ValidationError):
                    valid[key] = getattr(Schedule.model_validate({key: value}), key)
    return Schedule.model_validate(valid)


def with_files(
    document: tomlkit.TOMLDocument, files: Sequence[tuple[Mapping[str, Any], Sequence[str]]]
) -> str:
    """The config's text, with a `[[data.files]]` entry for each mapping and its comments."""
    lines = [tomlkit.dumps(document)]
    for file, comments in files:
        lines += [
            "[[data.files]]",
            *(f"# {line}" for text in comments for line in textwrap.wrap(_printable(text), 96)),
            *(f"{k} = {as_toml(v)}" for k, v in file.items() if k != "columns"),
            "columns = [",
            *(f"    {as_toml(column)}," for column in file["columns"]),
            "]",
            "",
        ]
    return "\n".join(lines)
