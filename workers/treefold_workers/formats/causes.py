"""A library's exception as a few words for a message."""

import struct

from treefold_engine.errors import brief

_OF_PYTHON = (TypeError, AttributeError, IndexError, ArithmeticError, AssertionError, RecursionError)
"""Their text speaks of a parser's code, not of the file."""


def cause_of(error: BaseException) -> str:
    if isinstance(error, KeyError) and error.args:
        key = error.args[0]
        is_sentence = isinstance(key, str) and " " in key  # As h5py words them.
        return key[:200] if is_sentence else f"the entry {brief(key)} is missing or unknown"
    if isinstance(error, MemoryError):
        return "it claims more memory than there is"
    if isinstance(error, struct.error):
        return "it ends too early"
    if isinstance(error, _OF_PYTHON) or not str(error):
        return "an entry has the wrong type or size"
    return str(error)[:200].rstrip(".")
