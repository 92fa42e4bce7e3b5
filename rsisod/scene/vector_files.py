"""Reading the user's vector files: areas of interest, labels and truth."""

import os
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rsisod.errors import InputError
from rsisod.inputs import LayerLike, is_path
from rsisod.paths import redact
from rsisod.scene.crs import on_earth, sidecar_crs
from rsisod.scene.gdal import display_name, is_local

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_LAYER_MARK = "|layername="
_JSON = (".geojson", ".json", ".geojsonl", ".geojsons")
_MEMBER = re.compile(
    r"((?:.*/)?[^./][^/]*\.(?:shp|gpkg|geojson|fgb|kml|gml|tab|dxf|gdb))(?:/.*)?", re.I
)
_WKT = r"(?is)^\s*(?:SRID=(\d+);)?\s*((?:MULTI)?(?:POLYGON|LINESTRING|POINT)[ ZM]*(?:\(|EMPTY).*)"


def read_vector_file(path: str | os.PathLike[str]) -> "GeoDataFrame":
    """Read a vector file. `FILE|layername=NAME`, as QGIS writes it, picks one of several layers.

    Raises:
        InputError: The file is missing, unreadable or damaged, or it is not clear which layer is
            meant.
    """
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.util import vsi_path

    file, _, layer = os.fspath(path).partition(_LAYER_MARK)
    name = display_name(file)
    if is_local(file) and not os.path.lexists(file):
        raise InputError(f"{file} does not exist: check the path")
    if os.path.lexists(file) and "!" in file and "!" not in vsi_path(file):
        # pyogrio would read whatever the rest of the path names.
        raise InputError(f'{file} cannot be read with a "!" in its path: rename or move it')
    suffix = Path(name).suffix.lower()
    failures = DataSourceError, DataLayerError, shapely.GEOSException, zipfile.BadZipFile
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on open rings, which are mended.
            if suffix in (".parquet", ".geoparquet"):
                frame, damage = geopandas.read_parquet(file), ""
            elif suffix in (".csv", ".tsv"):
                frame, damage = _read_csv(file)
            else:
                frame, damage = _read_with_gdal(*_choose_layer(file, layer))
    except (*failures, OSError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as a vector file ({_reason(error)}): "
            "save it as GeoPackage or GeoJSON"
        ) from None
    shapes = frame.geometry.to_numpy()
    if not damage and suffix in _JSON and Path(file).is_file():
        damage = _json_damage(Path(file).read_bytes(), int(shapely.is_missing(shapes).sum()))
    lost = not_finite(shapes)
    if len(lost):
        damage = "a coordinate is not a finite number"
    elif damage:
        lost = np.flatnonzero(shapely.get_num_coordinates(shapes) == 0)
    if damage:
        which = name_features(frame.index[lost]) if len(lost) else "a feature"
        raise InputError(f"{name} is damaged at {which} ({damage}): copy or export it again")
    frame.attrs["may_be_degrees"] = suffix in (".csv", ".tsv") and not on_earth(frame.crs)
    return frame


def not_finite(shapes: NDArray[np.object_]) -> NDArray[np.intp]:
    """Give the positions of the geometries that have a coordinate which is no finite number."""
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    return np.asarray(np.unique(owner[~np.isfinite(points).all(axis=1)]))


def name_features(ids: Any) -> str:
    """Name the first of some features by its id, and count the others."""
    return f"feature {ids[0]}" + (f" and {len(ids) - 1} more" if len(ids) > 1 else "")


def layer_files(layer: LayerLike | None) -> list[Path]:
    """Give the file on disk that `read_layer` would read, if there is one."""
    file = os.fspath(layer).partition(_LAYER_MARK)[0] if is_path(layer) else ""
    return [Path(file)] if os.path.lexists(file) else []


def _reason(error: Exception) -> str:
    return " ".join(redact(str(error)).split()).partition(";")[0].rstrip(".")


