"""A step's range that the job's own selection cuts short, such as a base period."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from treefold_engine.arrays.views import Positions
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.selection import ByLabel, LabelRange
from treefold_engine.labels.by_label import by_label
from treefold_engine.labels.labelled import LabelledArray


@dataclass(frozen=True, eq=False)
class RangeCheck:
    whole: LabelledArray
    kept: Positions
    selections: Mapping[str, Any]
    """The job's `sel` and `isel`."""
    in_years: bool = False
    """The labels that are selected from are the years of these dates."""

    def __call__(self, wanted: ByLabel, field: str) -> None:
        span = LabelRange(start=wanted, stop=wanted) if isinstance(wanted, str) else wanted
        if not isinstance(span, LabelRange):
            return
        if self.in_years:
            ends = {
                name: f"{end:04.0f}" for name, end in span if isinstance(end, int | float) and name != "step"
            }
            span = span.model_copy(update=ends)
        try:
            asked = np.asarray(by_label(span, self.whole, field))
        except TreefoldError:
            return  # Selecting from what was kept says what is wrong.
        kept = self.kept
        if isinstance(kept, range) and kept:  # A stride thins a range, and does not shorten it.
            kept = range(min(kept[0], kept[-1]) - abs(kept.step) + 1, max(kept[0], kept[-1]) + abs(kept.step))
        has_first, has_last = np.isin(asked[[0, -1]], kept)
        if (span.start is not None and not has_first) or (span.stop is not None and not has_last):
            raise invalid(
                f"The range {_shown(wanted)} of {brief(self.whole.name)} is cut short by the job's own "
                f"selection, {_shown(self.selections)}, which comes first. Move that into the steps that "
                "it is meant for, or narrow the range.",
                field,
            )


def _shown(selection: Any) -> str:
    return brief(to_jsonable_python(selection, exclude_none=True), 200)
