"""A job and its steps, and the forms that a job may take."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, ValidationError

from treefold_engine.errors import Place, brief, invalid
from treefold_engine.job.base import ANY_CASE, Dim, Part, Whole
from treefold_engine.job.graph import Graph, check_counts, check_graph
from treefold_engine.job.selection import ByLabel, ByPosition, Finite
from treefold_engine.job.sources import SourceField, SourceSpec, StoredSource, Uri, source_spec
from treefold_engine.job.specs import (
    CosLat,
    Expression,
    GroupSpec,
    OpSpec,
    ShortName,
    WeightsField,
    WhereField,
    WindowSpec,
)
from treefold_engine.job.wording import explained

T = TypeVar("T")

MAX_OPS = 32
MAX_OPERANDS = 16
MAX_STEPS = 1000
MAX_INPUTS = 100
MAX_KEYS = 8


class Reducing(Part):
    """What a step and a job of one step both say."""

    elsewhere: ClassVar = {
        **dict.fromkeys(("axes", "dim", "dims", "dimensions", "reduction_indices"), "'axis'"),
        **dict.fromkeys(("nanmean", "skip_na", "na_rm", "ignore_nan"), "'skipna'"),
        **dict.fromkeys(("rolling", "coarsen", "window_dimensions"), "'window'"),
        **dict.fromkeys(("ops", "func", "reducer"), "'op'"),
        **dict.fromkeys(("dtype", "ddof", "q"), "it in the op, as in {'name': 'var', 'ddof': 1}"),
        **dict.fromkeys(
            ("uri", "variable", "variables"), "it in 'source', as in {'uri': ..., 'variable': ...}"
        ),
        "min_periods": "'min_count'",
        "window_strides": "'stride' in 'window'",
        "resample": "'groupby': {'by': ..., 'freq': ...}",
        "mask": "'where'",
        "timeout": "'deadline'",
        **dict.fromkeys(("expr", "expression"), "'of'"),
        **dict.fromkeys(("cumulative", "cumsum"), "'scan'"),
    }

    of: str | Annotated[list[str], Field(min_length=1, max_length=MAX_OPERANDS)] | None = None
    op: str | OpSpec | Annotated[list[str | OpSpec], Field(min_length=1, max_length=MAX_OPS)] | None = None
    axis: Dim | list[Dim] | None = None
    keepdims: bool = False
    skipna: bool | None = None
    min_count: Annotated[int, Field(ge=0, le=2**62)] | None = None
    window: WindowSpec | None = None
    scan: Dim | None = None
    groupby: (
        str | GroupSpec | Annotated[list[str | GroupSpec], Field(min_length=1, max_length=MAX_KEYS)] | None
    ) = None
    weights: WeightsField | None = None
    where: WhereField | None = None
    isel: dict[str, ByPosition] | None = None
    sel: dict[str, ByLabel] | None = None
    attrs: dict[ShortName, Annotated[str, Field(max_length=10_000)] | Whole | Finite] | None = None

    @property
    def ops(self) -> list[OpSpec]:
        return [OpSpec.model_construct(name=op) if isinstance(op, str) else op for op in as_list(self.op)]

    @property
    def keys(self) -> dict[str, GroupSpec]:
        """By their fields."""
        specs = [GroupSpec(by=key) if isinstance(key, str) else key for key in as_list(self.groupby)]
        return by_field("groupby", specs)

    def given(self, *fields: str) -> list[str]:
        """Those of the fields that say something."""
        return [name for name in fields if getattr(self, name) != type(self).model_fields[name].default]

    def _side_sources(self, text_is_path: bool) -> list[SourceSpec]:
        fields = [field for field in (self.weights, self.where) if text_is_path or not isinstance(field, str)]
        fields += [key.shapes if isinstance(key.shapes, str) else key.labels for key in self.keys.values()]
        return [
            source_spec(field)
            for field in fields
            if field is not None and not isinstance(field, CosLat | Expression)
        ]


OF_AN_OP = ("axis", "keepdims", "skipna", "min_count", "window", "scan", "groupby", "weights")
"""The fields that mean nothing without an op."""


class StepSpec(Reducing):
    """An expression, and perhaps a reduction of it."""


class JobRequest(Reducing):
    """A reduction to run, or an analysis of several steps, or a graph."""

    source: (
        SourceField | Annotated[list[SourceField], Field(min_length=1, max_length=MAX_OPERANDS)] | None
    ) = None
    steps: Annotated[dict[ShortName, str | StepSpec], Field(min_length=1, max_length=MAX_STEPS)] | None = None
    inputs: Annotated[dict[ShortName, SourceField], Field(max_length=MAX_INPUTS)] | None = None
    outputs: (
        Annotated[list[str], Field(min_length=1, max_length=MAX_STEPS)]
        | Annotated[dict[ShortName, str], Field(min_length=1, max_length=MAX_STEPS)]
        | None
    ) = None
    graph: Graph | None = None
    output: Uri | None = None
    overwrite: bool = False
    compress: bool = False
    refreshable: bool = False
    deadline: Annotated[float, Field(gt=0, le=1e9)] | None = None
    device: Annotated[Literal["cpu", "gpu"], ANY_CASE] | None = None

    @property
    def is_analysis(self) -> bool:
        """Whether its text is expressions."""
        return self.of is not None or self.steps is not None

    @property
    def each_variable_of(self) -> StoredSource | None:
        """The source, if it has `variables`."""
        source = self.operands[0] if len(self.operands) == 1 else None
        return source if isinstance(source, StoredSource) and source.variables is not None else None

    @property
    def operands(self) -> list[SourceSpec]:
        return [source_spec(field) for field in as_list(self.source)]

    @property
    def sources(self) -> list[SourceSpec]:
        """Every source that the job names, in any field."""
        steps = [self, *(step for step in (self.steps or {}).values() if isinstance(step, StepSpec))]
        beside = [source for step in steps for source in step._side_sources(not self.is_analysis)]
        beside += [source_spec(each.source) for each in self.graph.sources] if self.graph else []
        return [*self.operands, *map(source_spec, (self.inputs or {}).values()), *beside]


def by_field(field: str, entries: list[T]) -> dict[str, T]:
    """Each entry under its place in the job."""
    if len(entries) == 1:
        return {field: entries[0]}
    return {f"{field}[{number}]": entry for number, entry in enumerate(entries)}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def parse_job(body: Any) -> JobRequest:
    """Check decoded JSON against the job model, or raise `invalid_request` naming the field."""
    if not isinstance(body, dict):
        raise invalid(f"A job is a JSON object with 'source' and 'op', not {brief(body)}.")
    check_counts(body.get("graph"))
    try:
        job = JobRequest.model_validate(body)
    except ValidationError as error:
        raise explained(error, body) from None
    _check_form(job)
    return job


def _check_form(job: JobRequest) -> None:
    """A job has one of four forms: `op` on sources, `of`, `steps`, or a `graph`."""
    if job.graph is not None:
        for field in job.given(*Reducing.model_fields, "source", "steps", "inputs", "outputs"):
            raise invalid(f"A job has 'graph' or {field!r}, not both. Leave {field!r} out.", field)
        check_graph(job.graph)
        return
    if job.source is None and not (job.is_analysis and job.inputs):
        raise invalid("The field 'source' is required.", "source")
    if job.op is None and not job.is_analysis:
        raise invalid("The field 'op' is required.", "op")
    if job.is_analysis and len(job.operands) > 1:
        raise invalid("With 'of' or 'steps', 'source' is one dataset. Name the others in 'inputs'.", "source")
    if job.outputs is not None and job.steps is None:
        raise invalid("'outputs' chooses among 'steps'. For a place to write to, use 'output'.", "outputs")
    for field in job.given("of", "op", "where", "attrs", *OF_AN_OP) if job.steps else ():
        raise invalid(f"A job has 'steps' or {field!r}, not both. Move {field!r} into a step.", field)
    if (source := job.each_variable_of) and (job.is_analysis or source.variable is not None):
        other = "'of' or 'steps', whose expressions name the variables" if job.is_analysis else "'variable'"
        raise invalid(f"'variables' does not go with {other}. Leave it out.", "source.variables")
    steps: dict[Place, Reducing] = {
        Place(name): step for name, step in (job.steps or {}).items() if not isinstance(step, str)
    }
    for place, step in (steps if job.steps else {Place(): job}).items():
        if job.steps and step.of is None:
            raise invalid(f"The field '{place.at('of')}' is required.", str(place.at("of")))
        for field in step.given(*OF_AN_OP) if step.op is None else ():
            raise invalid(
                f"'{place.at(field)}' needs an 'op' beside it, such as 'mean'.", str(place.at("op"))
            )
