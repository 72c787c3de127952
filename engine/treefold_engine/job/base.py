"""What every part of a job has in common."""

from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from treefold_engine.errors import brief, suggest

Whole: TypeAlias = Annotated[int, Field(ge=-(2**62), le=2**62)]
Dim: TypeAlias = Whole | str
"""A dimension, by number or name."""


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, serialize_by_alias=True)

    elsewhere: ClassVar[dict[str, str]] = {}
    """What other tools' users write, and what they mean."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                raise ValueError(f"Unknown field {brief(key)}. {suggest(str(key), known, cls.elsewhere)}")
        return data


ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
