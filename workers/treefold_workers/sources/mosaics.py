"""Images on one lattice of pixels whose edges differ. Each is placed on their union."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid
from treefold_engine.labels.variable import Variable
from treefold_workers.formats.container import Container, Extent
from treefold_workers.sources.fitting import common_dtype
from treefold_workers.sources.placed import place

_SLIVER = 0.01
"""Of a pixel. Writers round their corners."""
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-_./]?\d{2,3}){0,2}(?!\d)")


class Lattice:
    def __init__(self, files: Sequence[Container], starts: Array, shapes: Array) -> None:
        self._locations = [file.location for file in files]
        self.starts, self._stops = starts, starts + shapes
        self.shape = tuple(self._stops.max(0).tolist())

    @classmethod
    def of(cls, files: Sequence[Container]) -> Lattice | None:
        """None unless they are images whose edges differ. If they are, each gets the union's coordinates."""
        extents = [extent for file in files if (extent := file.extent)]
        if len(extents) < len(files):
            return None
        corners, pixels, shapes = map(np.array, zip(*extents, strict=True))
        near, far = (corners - corners[0]) / pixels[0], (corners + pixels * shapes - corners[0]) / pixels[0]
        starts = np.rint(near)
        fits = ((abs(near - starts) <= _SLIVER) & (abs(far - starts - shapes) <= _SLIVER)).all(1)
        if not fits.all():
            raise invalid(
                f"The files do not fit together: the pixels of {files[fits.argmin()].location} do not "
                f"coincide with those of {files[0].location}. Warp them to one grid."
            )
        if not starts.any() and (shapes == shapes[0]).all():
            return None
        lattice = cls(files, (starts - starts.min(0)).astype(int), shapes)
        corner = tuple(corners[starts.argmin(0), [0, 1]].tolist())
        for file in files:
            file.extend_to(Extent(corner, extents[0].pixel, lattice.shape))
        return lattice

    def check_are_tiles(self, files: Sequence[int]) -> None:
        """Nothing says that they are of one date. Tiles may share a margin, but scenes share much more."""
        starts, stops = self.starts[files], self._stops[files]
        areas = (stops - starts).prod(1)
        dates = [_DATE.findall(str(self._locations[file])) for file in files]
        are_of_one_date = all(each == dates[0] for each in dates)
        for number in range(1, len(files)):
            sides = np.minimum(stops[:number], stops[number]) - np.maximum(starts[:number], starts[number])
            allowed = np.minimum(areas[:number], areas[number]) // 2 * are_of_one_date
            if len(others := np.flatnonzero(sides.clip(0).prod(1) > allowed)):
                first, second = (self._locations[files[each]] for each in (others[0], number))
                raise invalid(
                    f"{first} and {second} cover the same ground, so they may be scenes of different dates. "
                    "Set `concat` to a new dimension to stack them, or `overlap` to 'first' or 'last' to "
                    "make one mosaic."
                )


class Mosaic(Variable):
    """A band of the files of one date. They are given by their numbers, the one that counts first."""

    def __init__(self, parts: Mapping[int, Variable], axes: Mapping[int, Variable], lattice: Lattice) -> None:
        """`axes` has a variable of each file of that date, even if it lacks this band."""
        self._parts, self._axes, self._lattice = parts, axes, lattice
        first = self._first = next(iter(parts.values()))
        self.title, self.name, self.dims, self.attrs = first.title, first.name, first.dims, first.attrs
        self.shape, self.remote, self.warnings = lattice.shape, first.remote, []

    @cached_property
    def source(self) -> Source:
        parts = list(self._parts.values())
        starts = self._lattice.starts[list(self._parts)]
        source = place([part.source for part in parts], starts, self.shape, common_dtype(parts))
        self.warnings += [warning for part in parts for warning in part.warnings][:5]
        return source

    def in_each_file(self) -> Sequence[Variable]:
        return list(self._parts.values())

    def coordinate_names(self) -> list[str]:
        return list(dict.fromkeys([*(self.dims or ()), *self._first.coordinate_names()]))

    def sibling_names(self) -> list[str]:
        return self._first.sibling_names()

    def find(self, name: str) -> Variable | None:
        if (own := self._first.find(name)) and own.dims != self.dims:
            return own
        found = {file: band for file, axis in self._axes.items() if (band := axis.find(name))}
        return Mosaic(found, self._axes, self._lattice) if found else None
