"""From a job's source to a variable."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from treefold_engine.arrays.progress import counting_files
from treefold_engine.errors import TreefoldError, invalid, too_large
from treefold_engine.job.sources import Decode, InlineSource, StoredSource, UploadSource
from treefold_engine.labels.dates import is_cf_duration, is_cf_time
from treefold_engine.labels.variable import Variable, is_plain
from treefold_engine.settings import Limits
from treefold_workers.formats import open_container
from treefold_workers.formats.container import Container, Revision
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import (
    FileVariable,
    check_dtype,
    data_variables,
    only_variable,
    readable_variable,
)
from treefold_workers.sources.fitting import check_units
from treefold_workers.sources.frame import group_of
from treefold_workers.sources.given import open_given
from treefold_workers.sources.globs import Match, expand
from treefold_workers.sources.joining import Parts
from treefold_workers.sources.overriding import DatasetDecode
from treefold_workers.sources.scenes import Led, Scenes
from treefold_workers.sources.surveys import Series
from treefold_workers.storage import Access, Location

_DEFAULT_LIMITS = Limits()


def open_source(
    spec: StoredSource | InlineSource | UploadSource, access: Access, field: str, allow_text: bool = False
) -> Variable:
    """`allow_text` admits an array of strings, which can label groups but cannot be reduced."""
    with _blaming(field):
        if isinstance(spec, StoredSource):
            return Files(spec, access, field).array(allow_text)
        variable = open_given(spec, access, allow_text)
        check_dtype(variable.title, variable.source.info.dtype, allow_text)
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
    return readable_variable(container, variable, Decode(decode=decode), allow_text)


class Files:
    """The files that a source names, each opened once however many variables are taken from them."""

    def __init__(self, spec: StoredSource, access: Access, field: str) -> None:
        self._spec, self._field = spec, field
        if spec.labels is not None and not isinstance(spec.concat, str):
            raise invalid("`labels` label a new dimension. Name it in `concat`.", f"{field}.labels")
        with _blaming(field):
            matches, globs = _matches(spec, access, field)
            self.locations = [match.location for match in matches]
            self.has_fields = bool(matches[0].fields)
            files = self._opened(self.locations, access)
            for file in files:
                file.append_only = spec.append_only
                if spec.index:
                    file.index_by(str(spec.index))
            self._scenes = Scenes(files, matches, globs, spec, field)
            self.holdings = self._scenes.holdings
            self._decode = DatasetDecode(spec, self.holdings)
        self._is_joined = len(files) > 1 or spec.concat is not None or bool(self._scenes.named)
        self._data_of = cache(data_variables)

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

            return [first, *side_by_side(open_and_count, others, first.remote)]

    def array(self, allow_text: bool = False) -> Variable:
        """The one variable that the source stands for."""
        with _blaming(self._field):
            name, first = self._spec.variable or None, self.holdings.first
            decode = self._decode.of(name)
            if not self._is_joined:
                return readable_variable(first, name, decode, allow_text)
            if name is None and first.only is None:
                name = _one_in_all(self._scenes.files) or only_variable(self.holdings)
            parts = self._scenes.parts(name, decode, allow_text)
            joined = self._scenes.frame_for(parts).data(parts, group_of(name))
            return _in_one_unit(joined, parts, as_labels=allow_text)

    def has(self, name: str) -> bool:
        name = name.removeprefix("/")
        with _blaming(self._field):
            if is_plain(name) and len(name) <= 1024 and self.holdings.array(name) is not None:
                return True
            is_new = name == self._spec.concat or any(name == each.name for each in self._scenes.named)
            return is_new and self.led.frame.given(name) is not None

    def member(self, name: str) -> Variable:
        """A variable of a dataset. One that lacks the joined dimension must be the same in every file."""
        with _blaming(self._field):
            self._decode.take(name := name.removeprefix("/"))
            decode = self._decode.of(name)
            if not self._is_joined:
                return readable_variable(self.holdings.first, name, decode, allow_text=True)
            frame, leader = self.led
            if found := leader.find(name) if name in leader.coordinate_names() else frame.given(name):
                return found
            parts = self._scenes.parts(name, decode)
            if self._describes_others(name):
                return frame.describing(parts, group_of(name))
            joined = frame.data(parts, group_of(name))
            return _in_one_unit(joined, parts, as_labels=len(joined.shape) < 2)

    def _describes_others(self, name: str) -> bool:
        holder = self.holdings.holder(name) or self.holdings
        with suppress(TreefoldError):  # Not every store can be listed.
            return name in holder.names and name not in self._data_of(holder)
        return False

    @property
    def led(self) -> Led:
        with _blaming(self._field):
            return self._scenes.led


def _matches(spec: StoredSource, access: Access, field: str) -> tuple[list[Match], list[int]]:
    """The files, and for each the number of the entry in `uri` that found it."""
    most = access.limits.max_files
    uris = [spec.uri] if isinstance(spec.uri, str) else spec.uri
    matches: list[Match] = []
    globs: list[int] = []
    for number, uri in enumerate(uris, 1):
        matches += expand(uri, access, field)
        globs += [number] * (len(matches) - len(globs))
        if len(matches) + len(uris) - number > most:
            raise too_large(f"The source names over {most:,} files, the limit. Split the job.")
    return matches, globs


def _one_in_all(files: Sequence[Container]) -> str | None:
    """The first file's only variable, if every file has it."""
    try:
        name = only_variable(files[0])
    except TreefoldError:
        return None
    return name if all(side_by_side(lambda file: file.array(name), files, files[0].remote)) else None


def _in_one_unit(joined: Variable, parts: Parts, as_labels: bool) -> Variable:
    """Times that serve as labels are read in each file's own units. Nothing else is converted unasked."""
    if not (as_labels and (is_cf_time(joined.attrs) or is_cf_duration(joined.attrs))):
        check_units(list(parts.values()))
    return joined


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except TreefoldError as error:
        raise TreefoldError(error.code, error.detail, error.field or field) from error
