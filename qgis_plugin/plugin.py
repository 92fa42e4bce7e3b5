"""What QGIS loads: the Processing provider, the toolbar button and the menu."""

from __future__ import annotations

from typing import Any

from qgis import processing
from qgis.core import QgsApplication, QgsRasterLayer, QgsReferencedRectangle
from qgis.gui import QgisInterface
from qgis.PyQt.QtWidgets import QAction

from .basemap import metres_per_unit
from .engine import find_engine
from .provider import Provider
from .scene import is_file

MENU = "&rsisod"


class Plugin:
    """Adds rsisod to QGIS and takes it away again."""

    def __init__(self, iface: QgisInterface) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.actions: list[QAction] = []

    def initProcessing(self) -> None:
        """Register the algorithms. `qgis_process` calls only this, and has no window."""
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        """Add the toolbar button and the entries of the Raster menu."""
        self.initProcessing()
        window = self.iface.mainWindow()
        detect = QAction(self.provider.icon(), "Detect salient objects…", window)
        detect.setObjectName("rsisodDetect")
        detect.triggered.connect(self.open_detect)
        set_up = QAction("Set up engine…", window)
        set_up.setObjectName("rsisodSetUp")
        set_up.triggered.connect(self.open_set_up)
        self.actions = [detect, set_up]
        self.iface.addToolBarIcon(detect)
        for action in self.actions:
            self.iface.addPluginToRasterMenu(MENU, action)

    def unload(self) -> None:
        """Undo `initGui` and `initProcessing`."""
        for action in self.actions:
            self.iface.removeToolBarIcon(action)
            self.iface.removePluginRasterMenu(MENU, action)
            action.deleteLater()
        self.actions = []
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None

    def open_set_up(self) -> None:
        """Show the dialog of Set up engine."""
        processing.execAlgorithmDialog("rsisod:setup")

    def open_detect(self) -> None:
        """Show the dialog of Detect on the active raster, after set-up if there is no engine."""
        if find_engine() is None:
            self.open_set_up()
        if find_engine() is not None:
            processing.execAlgorithmDialog("rsisod:detect", self._active_parameters())

    def _active_parameters(self) -> dict[str, Any]:
        layer = self.iface.activeLayer()
        if not isinstance(layer, QgsRasterLayer):
            return {}
        canvas = self.iface.mapCanvas()
        crs = canvas.mapSettings().destinationCrs()
        if is_file(layer) or not crs.isValid():
            return {"INPUT": layer}
        # A basemap has no extent or resolution worth the name, so offer what is on screen.
        metres = metres_per_unit(canvas.extent(), crs)[0] * canvas.mapUnitsPerPixel()
        return {
            "INPUT": layer,
            "EXTENT": QgsReferencedRectangle(canvas.extent(), crs),
            "RESOLUTION": float(f"{metres:.2g}"),
        }
