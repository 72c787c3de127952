"""From a job's source to a variable."""

from collections.abc import Iterator
from contextlib import contextmanager

from treefold_engine.dtypes import DType, is_supported
from treefold_engine.errors import TreefoldError, too_large, unreadable
from treefold_engine.job.sources import InlineSource, StoredSource, UploadSource
from treefold_engine.settings import Limits
from treefold_workers.data.sources.file_variable import FileVariable, choose_variable
from treefold_workers.data.sources.formats import open_container
from treefold_workers.data.sources.given import open_given
from treefold_workers.data.sources.globs import expand
from treefold_workers.data.sources.joined_variable import join_variables
from treefold_workers.data.sources.layouts.prefetch import prefetched
from treefold_workers.data.sources.variable import Variable
from treefold_workers.data.storage import Access, Location

_DEFAULT_LIMITS = Limits()


def open_source(
    spec: StoredSource | InlineSource | UploadSource, access: Access, field: str, allow_text: bool = False
) -> Variable:
    """`allow_text` admits an array of strings, which can label groups but cannot be reduced."""
    with _blaming(field):
        if isinstance(spec, StoredSource):
            return _open_files(spec, access, field, allow_text)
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
    chosen = choose_variable(open_container(location, limits, strict), variable, decode)
    _check_dtype(chosen.title, chosen.stored_dtype, allow_text)
    chosen.source  # noqa: B018 (whatever metadata can reveal is refused now)
    return chosen


def _open_files(spec: StoredSource, access: Access, field: str, allow_text: bool) -> Variable:
    limits = access.limits
    uris = [spec.uri] if isinstance(spec.uri, str) else spec.uri
    locations: list[Location] = []
    for number, uri in enumerate(uris, 1):
        locations += expand(uri, access, field)
        if len(locations) + len(uris) - number > limits.max_files:
            raise too_large(f"The source names over {limits.max_files:,} files, the limit. Split the job.")

    def open_one(location: Location, name: str | None) -> FileVariable:
        return open_stored(
            location, name, decode=spec.decode, strict=spec.strict, limits=limits, allow_text=allow_text
        )

    first = open_one(locations[0], spec.variable)
    if len(locations) == 1 and spec.concat is None:
        return first
    if locations[0].remote:
        others = list(prefetched(lambda location: open_one(location, first.chosen_as), locations[1:], 1))
    else:
        others = [open_one(location, first.chosen_as) for location in locations[1:]]
    return join_variables([first, *others], spec.concat, field)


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
