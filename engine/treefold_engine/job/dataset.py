"""A request to describe a dataset, so that graphs can be written for it."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from treefold_engine.errors import brief, invalid
from treefold_engine.job.base import Part
from treefold_engine.job.sources import ResultSource, SourceField, StoredSource, source_spec
from treefold_engine.job.wording import explained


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


def parse_dataset_request(body: Any) -> DatasetRequest:
    if not isinstance(body, dict):
        raise invalid(f"Send an object with the field 'source', not {brief(body)}.")
    try:
        return DatasetRequest.model_validate(body)
    except ValidationError as error:
        raise explained(error, body) from None
