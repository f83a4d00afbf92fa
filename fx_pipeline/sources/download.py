"""Fetches one document, with timeouts and bounded retries."""

import email.utils
import time
from importlib.metadata import version

import httpx

from fx_pipeline.errors import DownloadError
from fx_pipeline.settings.data import Data

MAX_WAIT_SECONDS = 120
_AGENT = f"fx-pipeline/{version('fx-pipeline')}"
"""The Bank of England refuses an HTTP library's own user agent."""
_NO_OWN_AGENT = ("fred",)
"""FRED is reported to hang on any other."""


class NotFoundError(DownloadError):
    """A provider answered with HTTP 404."""


def _retry_after(error: BaseException | None) -> float:
    """The seconds that the server asked us to wait."""
    asked = (
        error.response.headers.get("Retry-After", "")
        if isinstance(error, httpx.HTTPStatusError)
        else ""
    )
    date = email.utils.parsedate_tz(asked)
    return (
        float(asked)
        if asked.isdecimal()
        else email.utils.mktime_tz(date) - time.time()
        if date
        else 0
    )


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        return (status == 429 or status >= 500) and _retry_after(error) <= MAX_WAIT_SECONDS
    return isinstance(error, httpx.TransportError)


def _get(client: httpx.Client, url: httpx.URL, retries: int) -> bytes:
    """Each wait is twice the last, up to 30 s, or else as long as the server asks."""
    for attempt in range(retries):
        try:
            return client.get(url).raise_for_status().content
        except httpx.HTTPError as error:
            if not _may_pass(error):
                raise
            time.sleep(max(min(2**attempt / 2, 30), _retry_after(error)))
    return client.get(url).raise_for_status().content


def fetch(provider: str, address: str, settings: Data, accept: str = "*/*") -> bytes | None:
    """The body at the address, or at the same path on the provider's mirror.

    It is None if the provider answers that it has no rows for the query.
    """
    headers = {"Accept": accept} | ({} if provider in _NO_OWN_AGENT else {"User-Agent": _AGENT})
    url = httpx.URL(address)
    if provider in settings.mirrors:
        url = httpx.URL(settings.mirrors[provider].rstrip("/") + url.raw_path.decode())
    try:
        with httpx.Client(
            headers=headers, timeout=settings.timeout_seconds, follow_redirects=True
        ) as client:
            return _get(client, url, settings.retries)
    except httpx.HTTPError as error:
        cause, error_type = repr(error), DownloadError
        if isinstance(error, httpx.HTTPStatusError):
            cause = f"HTTP {error.response.status_code}"
            if error.response.status_code == httpx.codes.NOT_FOUND:
                if b"NoRecordsFound" in error.response.content:
                    return None
                error_type = NotFoundError
        raise error_type(
            f"The download from {provider} ({url.host}{url.path}) failed: {cause}. Check the "
            "network and try again later."
        ) from None
