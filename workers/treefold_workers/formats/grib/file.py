"""A GRIB file's variables and coordinates."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from treefold_engine.dtypes import F32
from treefold_workers.formats.container import Candidate, Container, StoredArray, require
from treefold_workers.formats.grib.grids import Grid, grid_of
from treefold_workers.formats.grib.headers import Field, file_attrs, variable_attrs
from treefold_workers.formats.grib.inventory import inventory_of
from treefold_workers.formats.grib.library import opened
from treefold_workers.formats.grib.messages import START, Messages
from treefold_workers.formats.grib.values import layout_of
from treefold_workers.formats.grib.variables import GribVariable, sort_fields
from treefold_workers.formats.layouts.layout import InMemory
from treefold_workers.storage import Stamp

_DATES = {"units": "seconds since 1970-01-01T00:00:00", "calendar": "proleptic_gregorian"}
_PRESSURE = {"standard_name": "air_pressure", "positive": "down"}
_DEPTH = {"standard_name": "depth", "units": "m", "positive": "down"}
_COORDINATE_ATTRS = {
    "number": {"standard_name": "realization", "units": "1"},
    "time": {"standard_name": "forecast_reference_time", **_DATES},
    "step": {"standard_name": "forecast_period", "units": "hours", "dtype": "timedelta64[ns]"},
    "valid_time": {"standard_name": "time", **_DATES},
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "isobaricInhPa": {**_PRESSURE, "units": "hPa"},
    "isobaricInPa": {**_PRESSURE, "units": "Pa"},
    "heightAboveGround": {"standard_name": "height", "units": "m", "positive": "up"},
    "hybrid": {"standard_name": "atmosphere_hybrid_sigma_pressure_coordinate", "positive": "down"},
    "depthBelowLand": _DEPTH,
    "depthBelowLandLayer": _DEPTH,
}


class Grib(Container):
    title = format = "GRIB"
    stands_alone = True

    def __init__(self, candidate: Candidate, stamp: Stamp) -> None:
        super().__init__(candidate)
        self._stamp, self._inventory = stamp, inventory_of(self.location, stamp)
        self._variables = sort_fields(self._inventory.fields, self._grid)

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.stamp is None or not START.search(candidate.head):
            return None
        require("grib", candidate.location, "eccodes")
        return cls(candidate, candidate.stamp)

    def _grid(self, field: Field) -> Grid:
        def message() -> bytes:
            with opened(self._inventory.headers[field.quantity], is_header=True) as header:
                self.check_chunk(str(self.location), F32.itemsize * (header.get("numberOfPoints", int) or 0))
            with self.location.open(self._stamp) as file:
                messages = Messages(file)
                found = messages.at(field.start)
                is_shared = len(found.fields) > 1
                return (
                    messages.alone(found, field.part) if is_shared else file.read(found.start, found.length)
                )

        return grid_of(field.quantity.grid, str(self.location), message)

    def _read_attrs(self) -> dict[str, Any]:
        return file_attrs(next(iter(self._inventory.headers.values())))

    def _list_names(self) -> list[str]:
        return [*self._variables, *self._coordinates]

    @cached_property
    def _coordinates(self) -> dict[str, tuple[GribVariable, str]]:
        """A variable that has each, and what it is to that one."""
        return {
            each.names[key]: (each, key)
            for each in self._variables.values()
            for key in (*each.axes, *each.grid.coordinates, "valid_time")
        }

    def _read_array(self, name: str) -> StoredArray | None:
        if name in self._coordinates:
            variable, key = self._coordinates[name]
            dims, values = variable.coordinates()[key]
            usual = variable.usual_name(key)
            attrs = {"long_name": usual, **_COORDINATE_ATTRS.get(usual, {})}
            if usual.startswith("depthBelowLand") and self._is_first_edition(variable):
                attrs["units"] = "cm"
            named = tuple(variable.names[dim] for dim in dims)
            return StoredArray(
                self.title_of(name), values.shape, values.dtype, partial(InMemory, values), named, attrs
            )
        found = self._variables.get(name) or self._by_long_name(name)
        return self._data(name, found) if found else None

    def _is_first_edition(self, variable: GribVariable) -> bool:
        return self._inventory.headers[variable.quantity][7] == 1

    def _by_long_name(self, name: str) -> GribVariable | None:
        """Other files of a glob may have the variable on more types of level than this one."""
        found = [each for each in self._variables.values() if name in each.long_names]
        return found[0] if len(found) == 1 else None

    def _data(self, name: str, variable: GribVariable) -> StoredArray:
        attrs = variable_attrs(self._inventory.headers[variable.quantity])
        coordinates = (*variable.axes, *variable.grid.coordinates, "valid_time")
        attrs |= {"coordinates": " ".join(map(variable.names.__getitem__, coordinates))}
        attrs["_FillValue"] = np.float32("nan")
        dims = tuple(variable.names[dim] for dim in (*variable.dims, *variable.grid.dims))
        lengths, grid = [len(variable.axes[dim]) for dim in variable.dims], variable.grid.scanning.shape
        self.check_chunk(self.title_of(name), F32.itemsize * int(np.prod(grid)))
        layout = partial(layout_of, variable, self.location, self._stamp, self._inventory.is_from_index)
        chunks = (*[1] * len(lengths), *grid)
        return StoredArray(self.title_of(name), (*lengths, *grid), F32, layout, dims, attrs, chunks)
