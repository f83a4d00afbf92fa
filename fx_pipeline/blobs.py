"""Arrays to bytes and back, without loss and without pickle."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from fx_pipeline.arrays import Floats


def pack(arrays: Mapping[str, Any]) -> bytes:
    """The arrays as a compressed .npz file. An entry of None is left out."""
    stream = io.BytesIO()
    np.savez_compressed(stream, **{name: v for name, v in arrays.items() if v is not None})
    return stream.getvalue()


def unpack(content: bytes) -> dict[str, Floats]:
    """The arrays, in the order in which they were packed."""
    return dict(np.load(io.BytesIO(content)))
