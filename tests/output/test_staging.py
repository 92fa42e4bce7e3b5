"""What Windows does differently, imitated at the system calls."""

import os

import pytest

from rsisod.errors import OutputError
from rsisod.output.staging import check_file, staging
from rsisod.output.writer import check_output
from tests.vector.helpers import two_objects, write


def test_a_staging_folder_is_not_private(tmp_path):
    (tmp_path / "plain").mkdir()
    with staging(tmp_path / "out.gpkg") as folder:
        assert folder.stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


def test_a_folder_that_only_seems_writable_is_refused_after_one_try(tmp_path, monkeypatch):
    tries = []

    def deny(path, *_):
        tries.append(path)
        raise PermissionError

    monkeypatch.setattr(os, "mkdir", deny)
    with pytest.raises(OutputError, match="permission denied"):
        check_file(tmp_path / "out.fgb", overwrite=False)
    assert len(tries) == 1


def test_an_open_file_is_refused_at_once_unless_it_is_a_geopackage(tmp_path, monkeypatch):
    def rename(source, _):
        if os.fspath(source).endswith((".dbf", ".gpkg")):
            raise PermissionError

    for name in ("out.shp", "out.gpkg"):
        write(tmp_path / name, two_objects())
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", rename)
        with pytest.raises(OutputError, match=r"out\.dbf: .*close it in QGIS"):
            check_output(tmp_path / "out.shp", layer="objects", overwrite=True)
        write(tmp_path / "out.gpkg", two_objects(), overwrite=True)
