"""An HDF5 file's datasets, with NetCDF 4's dimensions where it has them."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Hashable
from contextlib import suppress
from functools import cached_property, partial
from math import prod
from typing import Any, Self

import numpy as np

from treefold_engine.chunking import part_of
from treefold_engine.dimensions import with_placeholders
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.formats.container import Candidate, Container, StoredArray, parsing
from treefold_workers.formats.hdf5.layouts import layout_of
from treefold_workers.formats.hdf5.library import Hdf5File
from treefold_workers.formats.layouts.layout import Layout
from treefold_workers.formats.netcdf import as_text, attribute, default_fill

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_RENAMED = "_nc4_non_coord_"
"""Marks a variable that has a dimension's name without being its coordinate."""
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_NETCDF_ATTRS = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates")
_BOOKKEEPING = {*_NETCDF_ATTRS, "CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"}


class Hdf5(Container):
    title = "NetCDF 4, HDF5"
    stands_alone = True

    def __init__(self, candidate: Candidate, file: Hdf5File) -> None:
        super().__init__(candidate)
        self._file = file
        self._lengths: dict[str, int] = {}
        with file.open() as root:
            self._is_netcdf = _is_marked(root)
        self.format = "NetCDF 4" if self._is_netcdf else "HDF5"

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.stamp and _has_signature(candidate):
            return cls(candidate, Hdf5File(candidate.location, candidate.stamp))
        return None

    def _read_attrs(self) -> dict[str, Any]:
        return self.attrs_of_group("/")

    def some_attrs(self, names: Collection[str]) -> dict[str, Any]:
        """Model output has dozens, which take as long to read as all else that a survey wants."""
        with self._file.open() as root:
            return _attrs(root, names)

    def attrs_of_group(self, path: str) -> dict[str, Any]:
        with self._file.open() as root:
            return _attrs(root[path])

    @cached_property
    def signature(self) -> Hashable:
        """Its links, since to tell which are variables each would have to be opened."""
        links: list[str] = []
        with parsing(self.location, self.format), self._file.open() as root:
            root.visit_links(links.append)
        return tuple(link.replace(_RENAMED, "") for link in links)

    def _list_names(self) -> list[str]:
        import h5py

        with self._file.open() as root:
            links: dict[str, Any] = {}
            root.visititems_links(links.__setitem__)
            return [
                name.replace(_RENAMED, "")
                for name, link in links.items()
                if isinstance(link, h5py.ExternalLink)
                or (isinstance(link, h5py.HardLink) and _is_variable(root[name]))
                or (isinstance(link, h5py.SoftLink) and self._leads_to_variable(root, name))
            ]

    def _leads_to_variable(self, root: Any, name: str) -> bool:
        try:
            return _is_variable(self._file.dataset(root, name))
        except TreefoldError:  # Choosing it gives the reason.
            return True

    def _read_array(self, name: str) -> StoredArray | None:
        group, leaf = posixpath.split(name)
        with self._file.open() as root:
            for path in (name, posixpath.join(group, _RENAMED + leaf)):
                dataset = self._file.dataset(root, path)
                if dataset is not None and _is_variable(dataset):
                    return self._described(root, dataset, path, self.title_of(name))
        return None

    def _described(self, root: Any, dataset: Any, path: str, title: str) -> StoredArray:
        import h5py

        scales = _scales(root, dataset)
        is_netcdf = self._is_netcdf or any(map(_is_marked, (dataset, *filter(None, scales))))
        shape = dataset.shape
        if is_netcdf:
            shape = tuple(map(partial(self._full_length, root), shape, dataset.maxshape, scales))
        attrs = _attrs(dataset)
        default = default_fill(dataset.dtype, shape != dataset.shape, dataset.is_scale) if is_netcdf else None
        declared = attrs.get("_FillValue")
        unwritten = declared if is_netcdf and isinstance(declared, np.number) else default
        array = StoredArray(
            title,
            shape,
            dataset.dtype,
            partial(self._layout, path, shape, title, unwritten),
            _dims(dataset, scales),
            attrs,
            dataset.chunks,
            is_netcdf,
            default,
            fill=dataset.fillvalue if not is_netcdf and dataset.dtype.kind in "iuf" else None,
        )
        text = h5py.check_string_dtype(dataset.dtype)
        if text is None:
            return array
        return as_text(array, None if text.length else partial(self._read_strings, path, shape))

    def _full_length(self, root: Any, length: int, most: int | None, scale: Any) -> int:
        """An unlimited dimension is as long as the longest of its variables."""
        if most is not None or scale is None or scale.is_virtual:
            return length
        if scale.name not in self._lengths:
            users = [(root[reference], axis) for reference, axis in scale.attrs.get("REFERENCE_LIST", ())]
            lengths = [user.shape[axis] for user, axis in users if not user.is_virtual]
            self._lengths[scale.name] = int(max([scale.shape[0], *lengths]))
        return max(length, self._lengths[scale.name])

    def _layout(self, path: str, shape: tuple[int, ...], title: str, unwritten: np.generic | None) -> Layout:
        with self._file.open() as root:
            dataset = self._file.dataset(root, path)
            assert dataset is not None
            if dataset.dtype.kind not in "biufcS":
                raise unreadable(
                    f"Cannot read {title}: it has the dtype {dataset.dtype}. Store plain numbers."
                )
            self.check_chunk(title, prod(dataset.chunks or ()) * dataset.dtype.itemsize)
            return layout_of(self._file, dataset, shape, title, unwritten)

    def _read_strings(self, path: str, shape: tuple[int, ...]) -> Array:
        strings = np.full(shape, b"", object)
        with self._file.open() as root:
            dataset = self._file.dataset(root, path)
            assert dataset is not None
            part_of(strings, map(slice, dataset.shape))[...] = dataset[...]
        return strings


