"""Messages to the webhook. Each stays in the home's outbox until it has been delivered."""

import contextlib
import json
import logging
import time
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any

from filelock import FileLock

from fx_pipeline.errors import SettingsError
from fx_pipeline.home.folder import Home, write_whole

_DISCORD_MAX_LENGTH = 2000
_RETRYABLE_CLIENT_ERRORS = (408, 429)
log = logging.getLogger(__name__)


class _Delivery(Enum):
    DELIVERED = auto()
    REJECTED = auto()
    """A retry of this message cannot succeed."""
    FAILED = auto()
    """A retry may succeed, and so may other messages now."""
    UNAVAILABLE = auto()
    """No message can be delivered now."""


def _may_have_webhook(home: Home) -> bool:
    try:
        return home.settings.schedule.webhook is not None
    except SettingsError:  # The fault may be hiding a webhook.
        return home.config.exists()


def _post_message(home: Home, message: str) -> _Delivery:
    """Post a JSON object. Slack and Teams read its `text`, and Discord its `content`."""
    import httpx

    if home.schedule.webhook is None:
        return _Delivery.UNAVAILABLE
    try:
        body = json.loads(message)
        body |= {"content": body["text"][:_DISCORD_MAX_LENGTH], "allowed_mentions": {"parse": []}}
        response = httpx.post(home.schedule.webhook, json=body, timeout=20)
    except (httpx.HTTPError, httpx.InvalidURL) as error:  # Its message would show the address.
        log.warning("The webhook was not reached (%s). It will be retried.", type(error).__name__)
        return _Delivery.UNAVAILABLE
    except ValueError, KeyError, TypeError:
        log.warning("A message in the outbox is damaged. It is kept in outbox/rejected.")
        return _Delivery.REJECTED
    status = response.status_code
    if response.is_success:
        return _Delivery.DELIVERED
    if response.is_client_error and status not in _RETRYABLE_CLIENT_ERRORS:
        log.warning("The webhook rejected a message (HTTP %d). It is in outbox/rejected.", status)
        return _Delivery.REJECTED
    log.warning("The webhook answered HTTP %d. The message will be retried.", status)
    return _Delivery.UNAVAILABLE if status == 429 else _Delivery.FAILED


def list_rejected(home: Home) -> list[Path]:
    """Return the files of the messages that the webhook has rejected."""
    return sorted(home.path.glob("outbox/rejected/*.json"))


def deliver(home: Home) -> int:
    """Post the outbox's messages, oldest first, and return how many remain to be retried."""
    outbox = home.path / "outbox"
    if not any(outbox.glob("*.json")):
        return 0
    with FileLock(outbox / "lock"):
        for file in sorted(outbox.glob("*.json")):
            delivery = _post_message(home, file.read_text(encoding="utf-8", errors="replace"))
            if delivery is _Delivery.DELIVERED:
                file.unlink()
            elif delivery is _Delivery.REJECTED:
                (outbox / "rejected").mkdir(exist_ok=True)
                file.move_into(outbox / "rejected")
            elif delivery is _Delivery.UNAVAILABLE:
                break
    return len([*outbox.glob("*.json")])


def send(home: Home, body: Mapping[str, Any]) -> None:
    """Post a message, if the home has a webhook, and keep it until that succeeds."""
    if _may_have_webhook(home):
        try:
            (home.path / "outbox").mkdir(exist_ok=True)
            write_whole(home.path / "outbox" / f"{time.time_ns()}.json", json.dumps(body))
            deliver(home)
        except OSError:  # A full disk may be the very fault.
            _post_message(home, json.dumps(body))


def send_failure(home: Home, job: str, run_id: str | None, cause: str) -> None:
    """Tell the webhook that a run failed."""
    send(home, {"text": f"fx-pipeline: {job} failed. {cause}", "job": job, "run_id": run_id})


@contextlib.contextmanager
def on_failure(home: Home, job: str) -> Iterator[None]:
    """Tell the webhook if the block fails, and otherwise deliver what is waiting."""
    try:
        yield
    except Exception as error:
        send_failure(Home(home.path), job, getattr(error, "run_id", None), str(error))
        raise
    deliver(Home(home.path))
