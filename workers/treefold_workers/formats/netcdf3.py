"""NetCDF's classic formats: CDF-1, CDF-2 (64-bit offsets) and CDF-5 (64-bit data).

The header is parsed here since SciPy's reader lacks CDF-5 and ranged reads, and netCDF4 is not thread-safe.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from treefold_engine.dtypes import DType, native
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.formats.netcdf import as_text, attribute, default_fill
from treefold_workers.storage import File

_VARIANTS = {b"CDF\x01": "classic", b"CDF\x02": "64-bit offset", b"CDF\x05": "CDF-5"}
_TYPES = dict(enumerate(("i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"), 1))
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_LONGEST_HEADER = 256 * MIB


class _Declared(NamedTuple):
    name: str
    dims: tuple[str, ...]
    lengths: tuple[int, ...]
    """0 for the record dimension."""
    attrs: dict[str, Any]
    dtype: DType
    offset: int

    @property
    def has_records(self) -> bool:
        return self.lengths[:1] == (0,)

    @property
    def record_bytes(self) -> int:
        return prod(self.lengths[1:]) * self.dtype.itemsize


class _HeaderReader:
    def __init__(self, file: File, head: bytes) -> None:
        self._file, self._content, self._position = file, head, 4
        self._count_bytes = 8 if head[3] == 5 else 4
        self._offset_bytes = 4 if head[3] == 1 else 8
        records = self._count()
        self.records = None if records == 256**self._count_bytes - 1 else records
        """None for a file that was streamed, whose size must tell."""
        self._dimensions = [(self._name(), self._count()) for _ in self._items(_DIMENSIONS)]
        self.attrs = self._attrs()
        self.variables = [self._variable() for _ in self._items(_VARIABLES)]

    def _take(self, length: int) -> bytes:
        start, self._position = self._position, self._position + _padded(length)
        if self._position > len(self._content):
            if self._position > _LONGEST_HEADER:
                raise ValueError("its header never ends")
            wanted = max(self._position, min(self._file.size, 8 * len(self._content)))
            self._content += self._file.read(len(self._content), wanted - len(self._content))
        return self._content[start : start + length]

    def _number(self, length: int) -> int:
        return int.from_bytes(self._take(length), "big")

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _name(self) -> str:
        name = self._take(self._count()).decode(errors="replace")
        if not name:
            raise ValueError("a name is empty")
        return name

    def _items(self, tag: int) -> Iterator[int]:
        found, count = self._number(4), self._count()
        if found != tag and (found or count):
            raise ValueError(f"its header has the tag {found} where {tag} belongs")
        return iter(range(count))

    def _attrs(self) -> dict[str, Any]:
        attrs = {}
        for _ in self._items(_ATTRIBUTES):
            name, dtype = self._name(), np.dtype(_TYPES[self._number(4)])
            content = self._take(self._count() * dtype.itemsize)
            is_text = dtype.kind == "S"
            attrs[name] = attribute(
                content if is_text else np.frombuffer(content, dtype).astype(native(dtype))
            )
        return attrs

    def _variable(self) -> _Declared:
        name, rank = self._name(), self._count()
        if rank > 1024:
            raise ValueError(f"{name} claims {rank} dimensions")
        dimensions = [self._dimensions[self._count()] for _ in range(rank)]
        dims = tuple(dim for dim, _ in dimensions)
        lengths = tuple(length for _, length in dimensions)
        if 0 in lengths[1:]:
            raise ValueError(f"the record dimension of {name} is not its first")
        attrs = self._attrs()
        dtype = np.dtype(_TYPES[self._number(4)])
        self._count()  # The variable's size, which overflows for large ones.
        return _Declared(name, dims, lengths, attrs, dtype, self._number(self._offset_bytes))


def _padded(length: int) -> int:
    return length + -length % 4


class NetCdf3(Container):
    title = "NetCDF 3"
    stands_alone = True

    def __init__(self, candidate: Candidate, file: File) -> None:
        super().__init__(candidate)
        self.format = f"NetCDF 3 ({_VARIANTS[candidate.head[:4]]})"
        header = _HeaderReader(file, candidate.head)
        self._stamp, self._attrs = file.stamp, header.attrs
        self._variables = {variable.name: variable for variable in header.variables}
        # Record variables take turns, each padded; one that is alone is not.
        recorded = [variable for variable in header.variables if variable.has_records]
        sizes = [variable.record_bytes for variable in recorded]
        self._record_bytes = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
        self._records = header.records or 0
        if header.records is None and recorded:
            self._records = max(0, file.size - recorded[0].offset) // self._record_bytes

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.head[:4] not in _VARIANTS:
            return None
        with candidate.location.open(candidate.stamp) as file:
            container = cls(candidate, file)
        needed = max((container._layout(each).end for each in container._variables.values()), default=0)
        if needed > file.size:
            raise unreadable(
                f"{candidate.location} is truncated: it has {file.size:,} bytes, but its header describes "
                f"{needed:,}. Copy or write it again."
            )
        return container

    def _list_names(self) -> list[str]:
        return list(self._variables)

    def _read_attrs(self) -> dict[str, Any]:
        return self._attrs

    def _layout(self, variable: _Declared) -> Contiguous:
        shape, strides = variable.lengths, packed_strides(variable.lengths, variable.dtype.itemsize)
        if variable.has_records:
            shape, strides = (self._records, *shape[1:]), (self._record_bytes, *strides[1:])
        return Contiguous(self.location, self._stamp, variable.offset, shape, variable.dtype, strides)

    def _read_array(self, name: str) -> StoredArray | None:
        variable = self._variables.get(name)
        if variable is None:
            return None
        layout = self._layout(variable)
        array = StoredArray(
            self.title_of(name),
            layout.shape,
            layout.dtype,
            lambda: layout,
            variable.dims,
            variable.attrs,
            is_netcdf=True,
            default_fill=default_fill(variable.dtype, is_dimension=variable.dims == (name,)),
        )
        return as_text(array) if variable.dtype.kind == "S" else array
