"""Feeding kernels directly."""

from treefold_engine.logical.elements import Formula, term
from treefold_workers.compute.kernels.feed import RawTerm, elements


def feed_of(view, decoding, skipna=False):
    return elements(Formula((term(0, decoding.dtype),), None, None, skipna), [RawTerm(view, decoding)])
