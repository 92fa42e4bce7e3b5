"""Add or replace one layer of a GeoPackage, in one transaction.

The file is changed in place and through SQLite, never by a rename, so that a program that has it
open, such as QGIS with its write-ahead log, keeps a consistent view and loses nothing. GeoPandas'
`to_file` will not do: on a locked file it reports success and destroys the other layers.
"""

import sqlite3
import struct
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from unicodedata import category
from xml.etree.ElementTree import Element, SubElement, tostring

from rsisod.errors import OutputError
from rsisod.output.geopackage_parts import (
    build_index,
    insert,
    quote,
    register_crs,
    register_required_crss,
)
from rsisod.output.spool import ORDER, Spool
from rsisod.output.staging import publish, suffixed
from rsisod.output.style import STYLE_PREFIX, Style

APPLICATION_ID = int.from_bytes(b"GPKG")
VERSION = 10300
SQL_TYPES = {float: "REAL", int: "INTEGER", bool: "BOOLEAN", object: "TEXT"}
RESERVED_PREFIXES = ("gpkg", "rtree_", "sqlite_")
# Seconds to wait for another program's lock: briefly before the work, longer once it is done.
WAIT_BEFORE, WAIT_AFTER = 2, 30
# The tables that describe a layer by its name.
REGISTERS = (
    "gpkg_metadata_reference",
    "gpkg_data_columns",
    "gpkg_extensions",
    "gpkg_ogr_contents",
    "gpkg_geometry_columns",
    "gpkg_contents",
)


def check_geopackage(path: Path, layer: str, overwrite: bool) -> None:
    """Refuse a layer that cannot be added to the GeoPackage at `path`, if there is one yet."""
    if not layer.strip() or any(category(letter) in ("Cc", "Cs") for letter in layer):
        raise OutputError(f"{layer!r} cannot name a layer: give --layer some printable text")
    if layer.lower().startswith(RESERVED_PREFIXES) or layer.lower() == "layer_styles":
        raise OutputError(f"the layer name {layer!r} is reserved: choose another --layer")
    if _has_content(path):
        with closing(sqlite3.connect(path, timeout=WAIT_BEFORE, isolation_level=None)) as database:
            database.execute("BEGIN EXCLUSIVE")
            _find_replaceable(database, path, layer, overwrite)


def write_geopackage(
    spool: Spool, path: Path, layer: str, overwrite: bool, metadata: dict[str, str], style: Style
) -> None:
    """Copy the spool into a layer, leaving the rest of the file as it is."""
    is_new = not _has_content(path)
    target = spool.path.with_name("new.gpkg") if is_new else path
    with closing(sqlite3.connect(target, timeout=WAIT_AFTER, isolation_level=None)) as database:
        database.execute("ATTACH ? AS spool", (str(spool.path),))
        # Closing without a commit rolls back, on any error.
        database.execute("BEGIN IMMEDIATE")
        if is_new:
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {VERSION}")
        old = None if is_new else _find_replaceable(database, path, layer, overwrite)
        schema = files(__package__).joinpath("geopackage.sql").read_text(encoding="utf-8")
        for statement in schema.split(";"):
            database.execute(statement)
        if is_new:
            register_required_crss(database)
        if old is not None:
            _drop_layer(database, old)
        _create_layer(database, spool, layer, register_crs(database, spool.crs))
        _store_metadata(database, layer, metadata)
        _store_style(database, layer, style)
        database.execute("COMMIT")
    if is_new and _has_content(path):
        # Another run made the file meanwhile.
        write_geopackage(spool, path, layer, overwrite, metadata, style)
    elif is_new:
        publish(target, path, suffixed(target, path, ["-wal", "-shm", "-journal"]))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _find(database: sqlite3.Connection, name: str) -> tuple[str, str] | None:
    """Return the kind and the spelling of a table, view or index. SQLite ignores ASCII case."""
    found: tuple[str, str] | None = database.execute(
        "SELECT type, name FROM main.sqlite_master "
        "WHERE name = ? COLLATE NOCASE AND type != 'trigger'",
        (name,),
    ).fetchone()
    return found


