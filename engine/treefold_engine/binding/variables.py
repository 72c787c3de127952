"""`variables`: one plain job on each of a dataset's variables, over those of its dimensions that it has."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog, Contents
from treefold_engine.binding.plain import bind_plain
from treefold_engine.binding.steps import Made
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.job import JobRequest
from treefold_engine.job.model import as_list
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.bounds import MIDPOINT
from treefold_engine.labels.dimensions import placeholders
from treefold_engine.labels.labelled import LabelledArray

_FIELD = "source.variables"
_PER_AXIS = ("size", "stride", "dilation", "base_dilation", "padding", "weights")


def bind_variables(job: JobRequest, source: StoredSource, catalog: Catalog, arrays: Arrays) -> list[Made]:
    if source.variable is not None:
        raise invalid("A source has 'variable' or 'variables', not both.", _FIELD)
    members = catalog.contents(source, "source")
    takes_all = source.variables == "*"
    refusals: dict[str, TreefoldError] = {}
    opened = {}
    for name in members.data_names() if takes_all else as_list(source.variables):
        try:
            opened[name] = _member(members, name)
        except TreefoldError as error:
            refusals[name] = error
    _check_dimensions(job, [*opened.values()], members)
    made = []
    for name, array in opened.items():
        try:
            made += _named(
                name, bind_plain(_for(job, array), [array], name, catalog, arrays), isinstance(job.op, list)
            )
        except TreefoldError as error:
            refusals[name] = error
    for name, refusal in refusals.items():
        if not takes_all or not made or refusal.code not in ("invalid_request", "unreadable_source"):
            raise TreefoldError(
                refusal.code, f"For the variable {brief(name)}: {refusal.detail}", refusal.field
            )
        arrays.warnings.append(f"The variable {brief(name)} is left out. {refusal.detail}")
    if not made:
        raise invalid("The source holds no variables.", _FIELD)
    return made


def _member(members: Contents, name: str) -> LabelledArray:
    array = members.find(name)
    if array is None:
        raise invalid(f"The source has no variable {brief(name)}. {suggest(name, members.names())}", _FIELD)
    return array


def _reduced(job: JobRequest) -> dict[str, list[Any]]:
    """The dimensions that say what is reduced, by field."""
    sizes = job.window.size if job.window and isinstance(job.window.size, dict) else {}
    return {"axis": as_list(job.axis), "scan": as_list(job.scan), "window.size": list(sizes)}


def _has(array: LabelledArray, dim: Any, coordinates: bool = False) -> bool:
    if not isinstance(dim, str) or dim.removeprefix("-").isdecimal():
        return True
    return dim in _dims(array) or (coordinates and dim.removesuffix(MIDPOINT) in array.coordinate_names)


def _dims(array: LabelledArray) -> tuple[str, ...]:
    return array.dims or placeholders(len(array.shape))


def _check_dimensions(job: JobRequest, arrays: list[LabelledArray], members: Contents) -> None:
    """A misspelt dimension must not pass for one that these variables happen to lack."""
    named: dict[str, Iterable[Any]] = {**_reduced(job), "isel": job.isel or {}, "sel": job.sel or {}}
    for field, dims in named.items() if arrays else ():
        for dim in dims:
            if any(_has(array, dim, field == "sel") for array in arrays):
                continue
            others = [array for name in members.data_names() if (array := members.find(name))]
            if not any(_has(array, dim, field == "sel") for array in others):
                known = dict.fromkeys(each for array in others for each in _dims(array))
                raise invalid(f"Unknown dimension {brief(dim)}. {suggest(dim, known)}", field)


def _for(job: JobRequest, array: LabelledArray) -> JobRequest:
    for field, dims in _reduced(job).items():
        if dims and not any(_has(array, dim) for dim in dims):
            raise invalid(f"It has none of the dimensions in {field!r}: {', '.join(dims)}.", field)

    def own(entries: Any, coordinates: bool = False) -> Any:
        if not isinstance(entries, dict):
            return entries
        return {dim: entry for dim, entry in entries.items() if _has(array, dim, coordinates)}

    changes = {"isel": own(job.isel), "sel": own(job.sel, coordinates=True)}
    if job.axis is not None:
        changes["axis"] = [dim for dim in as_list(job.axis) if _has(array, dim)]
    if job.window is not None:
        changes["window"] = job.window.model_copy(
            update={name: own(getattr(job.window, name)) for name in _PER_AXIS}
        )
    return job.model_copy(update=changes)


def _named(variable: str, made: list[Made], by_op: bool) -> list[Made]:
    stem = variable.strip("/").replace("/", "_")
    names = [f"{stem}_{each.product.name}" for each in made] if by_op or len(made) > 1 else [stem]
    return [
        replace(each, product=replace(each.product, name=name))
        for each, name in zip(made, names, strict=True)
    ]
