"""A job's outputs. They share one result, where each name of a dimension or coordinate means one thing."""

from collections.abc import Mapping
from dataclasses import replace

from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.joint import agreement
from treefold_engine.binding.scope import BoundStep
from treefold_engine.binding.steps import Made
from treefold_engine.binding.values import Coord
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.job.rewriting import Wanted
from treefold_engine.labels.agreement import Agreement
from treefold_engine.metadata.attributes import attributes_of, renamed_in

_Meaning = tuple[int | None, Coord | None, tuple[str, ...]]
"""A dimension's length, the labels, and the names in the result of the dimensions that those lie along."""


def outputs_of(wanted: Wanted, steps: Mapping[str, BoundStep], arrays: Arrays) -> list[Made]:
    step = steps.get(wanted.step)
    made = [each for each in (step.outputs if step else ()) if wanted.op in (None, each.product.name)]
    if step is None or (wanted.op and not made):
        text = ".".join(filter(None, [wanted.step, wanted.op]))
        several = {name: own.outputs for name, own in steps.items() if len(own.outputs) > 1}
        known = [*steps, *(f"{name}.{each.product.name}" for name in several for each in several[name])]
        raise invalid(f"There is no step {brief(text)}. {suggest(text, known)}", "outputs")
    if step.value:
        step.value.refuse_strays(arrays)
    if not made:
        subject, field = (
            ("This", "of") if wanted.name is None else (f"The step {brief(step.name)}", "outputs")
        )
        raise invalid(f"{subject} gives text, and results hold numbers or dates.", field)
    if wanted.name is None:
        return made
    has_suffix = wanted.has_suffix or len(made) > 1
    names = (f"{wanted.name}_{each.product.name}" if has_suffix else wanted.name for each in made)
    return [replace(each, product=replace(each.product, name=next(names))) for each in made]


def told_apart(outputs: list[Made], warnings: list[str]) -> list[Made]:
    """Monthly and daily outputs both have a `time`. The later one's becomes `time_<output>`."""
    known: dict[str, dict[str, _Meaning]] = {}
    return [_renamed(made, known, warnings) for made in outputs]


def _renamed(made: Made, known: dict[str, dict[str, _Meaning]], warnings: list[str]) -> Made:
    product, coords = made.product, made.value.coords
    names: dict[str, str] = {}
    for name in dict.fromkeys((*product.node.dims, *coords)):
        coord = coords.get(name)
        is_auxiliary = name not in product.node.dims
        along = tuple(names.get(dim, dim) for dim in coord.dims) if coord and is_auxiliary else ()
        meaning = product.node.sizes.get(name), coord, along
        meanings = known.setdefault(name, {})
        fresh = f"{name!s}_{product.name}" if meanings else str(name)
        names[name] = next((other for other, theirs in meanings.items() if _is_same(meaning, theirs)), fresh)
        if names[name] not in meanings or meanings[names[name]][1] is None:
            meanings[names[name]] = meaning
        if names[name] != str(name) and name in product.node.dims:
            warnings.append(
                f"The outputs differ along {brief(str(name))}, so that of {brief(product.name)} is named "
                f"{brief(names[name])}."
            )
    labels = made.labels
    coordinates = {
        names[name]: each for name, each in labels.coordinates.items() if name in names and (name in coords)
    }
    given = {
        key: names.get(text, text) if key == "grid_mapping" else text for key, text in labels.given.items()
    }
    attributes = attributes_of(product.op, product.unit_power, product.node.dtype, labels)
    if methods := attributes.get("cell_methods"):
        given["cell_methods"] = renamed_in(str(methods), names)
    dims = tuple(names[dim] for dim in product.node.dims)
    return replace(
        made,
        product=replace(product, names=dims),
        labels=replace(labels, coordinates=coordinates, given=given),
    )


def _is_same(ours: _Meaning, theirs: _Meaning) -> bool:
    (length, coord, along), (their_length, other, their_along) = ours, theirs
    if (length, along) != (their_length, their_along):
        return False
    return coord is None or other is None or agreement(other, coord) is Agreement.SAME
