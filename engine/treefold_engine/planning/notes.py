"""What a job does as it was asked, but its writer may not expect."""

import math
from collections.abc import Iterator

from treefold_engine.logical.reductions import Reduction, Window
from treefold_engine.windows import AxisWindow


def notes_on(reduction: Reduction) -> Iterator[str]:
    if not isinstance(reduction, Window) or not all(reduction.cells):
        return
    if not reduction.method.min_count and any(map(_reaches_past_an_end, reduction.windows)):
        taps = math.prod(window.full_size for window in reduction.windows)
        yield (
            f"The windows of {reduction.step!r} that reach past an end are partial: they reduce the elements "
            f"that they have. With 'min_count': {taps} they would be missing."
        )
    for dim, window in zip(reduction.elements.dims, reduction.windows, strict=True):
        if rest := window.length - window.cells(window.taps(range(window.outputs))).stop:
            yield (
                f"The windows of {reduction.step!r} leave out the last {rest:,} of the {window.length:,} "
                f"positions along {dim!r}, which do not fill another."
            )


def _reaches_past_an_end(window: AxisWindow) -> bool:
    end = window.low + window.length * window.base_dilation
    return window.low > 0 or window.taps(range(window.outputs)).stop > end
