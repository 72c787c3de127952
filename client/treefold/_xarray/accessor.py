"""`x.treefold`: jobs, and the ops, groups and windows that xarray lacks."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xarray as xr

from treefold._array.nodes import constant
from treefold._array.reducing import Window
from treefold._array.running import sending
from treefold._job import Job
from treefold._plan import Plan
from treefold._xarray import groups, measures
from treefold._xarray.jobs import wanted_of
from treefold._xarray.scopes import Scope
from treefold._xarray.variables import is_lazy, rolling_window, variables_of
from treefold_engine.errors import invalid

if TYPE_CHECKING:
    from treefold._client import Client

T = TypeVar("T")

_latest: Callable[[], Client | None] = lambda: None  # noqa: E731


def note_client(client: Client) -> None:
    """Values in memory, such as those that a call had to download, go to the client that last opened any."""
    global _latest
    _latest = weakref.ref(client)


@xr.register_dataset_accessor("treefold")
@xr.register_dataarray_accessor("treefold")
class Treefold(Scope):
    def __init__(self, subject: xr.DataArray | xr.Dataset) -> None:
        clients = (each.data.node.client for each in variables_of(subject) if is_lazy(each))
        super().__init__(subject, constant(0, next(filter(None, clients), None) or _latest()))

    def submit(self, **fields: Any) -> Job:
        """Start the job and return at once. Its result has these labels and attributes."""
        return self._send(fields, lambda body: self._client._submit(body, 0), lasting=True)

    def plan(self, **fields: Any) -> Plan:
        """What the job would read, need and produce."""
        return self._send(
            fields, lambda body: Plan(self._client._opening("/v1/plans", body=body)), lasting=False
        )

    def to_job(self, **fields: Any) -> dict[str, Any]:
        """The job as JSON, for `treefold submit` or REST. Large arrays in it are uploaded."""
        return self._send(fields, lambda body: dict(json.loads(body)), lasting=True)

    @property
    def _client(self) -> Client:
        if self._anchor.client is None:
            raise invalid("These values are in memory, and no service is known. Use client.open(dataset).")
        return self._anchor.client

    def _send(self, fields: Mapping[str, Any], send: Callable[[bytes], T], lasting: bool) -> T:
        return sending(self._client, wanted_of(self._subject), fields, send, lasting)

    @property
    def _scope(self) -> Scope:
        return Scope(self._subject, self._anchor)

    def weighted(self, weights: xr.DataArray) -> Scope:
        return self._scope.weighted(weights)

    def sum_of_weights(self, dim: Any = None) -> Any:
        raise invalid("Give the weights first, as in x.treefold.weighted(w).sum_of_weights().")

    def groupby(self, group: Any = None, *, window: int | None = None, **groupers: Any) -> Scope:
        """As xarray's. With a `window`, each group also takes its neighbours' elements, round the circle."""
        return self._in_groups(self._subject.groupby(group, **groupers), window)

    def groupby_bins(self, group: Any, bins: Any, *arguments: Any, **options: Any) -> Scope:
        return self._in_groups(self._subject.groupby_bins(group, bins, *arguments, **options), None)

    def resample(self, indexer: Any = None, **options: Any) -> Scope:
        return self._in_groups(self._subject.resample(indexer, **options), None)

    def groupby_shapes(
        self, shapes: Any, by: str | None = None, *, cover: str = "fraction", dim: str = "shape"
    ) -> Scope:
        """Groups by polygons: a file that the service reads, a GeoDataFrame or a GeoJSON object."""
        from treefold._xarray.grids import grid_of
        from treefold._xarray.shapes import ShapesScope, shapes_of

        if dim in self._subject.dims:
            raise invalid(f"There is a dimension {dim!r} already. Name the new one with dim=.")
        if cover not in ("fraction", "center", "touched"):
            raise invalid(f"cover is 'fraction', 'center' or 'touched', not {cover!r}.")
        grid, found = grid_of(self._subject, "The array"), shapes_of(self._client, shapes, by)
        return ShapesScope(self._subject, self._anchor, _shapes=found, _grid=grid, _cover=cover, _dim=dim)

    def regrid(
        self,
        like: xr.DataArray | xr.Dataset | float,
        method: str = "conservative",
        *,
        min_coverage: float | None = None,
        weights: str | os.PathLike[str] | None = None,
    ) -> Any:
        """On the horizontal grid of `like`, or on a global one with cells of so many degrees."""
        from treefold._xarray.regridding import regridded

        options = {"method": method, "min_coverage": min_coverage, "weights": weights}
        return regridded(self._subject, self._client, like, options)

    def _in_groups(self, grouped: Any, window: int | None) -> Scope:
        keys = groups.keys_of(grouped)
        if window not in (None, 1):
            if len(keys) > 1:
                raise invalid("A window of groups goes with one key.")
            keys = [measures.with_neighbours(keys[0], grouped.groupers[0], window or 0)]
        return replace(self._scope, _grouped=grouped, _keys=keys)

    def rolling(
        self,
        dim: Mapping[Hashable, int] | None = None,
        min_periods: int | None = None,
        center: bool | Mapping[Hashable, bool] = False,
        *,
        wrap: bool = False,
        weights: Sequence[float] | Mapping[Hashable, Sequence[float]] | None = None,
        **sizes: int,
    ) -> Scope:
        """As xarray's. A centred window may `wrap` round the ends, and have `weights` for its taps."""
        rolling = self._subject.rolling(dim, min_periods, center, **sizes)
        if wrap and not all(rolling.center):
            raise invalid("A window that wraps is centred. Add center=True.")
        if weights is not None and not isinstance(weights, Mapping):
            if len(rolling.dim) > 1:
                raise invalid("Give the weights by dimension, as in weights={'lat': [1, 2, 1]}.")
            weights = {rolling.dim[0]: weights}
        taps = {name: np.asarray(each, float).tolist() for name, each in (weights or {}).items()}
        windows = {
            name: rolling_window(int(size), is_centred)._replace(wrap=wrap, weights=taps.pop(name, None))
            for name, size, is_centred in zip(rolling.dim, rolling.window, rolling.center, strict=True)
        }
        if taps or any(
            each.weights is not None and len(each.weights) != each.size for each in windows.values()
        ):
            raise invalid("The weights lie along the window's dimensions, with one for each tap.")
        return replace(self._scope, _windows=windows, _min_periods=min_periods)

    def coarsen(
        self,
        dim: Mapping[Hashable, int] | None = None,
        boundary: Any = "exact",
        side: Any = "left",
        **sizes: int,
    ) -> Scope:
        """As xarray's, with the mean of each block's labels."""
        subject, windows = self._subject, {}
        for name, size in [*(dim or {}).items(), *sizes.items()]:
            rest, is_left = (
                subject.sizes[name] % size,
                (side if isinstance(side, str) else side[name]) == "left",
            )
            if boundary == "trim" and not is_left:
                subject = subject.isel({name: slice(rest, None)})
            if boundary == "exact" and rest:
                raise invalid(f"{name!r} makes no whole blocks of {size}. Give boundary='trim' or 'pad'.")
            missing = -rest % size if boundary == "pad" else 0
            windows[name] = Window(size, size, *((0, missing) if is_left else (missing, 0)))
        coarse = xr.Dataset(coords=subject.coords)
        own = {name: each.size for name, each in windows.items() if name in coarse.dims}
        return Scope(
            subject,
            self._anchor,
            _windows=windows,
            _coarse=coarse.coarsen(own, boundary, side).mean() if own else coarse,
        )