def _read_with_gdal(file: str, layer: str | None, **options: Any) -> tuple[Any, str]:
    """Return a layer, and GDAL's first complaint about it."""
    # Not through geopandas, which takes a URL's user name and password for its host.
    from pyogrio import _err, read_dataframe

    def read(encoding: str | None) -> tuple[Any, str]:
        # pyogrio drops GDAL's errors, and returns a damaged geometry as none or in part.
        with _err.capture_errors():
            frame = read_dataframe(
                file, layer, encoding, on_invalid="fix", fid_as_index=True, **options
            )
            return frame, next(map(_reason, _err._ERROR_STACK.get()), "")

    # A .cpg is often wrong, and text in another encoding is hardly ever valid UTF-8.
    for encoding in ("UTF-8", None, "CP1252"):
        with suppress(UnicodeDecodeError):
            return read(encoding)
    return read("ISO-8859-1")


def _read_csv(file: str) -> tuple["GeoDataFrame", str]:
    """Read a table whose geometry is WKT, in a column of any name."""
    from geopandas import GeoDataFrame

    table, damage = _read_with_gdal(file, None, read_geometry=False)
    heads = [head[2] for column in table if (head := re.match(_WKT, column))]
    if shapely.is_geometry(shapely.from_wkt(heads, on_invalid="ignore")).any():  # It has no header.
        table, damage = _read_with_gdal(file, None, read_geometry=False, HEADERS="NO")
    texts = table.astype("string").fillna("")
    found = {column: texts[column].str.extract(_WKT) for column in texts}
    columns = [column for column in found if found[column][1].notna().any()]
    if table.empty:  # as when nothing was found
        return GeoDataFrame(table, geometry=[]), damage
    if not columns:
        raise ValueError("no column holds WKT")
    # A table may have each polygon's centre too.
    column = max(columns, key=lambda column: texts[column].str.contains("(?i)polygon").sum())
    codes, wkt = found[column][0].dropna().unique(), found[column][1]
    if len(codes) > 1:
        raise ValueError("its rows have different SRIDs")
    shapes = shapely.from_wkt(wkt.to_numpy(object, na_value=None), on_invalid="fix")
    if (shapely.is_missing(shapes) & (texts[column].str.strip() != "")).any():
        damage = "its WKT is malformed"
    # The .prj of a Shapefile of the same name is not that of a table in degrees.
    in_degrees = (abs(shapely.get_coordinates(shapes)) <= (180, 90)).all()
    crs: str | int | None = sidecar_crs(file)
    if in_degrees and Path(file).with_suffix(".shp").exists():
        crs = None
    crs = crs or (int(codes[0]) or None if len(codes) else None)
    return GeoDataFrame(table.drop(columns=column), geometry=shapes, crs=crs), damage


def _json_damage(text: bytes, missing: int) -> str:
    """Find what GDAL passes over: a cut last line, and a geometry that it reads as null."""
    if not text.rstrip(b" \t\r\n\0\x1a").endswith(b"}"):
        return "the file ends too early"
    if missing and missing > len(re.findall(rb'"geometry"\s*:\s*null', text)):
        return "its geometry is malformed"
    return ""


def _datasets(file: str) -> list[str]:
    """Return the vector files at any depth of a zip on disk, or else the file itself."""
    if not (file.lower().endswith(".zip") and Path(file).is_file()):
        return [file]
    with zipfile.ZipFile(file) as archive:
        members = {found[1] for name in archive.namelist() if (found := _MEMBER.fullmatch(name))}
    return [f"/vsizip/{Path(file).absolute()}/{member}" for member in sorted(members)] or [file]


def _choose_layer(file: str, wanted: str) -> tuple[str, str]:
    """Return the data set and the layer to read."""
    import pyogrio

    name = display_name(file)
    found = [
        (dataset, str(layer), kind)
        for dataset in _datasets(file)
        for layer, kind in pyogrio.list_layers(dataset)
        if kind
    ]
    if not found:
        raise InputError(f"{name} has no layer with geometry: give a file of polygons")
    areas = [each for each in found if "Point" not in each[2] and "Line" not in each[2]]
    named = [each for each in found if each[1] == wanted]
    choices = named or (found if wanted else areas or found)
    names = [layer for _, layer, _ in choices]
    if len(choices) > 1 or wanted not in ("", *names):
        remedy = f'choose one, as in "{name}{_LAYER_MARK}{names[0]}"'
        if len(set(names)) < len(names):
            remedy = "unpack it, and give one file"
        raise InputError(f"{name} has the layers {', '.join(names)}: {remedy}")
    return choices[0][:2]
