"""Write the spool in any format but GeoPackage, batch by batch.

Importing this module loads pyarrow and pyogrio, which a GeoPackage does without.
"""

import json
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyogrio
import shapely
from pyarrow import parquet
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path

from rsisod.output.kml import write_kml
from rsisod.output.spool import Spool
from rsisod.output.table import write_table
from rsisod.vector.objects import Schema
from rsisod.vector.reprojection import cut_at_antimeridian

FAILURES = (DataLayerError, DataSourceError)
WKT_DECIMALS = 9  # a tenth of a millimetre, in degrees
ARROW_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), object: pa.string()}


def write_format(
    driver: str,
    spool: Spool,
    path: Path,
    layer: str,
    metadata: dict[str, str],
    classes: Sequence[str],
) -> None:
    """Write a new file in the format that GDAL calls `driver`."""
    if driver == "Parquet":
        _write_parquet(spool, path, metadata)
    elif driver == "GeoJSON":
        _write_geojson(spool, path, layer)
    elif driver == "KML":
        write_kml(_features(spool), path, layer, spool.schema, classes)
    elif driver == "CSV":
        _write_csv(spool, path)
    else:
        with _plain_route(path) as route:
            _write_with_gdal(driver, spool, route, layer, metadata)


@contextmanager
def _plain_route(path: Path) -> Iterator[Path]:
    """Yield a path to the same file that pyogrio does not split, as it does at a "!"."""
    if vsi_path(str(path)) == str(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link")
        link.symlink_to(path.parent)
        yield link / path.name


def _arrow_schema(spool: Spool) -> pa.Schema:
    fields = {name: ARROW_TYPES[kind] for name, kind in spool.schema.items()}
    return pa.schema({**fields, "geometry": pa.binary()})


def _batches(spool: Spool) -> Iterator[pa.RecordBatch]:
    schema = _arrow_schema(spool)
    for columns in spool.batches():
        # from_pandas reads NaN as null.
        arrays = [pa.array(columns[field.name], field.type, from_pandas=True) for field in schema]
        yield pa.record_batch(arrays, schema=schema)


def _write_parquet(spool: Spool, path: Path, metadata: dict[str, str]) -> None:
    column = {
        "encoding": "WKB",
        "geometry_types": ["Polygon"],
        # An explicit null, since an absent CRS would mean WGS 84.
        "crs": None if spool.crs is None else spool.crs.to_json_dict(),
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    schema = _arrow_schema(spool).with_metadata({**metadata, "geo": json.dumps(geo)})
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in _batches(spool):
            writer.write_batch(batch)


def _features(spool: Spool) -> Iterator[tuple[dict[str, Any], shapely.Geometry]]:
    """Yield each object's attributes and polygon, which in degrees stays within ±180°."""
    for batch in _batches(spool):
        polygons = shapely.from_wkb(batch["geometry"].to_pylist())
        if _in_degrees(spool):
            polygons = cut_at_antimeridian(polygons)
        rows = batch.drop_columns("geometry").to_pylist()
        yield from zip(rows, shapely.orient_polygons(polygons), strict=True)


def _in_degrees(spool: Spool) -> bool:
    return spool.crs is not None and spool.crs.is_geographic


def _write_csv(spool: Spool, path: Path) -> None:
    """Write the attributes, a point in each object, and its outline."""
    added = ["lon", "lat", "WKT"] if _in_degrees(spool) else ["x", "y", "WKT"]
    header = list(spool.schema)
    for index, name in enumerate(header):  # A user's column gives way, as readers go by these.
        if name.lower() in map(str.lower, added):
            while header[index] in spool.schema:
                header[index] += "_"
    rows = (
        (*row.values(), *_point_in(polygon), shapely.to_wkt(polygon, WKT_DECIMALS))
        for row, polygon in _features(spool)
    )
    write_table(path, [*header, *added], rows)


def _point_in(polygon: shapely.Geometry) -> list[float]:
    point = shapely.get_coordinates(shapely.point_on_surface(polygon))[0]
    return list(point.round(WKT_DECIMALS).tolist())


def _write_geojson(spool: Spool, path: Path, layer: str) -> None:
    """Write RFC 7946 from a spool in WGS 84."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "name": {json.dumps(layer)}, "features": [')
        separator = "\n"
        for row, polygon in _features(spool):
            file.write(
                f'{separator}{{"type": "Feature", '
                f'"properties": {json.dumps(row, ensure_ascii=False)}, '
                f'"geometry": {shapely.to_geojson(polygon)}}}'
            )
            separator = ",\n"
        file.write("\n]}\n")


def _write_with_gdal(
    driver: str, spool: Spool, path: Path, layer: str, metadata: dict[str, str]
) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        warnings.filterwarnings("ignore", "Normalized/laundered")  # a Shapefile's short names
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(_arrow_schema(spool), _batches(spool)),
            path,
            layer=layer,
            driver=driver,
            geometry_name="geometry",
            geometry_type="Polygon",
            crs=None if spool.crs is None else spool.crs.to_wkt(),
            encoding="UTF-8",
            layer_metadata=metadata,
        )
    # GDAL does not report every write that fails while it closes a file, so read the file back.
    with pyogrio.open_arrow(path, use_pyarrow=True, batch_size=8192) as (_, reader):
        count = sum(_count_whole(batch, spool.schema) for batch in reader)
    if count != spool.count:
        raise OSError(f"only {count} of {spool.count} objects reached the disk")


def _count_whole(batch: pa.RecordBatch, schema: Schema) -> int:
    """Count the rows that have a geometry, and the last attribute that is never null."""
    if batch.num_columns <= len(schema):
        return 0
    return len(batch.select([list(schema).index("scene"), len(schema)]).drop_null())
