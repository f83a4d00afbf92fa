"""The arguments of users' models, whose values may be secrets."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

REDACTED = "(hidden)"
_MIN_SECRET_LENGTH = 4


def _get_variable_name(value: Any) -> str | None:
    """Return NAME if `value` is `{env = "NAME"}`."""
    return str(value["env"]) if isinstance(value, Mapping) and value.keys() == {"env"} else None


def _iterate_leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list) and not _get_variable_name(value):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_leaves(item)
    else:
        yield value


def resolve_variables(value: Any) -> Any:
    """Return `value` with each `{env = "NAME"}` replaced by that variable, where it is set."""
    if name := _get_variable_name(value):
        return os.environ.get(name, value)
    if type(value) is dict:
        return {key: resolve_variables(item) for key, item in value.items()}
    return [*map(resolve_variables, value)] if type(value) is list else value


def find_unresolved_variables(arguments: Mapping[str, Any]) -> list[str]:
    """Return the NAME of each `{env = "NAME"}` that `resolve_variables` left in `arguments`."""
    return [*filter(None, map(_get_variable_name, _iterate_leaves([*arguments.values()])))]


def redact_text(text: str, arguments: Mapping[str, Any]) -> str:
    """Return `text`, such as a traceback, without the string values of `arguments`."""
    secrets = {
        spelling
        for value in _iterate_leaves([*arguments.values()])
        if isinstance(value, str) and len(value) >= _MIN_SECRET_LENGTH
        for spelling in (value, repr(value)[1:-1], quote(value), quote_plus(value))
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", REDACTED, text)
    return text
