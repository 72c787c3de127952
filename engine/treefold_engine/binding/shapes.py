"""`groupby` with `shapes`: which cells each op takes, and how it weighs them."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import cache

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.grids import Located, area_of
from treefold_engine.errors import brief, invalid
from treefold_engine.job.model import Reducing, by_field
from treefold_engine.job.specs import GroupSpec
from treefold_engine.logical import elementwise
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.sparse import Pairing, share, target_key
from treefold_engine.logical.step_input import Grouped
from treefold_engine.metadata.model import Coordinate
from treefold_engine.ops.registry import op_of
from treefold_engine.space.features import Features, Shapes
from treefold_engine.space.polygons import overlay
from treefold_engine.space.sphere import require_geo

_BY_AREA = ("mean", "var", "std", "skew", "kurtosis")


@dataclass(frozen=True)
class ShapesKey:
    field: str
    spec: GroupSpec
    features: Features


def group_by_shapes(
    key: ShapesKey, spec: Reducing, elements: Elements, place: Located, arrays: Arrays
) -> tuple[Grouped, Coordinate, dict[str, Pairing]]:
    """The groups, their labels, and a pairing for each op, by its field."""
    require_geo("Grouping by shapes", "shapely")
    if spec.scan is not None:
        raise invalid("A scan gives each element one value, and a cell may lie in several shapes.", key.field)
    shapes = Shapes(key.features, arrays.warnings)
    laid, part = overlay(shapes, place.grid), share()
    pairs_of = cache(laid.pairs)

    @cache
    def pairing(by_area: bool, in_part: bool) -> Pairing:
        """Weights that the step gives stand in the place of the cells' areas."""
        cover = key.spec.cover or "fraction"
        cover = "center" if cover == "fraction" and not in_part else cover
        weights: Node | None = elements.weights or (area_of(place, arrays) if by_area else None)
        if cover == "fraction":
            weights = elementwise.call(operator.mul, part, weights) if weights else part
        return Pairing(pairs_of(cover), place.dims, weights)

    pairings = {}
    are_dates = elements.operands[0].dtype.kind in "mM"
    for field, own in by_field("op", spec.ops).items():
        op = op_of(own, field)
        if own.ordered or (op and (op.ordered or op.broadcasts)):
            raise invalid(
                f"The op {brief(own.name)} cannot go by 'shapes', whose cells have no order.", field
            )
        by_area = bool(op and op.name in _BY_AREA and not are_dates)
        pairings[field] = pairing(
            by_area, by_area or bool(op and op.name == "sum") or elements.weights is not None
        )
    grouped = Grouped(key.spec.as_ or "shape", target_key(len(shapes.labels)), place.dims)
    return grouped, Coordinate(array_source(shapes.labels)), pairings
