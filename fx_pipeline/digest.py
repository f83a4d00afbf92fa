"""Short digests, for telling whether something has changed."""

import hashlib
from pathlib import Path


def digest(*parts: object) -> str:
    """A digest of 16 characters. Bytes count as they are, and anything else by its repr."""
    state = hashlib.blake2b(digest_size=8)
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        state.update(len(content).to_bytes(8) + content)
    return state.hexdigest()


def file_digest(path: Path) -> str | None:
    """A digest of a file's content, or None if it is absent or over 1 GB."""
    if not path.is_file() or path.stat().st_size > 2**30:
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
