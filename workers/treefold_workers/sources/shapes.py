"""Reading polygons from GeoJSON, shapefiles and GeoPackages.

GDAL sees only copies of bytes that the job may read, and only in the two formats that lead to no other file.
"""

from __future__ import annotations

import io
import json
import re
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import brief, human_bytes, invalid, suggest, too_large, unreadable
from treefold_engine.settings import GIB
from treefold_engine.space import sphere
from treefold_engine.space.features import MOST_FEATURES, Features
from treefold_workers.formats.container import parsing
from treefold_workers.storage import Access, Location

MOST_BYTES = GIB
_SIDECARS = ("shx", "dbf", "prj", "cpg")
_SHAPEFILE, _SQLITE, _ZIP = b"\0\0\x27\x0a", b"SQLite format 3\0", b"PK\x03\x04"
_CODE = re.compile(r"(?:urn:ogc:def:crs:)?(EPSG|ESRI|OGC):(?:[\d.]*:)?(\w+)", re.IGNORECASE)
_GEOMETRIES = ("Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString", "MultiLineString")
_AT_ONCE = 2**14


def read_shapes(given: str | Mapping[str, Any], by: str | None, access: Access, field: str) -> Features:
    sphere.require_geo("Grouping by shapes", "shapely", "pyogrio", "pyproj")
    if not isinstance(given, str):
        with parsing(f"'{field}'", "GeoJSON"):
            return _from_geojson(json.dumps(given).encode(), by)
    location = access.readable(given, field)
    content = _content(location)
    if content is None:
        raise location.missing()
    if content.startswith(_SQLITE):
        with parsing(location, "GeoPackage"):
            return _by_gdal({"gpkg": content}, by, location)
    if content.startswith(_ZIP):
        with parsing(location, "zipped shapefile"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _from_zip(archive, by, location)
    if content.startswith(_SHAPEFILE):
        stem = given.rpartition(".")[0]
        with parsing(location, "shapefile"):
            return _from_shapefile(
                content, lambda suffix: _content(access.readable(f"{stem}.{suffix}", field)), by, location
            )
    with parsing(location, "GeoJSON, nor a shapefile or a GeoPackage"):
        return _from_geojson(content, by)


def _check_size(size: int, name: object) -> None:
    if size > MOST_BYTES:
        raise too_large(
            f"{name} takes {human_bytes(size)}; shapes may take {human_bytes(MOST_BYTES)}. Simplify them."
        )


def _content(location: Location) -> bytes | None:
    stamp = location.stamp()
    if stamp is None:
        return None
    _check_size(stamp.size, location)
    with location.open(stamp) as file:
        return bytes(file.read(0, stamp.size))


def _from_zip(archive: zipfile.ZipFile, by: str | None, location: Location) -> Features:
    members = {
        each.filename: each for each in archive.infolist() if PurePosixPath(each.filename).name[:1] != "."
    }
    names = [name for name in members if name.lower().endswith(".shp")]
    if len(names) != 1:
        raise unreadable(f"{location} holds {len(names)} shapefiles. Unzip it, and name one.")

    def member(suffix: str) -> bytes | None:
        found = members.get(names[0][:-3] + suffix)
        _check_size(found.file_size if found else 0, location)
        return archive.read(found) if found else None

    return _from_shapefile(member(names[0][-3:]) or b"", member, by, location)


def _from_shapefile(
    content: bytes, sidecar: Callable[[str], bytes | None], by: str | None, location: Location
) -> Features:
    found = {suffix: sidecar(suffix) or sidecar(suffix.upper()) for suffix in _SIDECARS}
    if not content.startswith(_SHAPEFILE):
        raise ValueError("it does not start as one")
    for suffix in ("shx", "dbf") if by else ("shx",):
        if found[suffix] is None:
            raise unreadable(f"{location} lacks its .{suffix} file. Keep a shapefile's parts together.")
    parts = {"shp": content} | {suffix: each for suffix, each in found.items() if each}
    return _by_gdal(parts, by, location)._replace(run_clockwise=True)


def _by_gdal(parts: Mapping[str, bytes], by: str | None, location: Location) -> Features:
    """`parts` are by suffix, with the main one first."""
    import pyogrio
    from pyproj import CRS

    with tempfile.TemporaryDirectory() as folder:
        for suffix, content in parts.items():
            Path(folder, f"shapes.{suffix}").write_bytes(content)
        path = f"{folder}/shapes.shp" if "shp" in parts else f"GPKG:{folder}/shapes.gpkg"
        layers = [
            name for name, kind in pyogrio.list_layers(path) if kind and not re.search("Point|Line", kind)
        ]
        if len(layers) != 1:
            names = f": {brief(layers)}. Save the one that you want as a file of its own" * bool(layers)
            raise invalid(f"{location} has {len(layers)} layers of polygons{names}.")
        about = pyogrio.read_info(path, layers[0])
        columns = [] if by is None else [_property(by, about["fields"].tolist())]
        _, _, geometries, values = pyogrio.raw.read(
            path,
            layers[0],
            columns=columns,
            force_2d=True,
            max_features=min(MOST_FEATURES + 1, max(1, about["features"])),
        )
    crs = CRS(about["crs"]) if about["crs"] else None
    name = sphere.name_of(crs) if crs and not crs.is_engineering else None
    return Features(geometries, _labels(values[0].tolist(), by) if by else None, name)


def _property(by: str, known: Sequence[str]) -> str:
    alike = [name for name in known if name.casefold() == by.casefold()]
    if by not in known and len(alike) != 1:
        raise invalid(f"The shapes have no property {brief(by)}. {suggest(by, known)}")
    return by if by in known else alike[0]


def _labels(values: Sequence[Any], by: str) -> Array:
    for number, value in enumerate(values):
        if value is None or value != value or value == "":
            raise invalid(
                f"Feature {number:,} has no {brief(by)}. Give it one, or group by another property."
            )
    are_numbers = all(isinstance(each, int | float) and abs(each) < 2**63 for each in values)
    if not are_numbers and max(map(len, map(str, values))) * len(values) > MOST_BYTES // 4:
        raise too_large(f"The labels in {brief(by)} are too long. Group by a shorter property.")
    return np.array(values if are_numbers else list(map(str, values)))


def _from_geojson(content: bytes, by: str | None) -> Features:
    import shapely

    def packed(entry: dict[str, Any]) -> Any:
        """A geometry as text, which takes a tenth of the memory of its lists."""
        if entry.get("type") not in _GEOMETRIES or "coordinates" not in entry:
            return entry
        return {"text": json.dumps(entry), "crs": entry.get("crs")}

    def text_of(geometry: Any) -> str | None:
        if geometry is None or "text" in geometry:
            return geometry and str(geometry["text"])
        members = ",".join(filter(None, map(text_of, geometry["geometries"])))
        return f'{{"type": "GeometryCollection", "geometries": [{members}]}}'

    root = json.loads(content, object_hook=packed)
    kind = root.get("type")
    if kind not in ("FeatureCollection", "Feature", "GeometryCollection") and "text" not in root:
        raise ValueError(f"its type is {brief(kind)}")
    features = (
        root["features"]
        if kind == "FeatureCollection"
        else [root if kind == "Feature" else {"geometry": root}]
    )
    texts = np.array([text_of(each["geometry"]) for each in features], object)
    parts = np.array_split(texts, 1 + len(texts) // _AT_ONCE)
    geometries = np.concatenate(
        [shapely.to_wkb(shapely.from_geojson(part), output_dimension=2) for part in parts]
    )
    labels = None
    if by is not None and features:
        known = dict.fromkeys(name for each in features for name in each.get("properties") or ())
        name = _property(by, [*known, *["id"] * ("id" in features[0] and "id" not in known)])
        owners = ((each.get("properties") or {}) if name in known else each for each in features)
        labels = _labels([each.get(name) for each in owners], by)
    return Features(geometries, labels, _named_crs(root["crs"]) if root.get("crs") else None)


def _named_crs(member: Mapping[str, Any]) -> str:
    """By its code, or as WKT. In other text, PROJ would follow the names of files."""
    from pyproj import CRS

    name = str(member.get("properties", {}).get("name"))
    code = _CODE.fullmatch(name)
    return sphere.name_of(CRS.from_authority(code[1].upper(), code[2]) if code else CRS.from_wkt(name))
