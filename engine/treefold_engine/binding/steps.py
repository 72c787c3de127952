"""One step, from its values to its outputs and their labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from treefold_engine import units
from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding import meaning, times
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.cells import bounds_by_axis, reduced_names
from treefold_engine.binding.grids import locate
from treefold_engine.binding.grouping import find_groups
from treefold_engine.binding.shapes import ShapesKey, group_by_shapes
from treefold_engine.binding.values import Coord, Value, positions_along, value_of
from treefold_engine.chunking import box_of
from treefold_engine.dimensions import has_names
from treefold_engine.errors import brief, invalid
from treefold_engine.expr.nodes import walk
from treefold_engine.job.model import Reducing, by_field
from treefold_engine.job.rewriting import Step
from treefold_engine.job.specs import OpSpec
from treefold_engine.labels.cf_attributes import is_used_up
from treefold_engine.labels.cut_short import RangeCheck
from treefold_engine.labels.dates import from_times
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.elementwise import gaps_as_nan
from treefold_engine.logical.lowering import lower
from treefold_engine.logical.nodes import Node, Read, table
from treefold_engine.logical.products import Product
from treefold_engine.logical.reductions import Result
from treefold_engine.logical.sparse import Pairing
from treefold_engine.logical.step_input import StepInput, check_step
from treefold_engine.metadata.attributes import attributes_of
from treefold_engine.metadata.coordinates import coordinates_of
from treefold_engine.metadata.model import Metadata, descriptive
from treefold_engine.ops.registry import OPS, Op, op_of
from treefold_engine.outputs import Kept

_RESERVED_ATTRS = ("coordinates", "grid_mapping", "bounds", "climatology", "dtype")


@dataclass(frozen=True)
class Material:
    """What a step works on, selected and lined up."""

    step: Step
    sizes: Mapping[str, int]
    coords: Mapping[str, Coord]
    operands: Sequence[Value]
    weights: Value | None
    mask: Value | None
    keys: Mapping[str, Value]
    """By their fields."""
    shapes: ShapesKey | None = None


@dataclass(frozen=True)
class Made:
    """An output of a step."""

    product: Product
    labels: Metadata
    source_coords: Mapping[str, Coord]

    @cached_property
    def value(self) -> Value:
        product, node = self.product, self.product.node
        kept = {origin.axis for origin in product.origins if isinstance(origin, Kept)}
        coords: dict[str, Coord] = {}
        for each in coordinates_of(node.dims, product.origins, self.labels):
            if each.name in coords:
                continue
            dims = tuple(node.dims[axis] for axis in each.axes)
            own = self.labels.coordinates.get(each.name)
            if own and kept.issuperset(own.axes) and set(dims) == set(self.source_coords[each.name].dims):
                coords[each.name] = self.source_coords[each.name]
            else:
                labels = each.read(box_of(tuple(node.shape[axis] for axis in each.axes)))
                bounds = partial(self.labels.bounds.get, each.axes[0] if dims == (each.name,) else -1)
                made = Coord(each.name, dims, array_source(labels), each.attrs, bounds=bounds)
                coords[each.name] = replace(made, check_range=self._range_check(each.name))
        coords = {
            name: each for name, each in coords.items() if name not in node.dims or each.dims == (name,)
        }
        attrs = descriptive(attributes_of(product.op, product.unit_power, node.dtype, self.labels))
        return Value(node, coords, attrs, product.name)

    def _range_check(self, name: str) -> RangeCheck | None:
        """Monthly and yearly means lack what the job's selection left out of the days."""
        if name in self.source_coords or name != "year":
            return self.source_coords[name].check_range if name in self.source_coords else None
        dates = (each for each in self.source_coords.values() if each.labelled.holds_dates)
        return next((replace(each.check_range, in_years=True) for each in dates if each.check_range), None)


def as_it_stands(name: str, value: Value, attrs: Mapping[str, Any] | None) -> Made:
    """An expression's value as an output."""
    _refuse_text([value])
    origins = tuple(map(Kept, range(len(value.node.dims))))
    bounds = bounds_by_axis(origins, list(_indexes(value.node.dims, value.coords).values()))
    labels = replace(_labels(value.node.dims, value.coords, value, attrs), bounds=bounds)
    return Made(Product(name, value.node, "", origins, 1, "of"), labels, value.coords)


