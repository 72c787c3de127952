"""Weights that CDO or ESMF has worked out, and whether they are for these grids."""

from collections.abc import Callable

import numpy as np

from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.logical.pairs import Listed, PairList
from treefold_engine.space import sphere
from treefold_engine.space.grids import Grid, Lattice, radii_of, size_of, vectors_of
from treefold_engine.space.sphere import UNKNOWN

_LAYOUTS = (("dst_address", "src_address", "remap_matrix"), ("row", "col", "S"))
_CENTRES = {
    "source": (("src_grid_center_lon", "src_grid_center_lat"), ("xc_a", "yc_a")),
    "target": (("dst_grid_center_lon", "dst_grid_center_lat"), ("xc_b", "yc_b")),
}
_SAMPLE = 2**12
_SAME_PLACE = 1e-5
"""On the unit sphere: 60 m, which allows for float32."""


def pairs_in(read: Callable[[str], Array | None], source: Grid, target: Grid) -> Listed:
    """`read` gives a variable of a SCRIP or ESMF file, with any angles in degrees."""
    arrays = next((found for names in _LAYOUTS if (found := _all_of(read, names))), None)
    if arrays is None:
        raise invalid(
            "these are no weights: SCRIP files have 'remap_matrix', and ESMF's 'S', 'row' and 'col'"
        )
    targets, cells, shares = arrays
    if shares.size != cells.size or targets.size != cells.size:
        raise invalid(
            "these weights are bicubic or of second order, and need gradients. Use first-order ones"
        )
    pairs = PairList(targets.astype(I64) - 1, cells.astype(I64) - 1, shares.astype(F64).ravel())
    pairs = pairs.at(np.isfinite(pairs.shares))  # xESMF marks a target that has no value with NaN.
    are_placed = [
        _check_grid(read, side, grid, numbers)
        for side, grid, numbers in (("source", source, pairs.cells), ("target", target, pairs.targets))
    ]
    if not all(are_placed) and UNKNOWN not in (source.crs, target.crs):
        _check_neighbours(pairs, source, target)
    covered = _all_of(read, ("dst_grid_frac",)) or _all_of(read, ("frac_b",))
    if covered and covered[0].size == size_of(target):  # Some files have divided by the part that is covered.
        totals = np.bincount(pairs.targets, pairs.shares, covered[0].size)
        scales = np.where((covered[0] > 0) & (totals > 0), covered[0] / totals, 1)
        pairs = pairs._replace(shares=pairs.shares * scales[pairs.targets])
    return Listed.of(target.shape, source.shape, pairs)


def _all_of(read: Callable[[str], Array | None], names: tuple[str, ...]) -> list[Array] | None:
    found = [values for values in map(read, names) if values is not None]
    return found if len(found) == len(names) else None


def _for_other_grids(detail: str) -> TreefoldError:
    return invalid(f"these weights are for other grids: {detail}. Make them again, or leave them out")


def _check_grid(read: Callable[[str], Array | None], side: str, grid: Grid, numbers: Array) -> bool:
    """Whether the file says where the cells lie."""
    size = size_of(grid)
    centres = next((found for names in _CENTRES[side] if (found := _all_of(read, names))), None)
    theirs = centres[0].size if centres else max(size, int(numbers.max(initial=0)) + 1)
    if theirs != size or ((numbers < 0) | (numbers >= size)).any():
        raise _for_other_grids(f"their {side} has {theirs:,} cells, and this one {size:,}")
    if not centres or grid.crs == UNKNOWN:
        return False
    cells = np.unique(np.linspace(0, size - 1, _SAMPLE).astype(I64))
    lon, lat = (each.ravel()[cells].astype(F64) for each in centres)
    slack = np.fmax(_SAME_PLACE, _radii(grid, cells) / 20)
    if (is_off := sphere.chords(sphere.unit_vectors(lon, lat), vectors_of(grid, cells)) > slack).any():
        at = int(is_off.argmax())
        x, y = sphere.places_of(vectors_of(grid, cells[at : at + 1])[0])
        raise _for_other_grids(
            f"a cell of their {side} lies at latitude {lat[at]:g}, longitude {lon[at]:g}, "
            f"and here at {y:g}, {x:g}"
        )
    return True


def _radii(grid: Grid, cells: Array) -> Array:
    has_cells = isinstance(grid, Lattice) or grid.has_cells
    return radii_of(grid, cells) if has_cells else np.zeros(len(cells))


def _check_neighbours(pairs: PairList, source: Grid, target: Grid) -> None:
    """xESMF stores the weights alone. On their own grids, nearly every cell is linked to a target near it."""
    used = np.unique(pairs.cells)
    targets, cells, _ = pairs.at(np.isin(pairs.cells, used[:: 1 + len(used) // _SAMPLE]))
    reach = 2.1 * _radii(source, cells) + 1.1 * _radii(target, targets)
    is_near = ~(sphere.chords(vectors_of(source, cells), vectors_of(target, targets)) > reach) | (reach == 0)
    if len(np.unique(cells[is_near])) < 0.95 * len(np.unique(cells)):
        raise _for_other_grids("they link cells that lie far apart")
