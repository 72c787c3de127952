"""From a job's source to a variable."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from treefold_engine.arrays.progress import counting_files
from treefold_engine.dimensions import placeholders
from treefold_engine.dtypes import DType, is_supported
from treefold_engine.errors import TreefoldError, invalid, too_large, unreadable
from treefold_engine.job.sources import Decode, InlineSource, StoredSource, UploadSource
from treefold_engine.labels.dates import is_cf_duration, is_cf_time
from treefold_engine.labels.variable import Variable, is_plain
from treefold_engine.settings import Limits
from treefold_workers.formats import open_container
from treefold_workers.formats.container import Container, Revision
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import FileVariable, choose_variable, data_variables
from treefold_workers.sources.fitting import check_units, same_in_all
from treefold_workers.sources.given import open_given
from treefold_workers.sources.globs import expand
from treefold_workers.sources.joining import Joining, plan_joining
from treefold_workers.sources.overriding import DatasetDecode
from treefold_workers.sources.surveys import Series
from treefold_workers.storage import Access, Location

T = TypeVar("T")
U = TypeVar("U")

_DEFAULT_LIMITS = Limits()


def open_source(
    spec: StoredSource | InlineSource | UploadSource, access: Access, field: str, allow_text: bool = False
) -> Variable:
    """`allow_text` admits an array of strings, which can label groups but cannot be reduced."""
    with _blaming(field):
        if isinstance(spec, StoredSource):
            return Files(spec, access, field).array(allow_text)
        variable = open_given(spec, access, allow_text)
        _check_dtype(variable.title, variable.source.info.dtype, allow_text)
        return variable


def open_stored(
    location: Location,
    variable: str | None = None,
    *,
    decode: bool = True,
    strict: bool = False,
    limits: Limits = _DEFAULT_LIMITS,
    allow_text: bool = True,
) -> FileVariable:
    """Open a location that is trusted, or that `Access` has admitted."""
    container = open_container(location, limits, strict)
    return _checked(choose_variable(container, variable, Decode(decode=decode)), allow_text)


class Files:
    """The files that a source names, each opened once however many variables are taken from them."""

    def __init__(self, spec: StoredSource, access: Access, field: str) -> None:
        self._spec, self._field = spec, field
        with _blaming(field):
            locations, self._globs = _locations(spec, access, field)
            self.locations, self._is_remote = locations, locations[0].remote
            self._containers = self._opened(locations, access)
            for container in self._containers if spec.index else ():
                container.index_by(str(spec.index))
            self._decode = DatasetDecode(spec, self.first)
        for container in self._containers:
            container.append_only = spec.append_only
        self._is_joined = len(locations) > 1 or spec.concat is not None
        if spec.labels is not None and not isinstance(spec.concat, str):
            raise invalid("`labels` label a new dimension. Name it in `concat`.", f"{field}.labels")

    def _opened(self, locations: list[Location], access: Access) -> list[Container]:
        spec = self._spec
        revision = spec.revision and Revision(*spec.revision)
        first = open_container(locations[0], access.limits, spec.strict, access, revision)
        others = locations[1:]

        def open_other(location: Location) -> Container:
            container = open_container(location, access.limits, spec.strict, access, revision)
            container.check_joins(first)
            return container

        if first.stands_alone:
            also = [spec.concat] if isinstance(spec.concat, str) else []
            return [first, *Series(first, others, open_other, also).containers]
        with counting_files(len(others)) as count_one:

            def open_and_count(location: Location) -> Container:
                count_one()
                return open_other(location)

            return [first, *self._each(open_and_count, others)]

    @property
    def first(self) -> Container:
        return self._containers[0]

    def array(self, allow_text: bool = False) -> Variable:
        """The one variable that the source stands for."""
        with _blaming(self._field):
            parts = self._parts(self._spec.variable, allow_text)
            if not self._is_joined:
                return parts[0]
            return _in_one_unit(self._plan(parts).of(parts), parts, as_labels=allow_text)

    def has(self, name: str) -> bool:
        with _blaming(self._field):
            if is_plain(name) and len(name) <= 1024 and self.first.array(name) is not None:
                return True
            return name == self._spec.concat and name in self.joining[0].coordinate_names()

    def member(self, name: str) -> Variable:
        """A variable of a dataset. One that lacks the joined dimension must be the same in every file."""
        with _blaming(self._field):
            self._decode.take(name)
            if not self._is_joined:
                return self._parts(name, allow_text=True)[0]
            leader, joining = self._led
            if name in leader.coordinate_names():
                return leader.sibling(name)
            parts = self._parts(name, allow_text=True)
            if joining.layers is None and joining.dim not in (
                parts[0].dims or placeholders(len(parts[0].shape))
            ):
                return same_in_all(parts, joining.dim)
            if name == self._leading and self._decode.of(name).units is None:
                joined = leader
            else:
                joined = joining.of(parts)
                joining.check_fit(parts)
            return _in_one_unit(joined, parts, as_labels=len(joined.shape) < 2)

    @cached_property
    def _leading(self) -> str | None:
        arrays = {name: self.first.array(name) for name in data_variables(self.first)}
        ranks = {name: len(array.shape) for name, array in arrays.items() if array}
        return max(ranks, key=ranks.__getitem__, default=None)

    @property
    def joining(self) -> tuple[Variable, str, bool]:
        """The variable of highest rank, the dimension that it is joined along, and whether that is new."""
        leader, joining = self._led
        return leader, joining.dim, joining.layers is not None

    @cached_property
    def _led(self) -> tuple[Variable, Joining]:
        """Its labels give every variable one order. The job may not use its values, so their units stand."""
        parts = self._parts(self._leading, allow_text=True, converts=False)
        joining = self._plan(parts)
        return joining.of(parts), joining

    def _plan(self, parts: Sequence[Variable]) -> Joining:
        files = [str(container.location) for container in self._containers]
        return plan_joining(parts, files, self._globs, self._spec, self._field)

    def _parts(self, name: str | None, allow_text: bool, converts: bool = True) -> list[FileVariable]:
        decode = self._decode.of(name)
        decode = decode if converts else decode.model_copy(update={"units": None})
        first = _checked(choose_variable(self.first, name, decode), allow_text)

        def alike(container: Container) -> FileVariable:
            return _checked(choose_variable(container, first.chosen_as, decode), allow_text)

        return [first, *self._each(alike, self._containers[1:])]

    def _each(self, function: Callable[[T], U], items: Sequence[T]) -> list[U]:
        return side_by_side(function, items, self._is_remote)


def _locations(spec: StoredSource, access: Access, field: str) -> tuple[list[Location], list[int]]:
    """The files, and for each the number of the entry in `uri` that found it."""
    most = access.limits.max_files
    uris = [spec.uri] if isinstance(spec.uri, str) else spec.uri
    locations: list[Location] = []
    globs: list[int] = []
    for number, uri in enumerate(uris, 1):
        locations += expand(uri, access, field)
        globs += [number] * (len(locations) - len(globs))
        if len(locations) + len(uris) - number > most:
            raise too_large(f"The source names over {most:,} files, the limit. Split the job.")
    return locations, globs


def _in_one_unit(joined: Variable, parts: Sequence[Variable], as_labels: bool) -> Variable:
    """Times that serve as labels are read in each file's own units. Nothing else is converted unasked."""
    if not (as_labels and (is_cf_time(joined.attrs) or is_cf_duration(joined.attrs))):
        check_units(parts)
    return joined


def _checked(variable: FileVariable, allow_text: bool) -> FileVariable:
    _check_dtype(variable.title, variable.stored_dtype, allow_text)
    variable.source  # noqa: B018 (whatever metadata can reveal is refused now)
    return variable


def _check_dtype(title: str, dtype: DType, allow_text: bool) -> None:
    if is_supported(dtype) or (allow_text and dtype.kind in "SUO"):
        return
    what = {"O": "dtype object", "S": "text", "U": "text"}.get(dtype.kind, f"dtype {dtype}")
    raise unreadable(
        f"Cannot reduce {title}: it holds {'a structured dtype' if dtype.names else what}. "
        "Store booleans, integers, floats or complex numbers of up to 64 bits a part, or dates."
    )


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except TreefoldError as error:
        raise TreefoldError(error.code, error.detail, error.field or field) from error
