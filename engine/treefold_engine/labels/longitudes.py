"""Longitudes, which lie on a circle and are numbered in two conventions."""

import re

import numpy as np

from treefold_engine.dtypes import F64, Array
from treefold_engine.labels.labelled import LabelledArray

TURN = 360
_EAST = re.compile(r"degrees?[_ ]?e(ast)?")


def is_longitude(coordinate: LabelledArray) -> bool:
    units = str(coordinate.attrs.get("units", "degrees")).strip().lower()
    names = {str(coordinate.attrs.get("standard_name")), str(coordinate.name).lower()}
    is_named_so = units in ("degrees", "degree", "deg") and bool(
        names & {"lon", "longitude", "grid_longitude"}
    )
    return coordinate.source.info.dtype.kind in "iuf" and (is_named_so or bool(_EAST.fullmatch(units)))


def rounding(labels: Array) -> float:
    """How far apart one meridian's numbers may be in the two conventions."""
    return max(1e-9, float(np.spacing(labels.dtype.type(TURN))) / 2) if labels.dtype.kind == "f" else 1e-9


def eastward(labels: Array, west: float, east: float) -> Array:
    """The positions met on the way east. A meridian that closes the grid, as 360 after 0, counts once."""
    slack = rounding(labels)
    degrees = labels.astype(F64)
    width = east - west if east >= west else (east - west) % TURN
    with np.errstate(invalid="ignore"):
        travelled = (degrees - west + slack) % TURN
    is_met = travelled <= width + 2 * slack
    is_met &= ~(abs(degrees - np.fmin.reduce(degrees) - TURN) <= slack)
    positions = np.flatnonzero(is_met)
    return positions[np.argsort(travelled[positions], kind="stable")]


def leaves_the_grid(labels: Array, path: Array) -> bool:
    """Whether a way east through these positions jumps from one edge of a regional grid to the other."""
    meridians = np.unique(labels.astype(F64) % TURN)
    if len(meridians) < 2:
        return False
    *_, widest_cell, outside = np.sort(np.diff(meridians, append=meridians[0] + TURN))
    jumps = np.diff(labels[path].astype(F64)) % TURN
    return bool(outside > 1.5 * widest_cell and (jumps > 1.25 * widest_cell).any())
