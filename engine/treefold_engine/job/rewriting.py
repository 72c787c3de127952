"""Every form of a job as steps, so that one binder serves all and a spelling cannot change an answer."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple

from treefold_engine.errors import Place
from treefold_engine.job.model import JobRequest, Reducing, StepSpec, as_list, by_field
from treefold_engine.job.sources import SourceSpec, StoredSource, source_spec
from treefold_engine.job.specs import Expression


class NamedSource(NamedTuple):
    spec: SourceSpec
    field: str
    is_one_array: bool = False
    """Otherwise it may be a dataset."""


class ArrayName(NamedTuple):
    """An operand that is stored as it is."""

    input: str | None = None
    """None for the job's source."""
    name: str | None = None
    """None for the source's one array."""


@dataclass(frozen=True)
class Step:
    name: str
    place: Place
    """Only those that stand in the job's `steps` can be named in expressions."""
    operands: Mapping[str, str | ArrayName]
    """By their fields. Text is an expression."""
    spec: StepSpec
    """Text in its `where` and `weights` is an expression too."""
    variable: str | None = None
    """Of `variables`. The step passes over the named dimensions that this one lacks."""
    is_optional: bool = False
    """If it cannot be bound, it is left out."""

    @property
    def is_named_by_ops(self) -> bool:
        return self.place.step is None and self.variable is None


class Wanted(NamedTuple):
    """Outputs of one step."""

    step: str
    name: str | None = None
    """None if their ops name them."""
    op: str | None = None
    """The only one that is wanted."""
    has_suffix: bool = False
    """The name ends in the op's, even if there is one."""


def sources_of(job: JobRequest) -> dict[str | None, NamedSource]:
    """The job's source under None, and its inputs. Further operands are inputs, named by their fields."""
    are_arrays = not (job.is_analysis or job.each_variable_of)
    fields = _operand_fields(job)
    operands = (NamedSource(*each, are_arrays) for each in zip(job.operands, fields, strict=True))
    inputs = {
        name: NamedSource(source_spec(each), f"inputs.{name}") for name, each in (job.inputs or {}).items()
    }
    return dict([*zip([None, *fields[1:]], operands, strict=False), *inputs.items()])


def steps_of(job: JobRequest, data_variables: Callable[[], Sequence[str]]) -> tuple[list[Step], list[Wanted]]:
    """No outputs are given for `steps` that do not choose any."""
    if job.steps is not None:
        return [_named_step(*each) for each in job.steps.items()], _chosen_outputs(job)
    spec = _without_selection(job)
    if source := job.each_variable_of:
        takes_all = source.variables == "*"
        names = dict.fromkeys(data_variables() if takes_all else as_list(source.variables))
        steps = [
            Step(name, Place(), {"source": ArrayName(name=name)}, spec, name, takes_all) for name in names
        ]
        has_suffix, flat = isinstance(job.op, list), _flat_names(names)
        return steps, [Wanted(name, flat[name], None, has_suffix) for name in names]
    name = (job.ops[0].as_ or job.ops[0].name) if job.ops else "value"
    stored = {
        field: ArrayName(field if number else None) for number, field in enumerate(_operand_fields(job))
    }
    operands = stored if job.of is None else by_field("of", as_list(job.of))
    return [Step(name, Place(), operands, spec)], [Wanted(name)]


def _flat_names(paths: Collection[str]) -> dict[str, str]:
    """`ocean/sst` becomes `ocean_sst`, or `ocean_sst_2` if a variable has that name already."""
    names = {path: path for path in paths if "/" not in path}
    taken = {name.casefold() for name in names}
    for path in (each for each in paths if "/" in each):
        stem = path.strip("/").replace("/", "_")
        choices = chain([stem], (f"{stem}_{number}" for number in count(2)))
        names[path] = next(name for name in choices if name.casefold() not in taken)
        taken.add(names[path].casefold())
    return names


def _operand_fields(job: JobRequest) -> list[str]:
    if isinstance(job.source, list):
        return [f"source[{number}]" for number in range(len(job.source))]
    return ["source"] * len(job.operands)


def _named_step(name: str, given: str | StepSpec) -> Step:
    if isinstance(given, str):
        return Step(name, Place(name), {"": given}, StepSpec())
    return Step(name, Place(name), by_field("of", as_list(given.of)), _with_text(given, text_is_path=False))


def _without_selection(job: JobRequest) -> StepSpec:
    """A job's selection cuts its sources, before any step."""
    fields = {name: getattr(job, name) for name in Reducing.model_fields if name not in ("sel", "isel")}
    return _with_text(StepSpec.model_construct(**fields), text_is_path=not job.is_analysis)


def _with_text(spec: StepSpec, text_is_path: bool) -> StepSpec:
    changes: dict[str, str | StoredSource] = {}
    for field, given in (("where", spec.where), ("weights", spec.weights)):
        if isinstance(given, Expression):
            changes[field] = given.of
        elif isinstance(given, str) and text_is_path:
            changes[field] = StoredSource(uri=given)
    return spec.model_copy(update=changes)


def _chosen_outputs(job: JobRequest) -> list[Wanted]:
    chosen = job.outputs or []
    pairs = chosen.items() if isinstance(chosen, dict) else dict.fromkeys((None, text) for text in chosen)
    outputs = []
    for name, text in pairs:
        step, _, op = (text, "", "") if text in (job.steps or ()) or "." not in text else text.rpartition(".")
        outputs.append(Wanted(step, name or step, op or None, has_suffix=bool(op) and name is None))
    return outputs