def _has_signature(candidate: Candidate) -> bool:
    """It comes first, or after a user block of 512 bytes or any higher power of two."""
    if candidate.head.startswith(_SIGNATURE):
        return True
    with candidate.location.open(candidate.stamp) as file:
        places = (2**power for power in range(9, (file.size - len(_SIGNATURE)).bit_length()))
        return any(file.read(place, len(_SIGNATURE)) == _SIGNATURE for place in places)


def _is_marked(node: Any) -> bool:
    return any(name in node.attrs for name in _NETCDF_ATTRS)


def _is_variable(node: Any) -> bool:
    import h5py

    if not isinstance(node, h5py.Dataset):
        return False
    if node.is_virtual:
        return True  # Asking for its shape may open other files. Choosing it is refused.
    is_bare = "NAME" in node.attrs and str(attribute(node.attrs["NAME"])).startswith(_BARE_DIMENSION)
    return node.shape is not None and not is_bare


def _attrs(node: Any, names: Collection[str] | None = None) -> dict[str, Any]:
    attrs, stored = {}, node.attrs
    for name in stored if names is None else filter(stored.__contains__, names):
        if name not in _BOOKKEEPING:
            with suppress(OSError, TypeError):  # A type that NumPy lacks.
                value = attribute(stored[name])
                if isinstance(value, str | list | np.generic | np.ndarray):
                    attrs[name] = value
    return attrs


def _scales(root: Any, dataset: Any) -> list[Any]:
    """Per axis, the dataset that stands for its dimension, or None."""
    rank = dataset.ndim
    if "DIMENSION_LIST" in dataset.attrs:
        return [root[attached[-1]] if len(attached) else None for attached in dataset.attrs["DIMENSION_LIST"]]
    if not (rank and dataset.is_scale):
        return [None] * rank
    # No scale can be attached to another, so NetCDF numbers a coordinate's further dimensions.
    numbers = np.ravel(dataset.attrs.get("_Netcdf4Coordinates", [-1] * rank))
    return [dataset, *(_numbered(dataset.parent, number) for number in numbers[1:])]


def _numbered(group: Any, number: int) -> Any:
    import h5py

    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            node = group[name]
            if isinstance(node, h5py.Dataset) and node.is_scale and node.attrs.get("_Netcdf4Dimid") == number:
                return node
    return None if group.name == "/" else _numbered(group.parent, number)


def _dims(dataset: Any, scales: list[Any]) -> tuple[str, ...] | None:
    is_labelled = not all(scales) and "DIMENSION_LABELS" in dataset.attrs
    labels = dataset.attrs["DIMENSION_LABELS"] if is_labelled else [""] * len(scales)
    names = [
        attribute(label) if scale is None else posixpath.basename(scale.name or "")
        for scale, label in zip(scales, labels, strict=True)
    ]
    if names and not any(names):
        return None
    return with_placeholders(names)
