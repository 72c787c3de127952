"""What `isel` and `sel` may say of one dimension."""

from typing import Annotated, TypeAlias

from pydantic import Field

from treefold_engine.job.base import Part, Whole

Finite: TypeAlias = Annotated[float, Field(allow_inf_nan=False)]
Label: TypeAlias = Whole | Finite | str


class PositionRange(Part):
    start: Whole | None = None
    stop: Whole | None = None
    step: Whole | None = None


class LabelRange(Part):
    start: Label | None = None
    stop: Label | None = None
    step: Whole | None = None


ByPosition: TypeAlias = Whole | PositionRange
ByLabel: TypeAlias = Label | LabelRange
