"""Write objects as a layer, in the format that the file's extension names."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from pyproj import CRS

from rsisod.errors import OutputError
from rsisod.output.geopackage import check_geopackage, write_geopackage
from rsisod.output.spool import Spool
from rsisod.output.staging import check_file, publish, staging, writing
from rsisod.output.style import style_for
from rsisod.paths import StrPath
from rsisod.scene import Georeference
from rsisod.vector.objects import Objects, Schema, schema_of

DRIVERS = {
    ".gpkg": "GPKG",
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".parquet": "Parquet",
    ".geoparquet": "Parquet",
    ".fgb": "FlatGeobuf",
    ".shp": "ESRI Shapefile",
    ".csv": "CSV",
    ".kml": "KML",
}
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qpj", ".qix", ".sbn", ".sbx")


class Writer:
    """Takes objects as they are finished and keeps them on disk. Made by `open_writer`."""

    def __init__(self, path: Path, spool: Spool) -> None:
        self._path = path
        self._spool = spool

    def write(self, objects: Objects) -> None:
        """Add objects, in any CRS."""
        if len(objects):
            objects = objects.to_crs(self._spool.crs)
            with writing(self._path):
                self._spool.append(objects)


def check_output(
    path: StrPath, *, layer: str, overwrite: bool, inputs: Collection[Path] = ()
) -> None:
    """Refuse a layer that cannot be written, or whose writing would lose data.

    Raises:
        OutputError: With the cause and the remedy.
    """
    path = Path(path)
    if _driver(path) == "GPKG":
        check_file(path, overwrite=True, inputs=inputs, in_place=True)
        with writing(path):
            check_geopackage(path, layer, overwrite)
    else:
        for file in [path, *_sidecars(path)]:
            check_file(file, overwrite=overwrite, inputs=inputs)


@contextmanager
def open_writer(
    path: StrPath,
    *,
    layer: str,
    georef: Georeference,
    classes: Sequence[str],
    overwrite: bool,
    metadata: dict[str, str],
    more_columns: Schema | None = None,
) -> Iterator[Writer]:
    """Stream objects to a layer, which appears, whole, only if the block ends without error.

    Args:
        path: The output. Its extension chooses the format.
        layer: The layer's name.
        georef: Decides the layer's columns and its CRS, unless the format is in WGS 84.
        classes: The classes that its style shows.
        overwrite: Whether to replace the file or, in a GeoPackage, the layer.
        metadata: Items to store with the layer, where the format has room for them.
        more_columns: Those that the objects have beyond the usual ones.

    Raises:
        OutputError: The output cannot be written. What was there before is unchanged.
    """
    path = Path(path)
    check_output(path, layer=layer, overwrite=overwrite)
    driver, crs = _driver(path), georef.crs
    if driver in ("GeoJSON", "KML") and not georef.on_earth:
        raise OutputError(
            f"cannot write {path}: {driver} is in longitude and latitude, and the scene has no "
            "CRS on the Earth; assign one with --crs, or write a .gpkg"
        )
    if driver in ("GeoJSON", "KML", "CSV") and georef.on_earth:
        crs = CRS.from_epsg(4326)
    with staging(path) as folder:
        with writing(path):
            spool = Spool(folder / "spool.sqlite", crs, schema_of(georef) | (more_columns or {}))
        with closing(spool):
            yield Writer(path, spool)
            if driver == "GPKG":
                with writing(path):
                    style = style_for(classes)
                    write_geopackage(spool, path.resolve(), layer, overwrite, metadata, style)
            else:
                _write_file(spool, path, layer, overwrite, metadata, classes)


def _write_file(
    spool: Spool,
    path: Path,
    layer: str,
    overwrite: bool,
    metadata: dict[str, str],
    classes: Sequence[str],
) -> None:
    from rsisod.output.formats import FAILURES, write_format

    staged = spool.path.with_name(f"new{path.suffix.lower()}")
    with writing(path, *FAILURES):
        write_format(_driver(path), spool, staged, layer, metadata, classes)
        # A long run gives someone else time to take the name.
        check_output(path, layer=layer, overwrite=overwrite)
        sidecars = {file: staged.with_suffix(file.suffix) for file in _sidecars(path)}
        publish(staged, path.resolve(), sidecars)


def _driver(path: Path) -> str:
    if path.suffix.lower() not in DRIVERS:
        raise OutputError(f"{path} names no known format: end it with {', '.join(DRIVERS)}")
    return DRIVERS[path.suffix.lower()]


def _sidecars(path: Path) -> list[Path]:
    if path.suffix.lower() != ".shp":
        return []
    return [path.resolve().with_suffix(ending) for ending in SHAPEFILE_PARTS]
