"""Values that deserve a warning if a job meets them, which metadata alone cannot tell."""

from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.planning.stages import Remark


class Equal(NamedTuple):
    value: np.generic
    remark: Remark

    def is_in(self, values: Array) -> bool:
        return bool(np.any(values == self.value))


class Outside(NamedTuple):
    """Beyond a limit, and not one of the `markers`."""

    low: np.generic | None
    high: np.generic | None
    markers: tuple[np.generic, ...]
    remark: Remark

    def is_in(self, values: Array) -> bool:
        for is_beyond, limit in ((np.less, self.low), (np.greater, self.high)):
            if limit is None:
                continue
            found = is_beyond(values, limit)
            for marker in self.markers:
                if is_beyond(marker, limit):
                    found &= values != marker
            if found.any():
                return True
        return False


Suspect: TypeAlias = Equal | Outside
