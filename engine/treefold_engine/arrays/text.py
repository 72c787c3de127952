"""Strings as a NumPy array, in which each takes the room of the longest."""

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import human_bytes, too_large
from treefold_engine.settings import MIB

MOST_TEXT_BYTES = 512 * MIB


def as_text_array(strings: Array, title: str) -> Array:
    """From an array of Python's strings or bytes. Anything else is a missing label."""
    texts = [_text_of(label) for label in strings.ravel().tolist()]
    longest = max(map(len, texts), default=0)
    if (size := 4 * longest * len(texts)) > MOST_TEXT_BYTES:
        raise too_large(
            f"The {len(texts):,} labels of {title} would take {human_bytes(size)}, since the longest has "
            f"{longest:,} characters; the limit is {human_bytes(MOST_TEXT_BYTES)}. Shorten or number them."
        )
    return np.array(texts, str).reshape(strings.shape)


def _text_of(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, str) else ""
