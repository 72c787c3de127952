"""Two polygons and two stations, as files and as jobs name them."""

import json

from shapely import box

from tests.support.grids import collection

SHAPES = {"north": box(-40, 10, 70, 50), "south": box(100, -60, 130, -5)}
BY_SHAPES = {"shapes": "lands.geojson", "by": "NAME"}
SITES = {"sites": {"uri": "sites.csv", "index": "name"}}
AT_SITES = "v.interp(lat=sites.lat, lon=sites.lon)"


def write_places(folder, shapes=SHAPES, lat=47):
    (folder / "lands.geojson").write_text(json.dumps(collection(shapes)))
    (folder / "sites.csv").write_text(f"Name;Latitude;Longitude\nBern;{lat};7,4\nLima;-12;-77\n")