def reduce(spec: Reducing, material: Material, arrays: Arrays) -> list[Made]:
    _refuse_text([*material.operands, material.weights, material.mask])
    for each in filter(None, (*material.operands, material.weights, material.mask, *material.keys.values())):
        each.refuse_strays(arrays)
    for field, value in (("weights", material.weights), ("where", material.mask)):
        if clock := times.clock_of(value):
            raise invalid(f"{field!r} takes numbers, not {clock}.", field)
    if any(op and op.broadcasts for op in map(op_of, spec.ops, by_field("op", spec.ops))):
        meaning.check_alike(material.operands)
    found = [find_groups(spec.keys[field], key, field, arrays) for field, key in material.keys.items()]
    dims = tuple(material.sizes)
    shape = tuple(material.sizes.values())
    operands = [value.node for value in material.operands]
    weights, mask = _node_of(material.weights, arrays), _node_of(material.mask, arrays)
    skipna = _skips_by_default(material) if spec.skipna is None else spec.skipna
    if not skipna:
        operands, weights = list(map(gaps_as_nan, operands)), weights and gaps_as_nan(weights)
    elements = Elements(dims, shape, tuple(operands), weights, mask, skipna)
    check_step(spec, elements)
    pairings: dict[str, Pairing] = {}
    if shapes := material.shapes:
        place = locate(material.coords, "The array to group by shapes")
        grouped, names, pairings = group_by_shapes(shapes, spec, elements, place, arrays)
        found.insert(list(spec.keys).index(shapes.field), (grouped, names))
    groups = tuple(grouped for grouped, _ in found)
    given = StepInput(material.step.name, elements, groups, is_named_by_ops=material.step.is_named_by_ops)
    given = replace(given, pairings=pairings)
    along = _Along(material, [dims[axis] for axis in given.axes(spec)], arrays)
    products = lower(spec, replace(given, second_operands=along.second_operands(spec)))
    labels = _labels(dims, material.coords, material.operands[0], spec.attrs)
    labels = replace(labels, groups=tuple(coordinate for _, coordinate in found))
    indexes = _indexes(dims, material.coords)
    windows = given.windows(spec)
    made = []
    for product in products:
        if not product.node.size:
            empty = str(product.node.dims[product.node.shape.index(0)])
            arrays.warnings.append(f"The result has no elements, since it has length 0 along {brief(empty)}.")
        own = replace(
            labels,
            given=along.attributes(product, spec) | _weighted_units(product, material) | dict(labels.given),
            bounds=bounds_by_axis(product.origins, list(indexes.values()), labels.groups, windows),
            reduced=reduced_names(product, indexes) if spec.scan is None else None,
        )
        made.append(Made(product, own, material.coords))
    if not all(shape) and all(product.node.size for product in products):
        empty = str(dims[shape.index(0)])
        arrays.warnings.append(f"Nothing was reduced, since {brief(empty)} has length 0.")
    return made


def _skips_by_default(material: Material) -> bool:
    """With named dimensions or declared gaps, NaN means no value. In a bare array it spreads."""
    values = filter(None, (*material.operands, material.weights, material.mask, *material.keys.values()))
    if has_names(tuple(material.sizes)):
        return True
    return any(
        (isinstance(node, Read) and (has_names(node.dims) or node.info.skipna or node.info.declares_missing))
        or (isinstance(node, Result) and node.reduction.may_leave_gaps)
        for node in walk([value.node for value in values], lambda node: node.inputs)
    )


def _indexes(dims: Sequence[str], coords: Mapping[str, Coord]) -> dict[str, Coord | None]:
    """Each dimension's own labels."""
    return {dim: coords[dim] if dim in coords and coords[dim].dims == (dim,) else None for dim in dims}


def _weighted_units(product: Product, material: Material) -> dict[str, str | None]:
    """Weights cancel in a mean, and not in a total."""
    theirs = descriptive(material.weights.attrs).get("units", "1") if material.weights else "1"
    if theirs == "1" or product.op not in OPS or OPS[product.op].cell_method != "sum":
        return {}
    return {"units": units.product((descriptive(material.operands[0].attrs).get("units"), 1), (theirs, 1))}


def _refuse_text(values: Sequence[Value | None]) -> None:
    if any(value and value.node.dtype.kind == "U" for value in values):
        raise invalid("This gives text, and results hold numbers or dates. Compare it, or group by it.", "of")


def _node_of(value: Value | None, arrays: Arrays) -> Node | None:
    """What follows from labels alone is worked out once, here."""
    if value is None:
        return None
    return arrays.settled(value.node) if value.is_labels else value.node


