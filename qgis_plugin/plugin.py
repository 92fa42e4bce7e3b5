"""What QGIS loads: the Processing provider, the toolbar buttons and the menu."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qgis import processing
from qgis.core import (
    QgsApplication,
    QgsExpression,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction

from .basemap import screen_resolution
from .engine import find_engine
from .measures import holds_objects, keep_measured, rsisod_measure
from .provider import Provider
from .results import show_unscored
from .review.panel import ReviewPanel
from .scene import is_file

MENU = "&rsisod"
TOOLBAR_ICONS = ("icon.svg", "review.svg")  # Of the first entries of the menu.


class Plugin:
    """Adds rsisod to QGIS and takes it away again."""

    def __init__(self, iface: QgisInterface) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.panel: ReviewPanel | None = None
        self.actions: list[QAction] = []

    def initProcessing(self) -> None:
        """Register the algorithms. `qgis_process` calls only this, and has no window."""
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        """Add the toolbar buttons and the entries of the Raster menu, and watch for objects."""
        self.initProcessing()
        entries = {
            "Detect": ("Detect salient objects…", partial(self.open_dialog, "detect")),
            "Review": ("Review objects", self.open_panel),
            "Like": ("Find objects like examples…", partial(self.open_dialog, "like")),
            "Outline": ("Outline boxes or points…", partial(self.open_dialog, "outline")),
            "Train": ("Train on your own polygons…", partial(self.open_dialog, "train")),
            "SetUp": ("Set up engine…", self.open_set_up),
        }
        for name, (text, slot) in entries.items():
            action = QAction(text, self.iface.mainWindow(), objectName=f"rsisod{name}")
            action.triggered.connect(lambda _, slot=slot: slot())
            self.iface.addPluginToRasterMenu(MENU, action)
            self.actions.append(action)
        for action, icon in zip(self.actions, TOOLBAR_ICONS):
            action.setIcon(QIcon(str(Path(__file__).with_name(icon))))
            self.iface.addToolBarIcon(action)
        QgsExpression.registerFunction(rsisod_measure)
        QgsProject.instance().layersAdded.connect(_prepare_for_editing)
        _prepare_for_editing(list(QgsProject.instance().mapLayers().values()))

    def unload(self) -> None:
        """Undo `initGui` and `initProcessing`."""
        if self.panel is not None:
            self.panel.remove()
            self.panel = None
        if self.actions:
            QgsProject.instance().layersAdded.disconnect(_prepare_for_editing)
            QgsExpression.unregisterFunction(rsisod_measure.name())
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

    def open_dialog(self, algorithm: str) -> None:
        """Show an algorithm's dialog on the active raster, after set-up if there is no engine."""
        if self._has_engine():
            processing.execAlgorithmDialog(f"rsisod:{algorithm}", self._active_parameters())

    def open_panel(self) -> None:
        """Show the review panel on the active layer, after set-up if there is no engine."""
        if not self._has_engine():
            return
        if self.panel is None:
            self.panel = ReviewPanel(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel)
        self.panel.take_active_layers()
        self.panel.setUserVisible(True)

    def _has_engine(self) -> bool:
        if find_engine() is None:
            self.open_set_up()
        return find_engine() is not None

    def _active_parameters(self) -> dict[str, Any]:
        layer = self.iface.activeLayer()
        if not isinstance(layer, QgsRasterLayer):
            return {}
        canvas = self.iface.mapCanvas()
        metres = 0 if is_file(layer) else screen_resolution(canvas)
        if not metres:
            return {"INPUT": layer}
        # A basemap has no extent or resolution worth the name, so offer what is on screen.
        extent = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        return {"INPUT": layer, "EXTENT": extent, "RESOLUTION": float(f"{metres:.2g}")}


def _prepare_for_editing(layers: list[QgsMapLayer]) -> None:
    """Have polygons that a user draws in a layer of objects show, with the right measures."""
    for layer in filter(holds_objects, layers):
        keep_measured(layer)
        show_unscored(layer)