def _find_replaceable(
    database: sqlite3.Connection, path: Path, layer: str, overwrite: bool
) -> str | None:
    """Return the name of the layer that `layer` would replace, or refuse to replace it."""
    if not _find(database, "gpkg_contents"):
        raise OutputError(f"{path} is not a GeoPackage: move it away or choose another output path")
    if not (found := _find(database, layer)):
        return None
    kind, name = found
    contents = database.execute(
        "SELECT data_type FROM gpkg_contents WHERE table_name = ? COLLATE NOCASE", (name,)
    ).fetchone()
    if kind != "table" or contents != ("features",):
        raise OutputError(f"{name!r} in {path} is not a vector layer: choose another --layer")
    if not overwrite:
        raise OutputError(
            f"{path} already has a layer {name!r}: pass --overwrite to replace it, "
            "or choose another --layer"
        )
    return name


def _drop_layer(database: sqlite3.Connection, layer: str) -> None:
    mine = "table_name = :layer COLLATE NOCASE"
    names = {"layer": layer}
    query = f"SELECT column_name FROM gpkg_geometry_columns WHERE {mine}"
    for (column,) in database.execute(query, names).fetchall():
        database.execute(f"DROP TABLE IF EXISTS main.{quote(f'rtree_{layer}_{column}')}")
    database.execute(f"DROP TABLE main.{quote(layer)}")
    references = "SELECT md_file_id FROM gpkg_metadata_reference WHERE"
    database.execute(
        f"DELETE FROM gpkg_metadata WHERE id IN ({references} {mine}) "
        f"AND id NOT IN ({references} table_name IS NULL OR NOT {mine})",
        names,
    )
    for table in REGISTERS:
        if _find(database, table):
            database.execute(f"DELETE FROM {table} WHERE {mine}", names)


def _create_layer(database: sqlite3.Connection, spool: Spool, layer: str, srs_id: int) -> None:
    fields = ", ".join(f"{quote(name)} {SQL_TYPES[kind]}" for name, kind in spool.schema.items())
    database.execute(
        f"CREATE TABLE main.{quote(layer)} "
        f"(fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, geom POLYGON, {fields})"
    )
    # A geometry is WKB behind a header: magic, version, flags (little-endian, no envelope), CRS.
    database.execute(
        f"INSERT INTO main.{quote(layer)} SELECT NULL, CAST(? || wkb AS BLOB), "
        f"{spool.columns} FROM spool.objects ORDER BY {ORDER}",
        (struct.pack("<2sBBi", b"GP", 0, 1, srs_id),),
    )
    # The identifier is a unique title, which another layer may hold already.
    database.execute(
        "INSERT INTO gpkg_contents "
        "(table_name, data_type, identifier, min_x, min_y, max_x, max_y, srs_id) "
        "SELECT :layer, 'features', "
        "nullif(:layer, (SELECT identifier FROM gpkg_contents WHERE identifier = :layer)), "
        "min(minx), min(miny), max(maxx), max(maxy), :srs_id FROM spool.objects",
        {"layer": layer, "srs_id": srs_id},
    )
    database.execute(
        "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 'POLYGON', ?, 0, 0)", (layer, srs_id)
    )
    build_index(database, layer)


def _store_metadata(database: sqlite3.Connection, layer: str, metadata: dict[str, str]) -> None:
    """Store the items in GDAL's form, which ogrinfo and QGIS show as the layer's metadata."""
    document = Element("GDALMultiDomainMetadata")
    items = SubElement(document, "Metadata")
    for key, value in metadata.items():
        SubElement(items, "MDI", key=key).text = value
    xml = tostring(document, encoding="unicode")
    row = insert(database, "gpkg_metadata", md_standard_uri="http://gdal.org", metadata=xml)
    insert(
        database,
        "gpkg_metadata_reference",
        reference_scope="table",
        table_name=layer,
        md_file_id=row,
    )


def _store_style(database: sqlite3.Connection, layer: str, style: Style) -> None:
    """Add our style. Those of an earlier layer of this name stay, as does a user's default."""
    database.execute(
        "UPDATE layer_styles SET f_table_name = :layer, f_geometry_column = 'geom' "
        "WHERE f_table_name = :layer COLLATE NOCASE",
        {"layer": layer},
    )
    query = "SELECT styleName, useAsDefault FROM layer_styles WHERE f_table_name = ?"
    styles = dict(database.execute(query, (layer,)))
    if style.name not in styles:
        insert(
            database,
            "layer_styles",
            f_table_catalog="",
            f_table_schema="",
            f_table_name=layer,
            f_geometry_column="geom",
            styleName=style.name,
            styleQML=style.qml,
            useAsDefault=False,
            description=style.description,
        )
    if all(str(name).startswith(STYLE_PREFIX) for name, default in styles.items() if default):
        database.execute(
            "UPDATE layer_styles SET useAsDefault = (styleName = ?) WHERE f_table_name = ?",
            (style.name, layer),
        )