def _labels(
    dims: tuple[str, ...], coords: Mapping[str, Coord], first: Value, attrs: Mapping[str, Any] | None
) -> Metadata:
    for name in attrs or ():
        if name in _RESERVED_ATTRS or name.startswith(("_", "treefold_")) or is_used_up(name):
            raise invalid(
                f"The attribute {brief(name)} would change how the result is read. Leave it out.", "attrs"
            )
    projection = next(({"grid_mapping": name} for name, each in coords.items() if each.is_projection), {})
    placed = {name: each.placed(dims) for name, each in coords.items()}
    stored_name = first.name if first.origin and first.origin.name == first.name else None
    return Metadata(placed, (), stored_name, descriptive(first.attrs), projection | dict(attrs or {}))


class _Along:
    """The reduced dimension's labels, for the ops that take them."""

    def __init__(self, material: Material, dims: Sequence[str], arrays: Arrays) -> None:
        self._material, self._dims, self._arrays = material, dims, arrays
        self._attrs: dict[str, Mapping[str, Any]] = {}
        """The labels' attributes, by what the ops do with them and in which unit."""

    def second_operands(self, spec: Reducing) -> dict[str, Node]:
        found: dict[str, Node | None] = {}
        long = [dim for dim in self._dims if self._material.sizes[dim] > 1]
        for field, own in by_field("op", spec.ops).items():
            op = op_of(own, field)
            if op and op.labels:
                found[field] = self._labels(op, own, field)
            elif op and op.follows_time and len(long) == 1:
                found[field] = self._time_steps(long[0])
        return {field: node for field, node in found.items() if node}

    def _labels(self, op: Op, spec: OpSpec, field: str) -> Node:
        is_given = len(self._material.operands) > 1
        if not is_given and len(self._dims) != 1:
            raise invalid(
                f"The op {op.name!r} goes along one dimension, not {len(self._dims)}. Name one in 'axis'.",
                "axis",
            )
        dim = None if is_given else self._dims[0]
        coord = self._material.coords.get(dim or "")
        value = positions_along(dim, self._material.sizes[dim]) if dim else self._material.operands[-1]
        if coord and coord.dims == (dim,):
            value = value_of(coord, {}, self._arrays)
        subject = f"the labels of {brief(str(dim))}" if dim else "the values of its second operand"
        if value.node.dtype.kind in "Uc":
            remedy = " Ask for the position instead." if op.labels == "given" else ""
            raise invalid(f"The op {op.name!r} needs numbers or dates, and {subject} are not.{remedy}", field)
        node, attrs = value.node, dict(value.attrs)
        is_time = times.clock_of(value) or (spec.per and times.has_time_units(value))
        if op.labels == "measured" and (is_time or (spec.per and value.name == "year")):
            unit = times.unit_of(spec.per or "day", f"{field}.per")
            node, attrs = times.measured(value, unit), {"units": unit}
        elif spec.per:
            raise invalid(f"'per' is for dates, durations and years, and {subject} are not.", f"{field}.per")
        elif coord and is_time and (found := coord.labelled.variable.times()):
            values, attrs = from_times(found)
            node = table(node.dims, values)
        self._attrs[f"{op.labels} {spec.per}"] = attrs
        return self._arrays.settled(node) if value.is_labels else node

    def _time_steps(self, dim: str) -> Node | None:
        """None where each element follows the last, and none is taken out into another group."""
        coords = sorted(self._material.coords.values(), key=lambda each: each.name != dim)
        dates = next(
            (each.labelled for each in coords if each.dims == (dim,) and each.labelled.holds_dates), None
        )
        found = dates.variable.times() if dates else None
        if found is None:
            return None
        steps = times.time_steps(found.micros)
        return table((dim,), steps) if self._material.keys or steps[-1] >= len(steps) else None

    def attributes(self, product: Product, spec: Reducing) -> dict[str, Any]:
        own = by_field("op", spec.ops)[product.field]
        op = op_of(own, product.field)
        if op is None or not op.labels or op.unit_power:
            return {}
        operands = self._material.operands
        attrs = self._attrs[f"{op.labels} {own.per}"]
        if op.labels == "given":
            return {key: attrs[key] for key in ("units", "calendar", "dtype") if key in attrs}
        rate = units.product((operands[0].attrs.get("units"), 1), (attrs.get("units"), -1))
        return {"units": rate} if rate else {}
