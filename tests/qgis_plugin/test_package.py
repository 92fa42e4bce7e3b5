import ast
import configparser
import sys
import zipfile
from pathlib import PurePosixPath

from rsisod import __version__
from tests.qgis_plugin.driver import PLUGIN


def test_zip_has_one_folder_with_only_what_the_plugin_repository_allows(plugin_zip):
    files = [PurePosixPath(name) for name in zipfile.ZipFile(plugin_zip).namelist()]
    assert {file.parts[0] for file in files} == {PLUGIN}
    wheel = f"rsisod-{__version__}-py3-none-any.whl"
    others = {file.name for file in files if file.suffix != ".py"}
    assert others == {"metadata.txt", "LICENSE", "icon.svg", "review.svg", wheel}


def test_metadata_is_complete_and_has_the_engines_version(plugin_zip):
    parser = configparser.ConfigParser()
    parser.read_string(zipfile.Path(plugin_zip, f"{PLUGIN}/metadata.txt").read_text())
    metadata = dict(parser["general"])
    assert metadata["version"] == __version__
    assert metadata["hasprocessingprovider"] == "yes"
    assert (metadata["qgisminimumversion"], metadata["qgismaximumversion"]) == ("3.34", "4.99")
    required = {"name", "description", "about", "author", "email", "tracker", "repository", "tags"}
    assert required <= {key for key, value in metadata.items() if value}


def test_plugin_is_python_39_and_imports_only_qgis_and_the_standard_library(plugin_zip):
    archive = zipfile.ZipFile(plugin_zip)
    imported = set()
    for name in (name for name in archive.namelist() if name.endswith(".py")):
        for node in ast.walk(ast.parse(archive.read(name), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imported.add(node.module)
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"qgis"}
