"""Writes docs/reference.md from the settings and the schema: `python -m tests.reference`."""

import typing
from pathlib import Path

from fx_pipeline.settings import file as config_file
from fx_pipeline.settings.models import FAMILIES
from fx_pipeline.store.schema import TABLES

PATH = Path(__file__).parents[1] / "docs/reference.md"


def setting(key, field):
    default = (
        "required"
        if field.is_required()
        else ""
        if field.default is None
        else f"`{config_file.as_toml(field.default)}`"
    )
    words = " ".join(field.description.split())
    for kind in (field.annotation, *typing.get_args(field.annotation)):
        if typing.get_origin(kind) is typing.Literal:
            words += f" One of {', '.join(f'`{value}`' for value in typing.get_args(kind))}."
    return f"| `{key}` | {default} | {words} |"


def text():
    lines = [
        "# Settings and tables",
        "\nThis page is generated from the code.",
        "\n## Settings",
        f"\nA prior's `family` is one of {', '.join(f'`{name}`' for name in FAMILIES)}, and its",
        "`args` are in Stan's order. The normal and the Cauchy are truncated at zero.",
    ]
    for name, section, keys in config_file.sections():
        title = (
            f"`[[{name}]]`"
            if name.startswith("data.files")
            else f"`[{name}]`"
            if name
            else "Top level"
        )
        lines += [
            f"\n### {title}\n",
            section.__doc__,
            "\n| Setting | Default | Meaning |\n|---|---|---|",
        ]
        lines += [setting(key, section.model_fields[key]) for key in keys]
    lines += [
        "\n## Tables\n",
        "All are in `fx.duckdb`. `week` is the as-of Friday, and a row uses only what was known at",
        "its close. The exceptions hold outcomes, known a week later: `led_endos`, the scores and",
        "the returns of portfolios. `model` is a model or a baseline. Currencies are against USD.",
    ]
    for table in TABLES.values():
        plain = [c.name for c in table.columns if c.name in ("model", "week", "currency", "factor")]
        lines += [
            f"\n### `{table.name}`\n",
            table.description
            + (f" By {', '.join(f'`{name}`' for name in plain)}." if plain else ""),
        ]
        lines += ["\n| Column | Type | Meaning |\n|---|---|---|"]
        lines += [
            f"| `{c.name}` | {c.type} | {c.description} |"
            for c in table.columns
            if c.name not in plain
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(text(), encoding="utf-8")
