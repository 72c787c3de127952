"""What a job will produce, known before it runs."""

from dataclasses import dataclass
from typing import TypeAlias

from treefold_engine.dtypes import DType


@dataclass(frozen=True)
class Kept:
    """An axis of the selection, unchanged."""

    axis: int


@dataclass(frozen=True)
class Collapsed:
    """A reduced axis that `keepdims` left at length 1."""

    axis: int


@dataclass(frozen=True)
class Windowed:
    """Output `o` stands at position `(first + o * step) / scale` of the selection's axis.

    That is the window's last tap under `trailing`, else its centre. It may fall between two positions or
    beyond the ends.
    """

    axis: int
    first: int
    step: int
    scale: int


@dataclass(frozen=True)
class Groups:
    """The axis that holds a key's groups."""

    key: int = 0


@dataclass(frozen=True)
class Bins:
    edges: tuple[float, ...]


@dataclass(frozen=True)
class Quantiles:
    q: tuple[float, ...]


Origin: TypeAlias = Kept | Collapsed | Windowed | Groups | Bins | Quantiles


@dataclass(frozen=True)
class Output:
    name: str
    op: str
    dtype: DType
    shape: tuple[int, ...]
    dims: tuple[str, ...]
    origins: tuple[Origin, ...]
    """Where each axis comes from, and so its coordinate."""
    chunks: tuple[int, ...]
    """The stored result's chunk shape. Every task writes whole chunks."""
    unit_power: int | None
    """The output's unit is the source's to this power: 1 for a mean, 2 for a variance; None if neither."""
    compressed: bool = False
