"""Requests to describe a dataset or shapes, so that graphs can be written for them."""

from typing import Annotated, Any, TypeVar

from pydantic import Field, ValidationError

from treefold_engine.errors import brief, invalid
from treefold_engine.job.base import Part
from treefold_engine.job.sources import ResultSource, SourceField, StoredSource, Uri, source_spec
from treefold_engine.job.wording import explained

T = TypeVar("T", bound=Part)


class DatasetRequest(Part):
    source: SourceField
    group: Annotated[str, Field(max_length=1024)] | None = None
    drop_variables: list[str] = Field(default_factory=list)
    list_files: bool = False
    """If there are several, answer with their names alone."""

    @property
    def spec(self) -> StoredSource | ResultSource:
        spec = source_spec(self.source)
        if not isinstance(spec, StoredSource | ResultSource):
            raise invalid("A dataset is a path, or an object with 'uri' or 'job'.", "source")
        return spec


class ShapesRequest(Part):
    """As in a job's key."""

    shapes: Uri | dict[str, Any]
    by: Annotated[str, Field(max_length=1024)] | None = None


def parse_request(kind: type[T], body: Any) -> T:
    if not isinstance(body, dict):
        raise invalid(f"Send an object with the field {next(iter(kind.model_fields))!r}, not {brief(body)}.")
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        raise explained(error, body) from None
