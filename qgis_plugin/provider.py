"""The Processing provider, through which the toolbox, the modeler and `qgis_process` work."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.detect import Detect
from .algorithms.like import Like
from .algorithms.outline import Outline
from .algorithms.set_up import SetUp
from .algorithms.train import Train
from .algorithms.vectorize import Vectorize


class Provider(QgsProcessingProvider):
    """Lists the algorithms and the formats that the engine writes."""

    def id(self) -> str:
        return "rsisod"

    def name(self) -> str:
        return "rsisod"

    def svgIconPath(self) -> str:
        return str(Path(__file__).with_name("icon.svg"))

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Like, Outline, Vectorize, Train, SetUp):
            self.addAlgorithm(algorithm())

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson", "fgb", "shp", "parquet"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("GTiff", "tif"), ("GTiff", "tiff")]

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        """Answer QGIS 3, as the method above answers QGIS 4."""
        return [extension for _, extension in self.supportedOutputRasterLayerFormatAndExtensions()]
