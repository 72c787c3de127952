"""What `isel` and `sel` may say of one dimension."""

from typing import Annotated, Any, TypeAlias

from pydantic import Discriminator, Field, Tag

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


class Nearest(Part):
    """The label nearest to each one given. `tolerance` is a distance, or a duration for times."""

    nearest: Label | list[Label]
    tolerance: Annotated[Finite, Field(ge=0)] | str | None = None


def _label_form(value: Any) -> str:
    if isinstance(value, Nearest) or (isinstance(value, dict) and {"nearest", "tolerance"} & set(value)):
        return "<nearest>"
    return "<range>" if isinstance(value, dict | LabelRange) else "<labels>"


ByPosition: TypeAlias = Whole | list[Whole] | PositionRange
ByLabel: TypeAlias = Annotated[
    Annotated[Label | list[Label], Tag("<labels>")]
    | Annotated[LabelRange, Tag("<range>")]
    | Annotated[Nearest, Tag("<nearest>")],
    Discriminator(_label_form),
]
