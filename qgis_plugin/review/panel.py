"""The review panel's widgets, and how they are wired to the session."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsDockWidget, QgsMapLayerComboBox, QgsScrollArea
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QAction,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QSlider,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ..measures import holds_objects
from ..origin import Origin
from ..results import listed_classes
from .map_tool import BoxTool
from .session import Session

OTHER = "other"
TOOLS = {
    "add": ("Add", "/symbologyAdd.svg", "Drag a box around an object, or click on it."),
    "remove": ("Remove", "/symbologyRemove.svg", "Click an object, or drag around several."),
    "select": ("Select", "/mActionSelectRectangle.svg", "Click examples, or drag around them."),
}
QGIS_ACTIONS = ("mActionUndo", "mActionRedo", "mActionSaveLayerEdits")


class ReviewPanel(QgsDockWidget):
    """The dock. The engine runs while it is open."""

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__("Review objects", iface.mainWindow())
        self.setObjectName("rsisodReviewPanel")
        self.iface = iface
        self.session = session = Session(iface, self)
        self.tools = {name: BoxTool(iface.mapCanvas()) for name in TOOLS}
        self.buttons: dict[str, QPushButton] = {}
        self._is_open = self._class_is_chosen = False
        self._counted = None
        # Before the lists of layers exist, so that this hears of a removal first.
        QgsProject.instance().layersWillBeRemoved.connect(self._let_go)
        self._build()
        self.tools["add"].drawn.connect(self._add)
        self.tools["remove"].drawn.connect(session.remove)
        self.tools["select"].drawn.connect(session.select)
        session.changed.connect(self._refresh)
        session.said.connect(self._say)
        session.progressed.connect(lambda share: self.progress.setValue(round(100 * share)))
        session.created.connect(self.objects.setLayer)
        self.imagery.layerChanged.connect(self._choose)
        self.objects.layerChanged.connect(self._objects_chosen)
        self.opened.connect(self.start)
        self.closed.connect(self._stop)
        # A moment later, when Processing has finished with the layer that it loads.
        self._activated = QTimer(self, singleShot=True, timeout=self._follow_active_layer)
        iface.currentLayerChanged.connect(self._layer_activated)
        self._refresh()

    def start(self) -> None:
        """Take up the layers that the user is working on, unless the panel is open already."""
        if not self._is_open:
            self.take_active_layers()

    def take_active_layers(self) -> None:
        """Review the active layer, or else the topmost one that suits."""
        self._is_open = self._class_is_chosen = False
        self.classes.clear()
        self.classes.clearEditText()
        self._counted = None
        active, root = self.iface.activeLayer(), QgsProject.instance().layerTreeRoot()
        layers = [active, *root.checkedLayers()]
        raster = next((layer for layer in layers if isinstance(layer, QgsRasterLayer)), None)
        found = [layer for layer in layers if holds_objects(layer)]
        if active is raster and active is not None:  # Not the objects of another scene.
            found = [each for each in found if Origin.of(each).imagery in ("", raster.id())]
        self.imagery.setLayer(raster)
        self.objects.setLayer(found[0] if found else None)
        self._is_open = True
        self._objects_chosen()
        self._use("add")

    def remove(self) -> None:
        """Take the panel out of QGIS."""
        self._stop()
        QgsProject.instance().layersWillBeRemoved.disconnect(self._let_go)
        self.iface.currentLayerChanged.disconnect(self._layer_activated)
        self.session.close()
        for tool in self.tools.values():
            tool.box.remove()
            tool.deleteLater()
        self.iface.removeDockWidget(self)
        self.deleteLater()

    def _stop(self) -> None:
        self._is_open = False
        self.session.stop()
        for tool in self.tools.values():
            self.iface.mapCanvas().unsetMapTool(tool)

    def _build(self) -> None:
        session = self.session
        self.imagery = _layer_box(Qgis.LayerFilter.RasterLayer, "")
        self.objects = _layer_box(Qgis.LayerFilter.PolygonLayer, "New layer")
        self.classes = QComboBox(editable=True, toolTip="The class of the objects that you add")
        self.classes.lineEdit().setPlaceholderText(OTHER)
        for signal in (self.classes.activated, self.classes.lineEdit().textEdited):
            signal.connect(self._class_chosen)
        form = QFormLayout()
        form.addRow("Imagery", self.imagery)
        form.addRow("Objects", self.objects)
        form.addRow("Class", _row(self.classes, *map(self._qgis_button, QGIS_ACTIONS)))
        for name, (label, icon, hint) in TOOLS.items():
            button = self._button(name, label, partial(self._use, name), hint)
            button.setIcon(QgsApplication.getThemeIcon(icon))
            button.setCheckable(True)
            self.tools[name].deactivated.connect(partial(button.setChecked, False))

        self.examples, self.shown = _label(), _label()
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=100)
        self.slider.setToolTip("To the right, weaker candidates appear.")
        self.slider.valueChanged.connect(lambda value: session.show_share(value / 100))
        self.counts = QTreeWidget(rootIsDecorated=False, minimumHeight=70)
        self.counts.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.counts.setHeaderLabels(["Class", "Count", "Area"])
        self.counts.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.counts.header().setStretchLastSection(False)
        _align_numbers(self.counts.headerItem())
        self.status, self.progress = _label(), QProgressBar()
        self.status.setMinimumHeight(2 * self.fontMetrics().lineSpacing())

        column = QVBoxLayout()
        column.addLayout(form)
        column.addLayout(_row(*(self.buttons[name] for name in TOOLS)))
        column.addWidget(self.examples)
        in_view = self._button("view", "In the view", partial(self._find_more, True))
        everywhere = self._button("layer", "In the whole layer", partial(self._find_more, False))
        column.addLayout(_row(in_view, everywhere))
        column.addWidget(self.shown)
        column.addWidget(self.slider)
        accept = self._button("accept", "Accept shown", session.accept)
        column.addLayout(_row(accept, self._button("discard", "Discard", session.discard)))
        column.addWidget(QLabel("Step through the doubtful ones"))
        previous = self._button("previous", "Previous", partial(session.step, False))
        column.addLayout(_row(previous, self._button("next", "Next", partial(session.step, True))))
        keep = self._button("keep", "Keep", partial(session.judge, True))
        column.addLayout(_row(keep, self._button("drop", "Drop", partial(session.judge, False))))
        column.addWidget(self.counts, stretch=1)
        controls, scroller = QWidget(), QgsScrollArea()
        controls.setLayout(column)
        column.setContentsMargins(0, 0, 0, 0)
        scroller.setWidget(controls)
        scroller.setWidgetResizable(True)
        scroller.setVerticalOnly(True)
        scroller.setFrameShape(QgsScrollArea.Shape.NoFrame)

        whole = QVBoxLayout()
        whole.addWidget(scroller, stretch=1)
        whole.addLayout(_row(self.progress, self._button("cancel", "Cancel", session.cancel)))
        whole.addWidget(self.status)
        self.setWidget(QWidget())
        self.widget().setLayout(whole)

    def _button(
        self, name: str, label: str, act: Callable[[], None], hint: str = ""
    ) -> QPushButton:
        self.buttons[name] = button = QPushButton(label, toolTip=hint)
        button.clicked.connect(lambda: act())
        return button

    def _qgis_button(self, action: str) -> QToolButton:
        button = QToolButton(autoRaise=True, objectName=action)
        button.setDefaultAction(self.iface.mainWindow().findChild(QAction, action))
        return button

    def _use(self, name: str) -> None:
        self.iface.mapCanvas().setMapTool(self.tools[name])
        self.buttons[name].setChecked(True)
        self._say(TOOLS[name][2], False)

    def _add(self, shape: QgsGeometry) -> None:
        self.session.add(shape, self._class())

    def _find_more(self, in_view: bool) -> None:
        self.session.find_more(in_view, self._class())

    def _class(self) -> str:
        return self.classes.currentText().strip() or OTHER

    def _class_chosen(self, *_: object) -> None:
        self._class_is_chosen = True

    def _layer_activated(self, *_: object) -> None:
        self._activated.start()

    def _follow_active_layer(self) -> None:
        layer = self.iface.activeLayer()
        if holds_objects(layer):
            self.objects.setLayer(layer)
        elif isinstance(layer, QgsRasterLayer) and self.imagery.currentLayer() is None:
            self.imagery.setLayer(layer)

    def _objects_chosen(self, *_: object) -> None:
        layer = self.objects.currentLayer()
        raster = layer and QgsProject.instance().mapLayer(Origin.of(layer).imagery)
        if raster:
            self.imagery.setLayer(raster)
        self._choose()

    def _choose(self, *_: object) -> None:
        if self._is_open:
            self.session.choose(self.imagery.currentLayer(), self.objects.currentLayer())

    def _let_go(self, ids: list[str]) -> None:
        """Drop a layer that is removed. Its list would else move on to any other polygons."""
        for box in (self.objects, self.imagery):
            if box.currentLayer() and box.currentLayer().id() in ids:
                box.setLayer(None)

    def _say(self, text: str, is_error: bool) -> None:
        self.status.setText(text)
        self.status.setStyleSheet("color: #d32f2f" if is_error else "")

    def _refresh(self) -> None:
        session = self.session
        layer = session.edits and session.edits.layer
        candidates, steps = session.candidates, session.steps()
        shown = candidates.shown()
        selected = layer.selectedFeatureCount() if layer else 0
        self.examples.setText(f"Find more like the selected ({selected:,})")
        if session.similar:
            self.shown.setText(f"Found like them: {len(shown):,} of {len(candidates.free):,} shown")
        elif candidates.searched is None:
            self.shown.setText("Weaker candidates")
        else:
            self.shown.setText(
                f"Weaker candidates: {len(shown):,} of {len(candidates.free):,} shown"
            )
        self.slider.blockSignals(True)
        self.slider.setValue(round(100 * session.share))
        self.slider.blockSignals(False)
        self.slider.setEnabled(bool(layer))
        enabled = {
            ("view", "layer"): layer,
            ("accept",): shown,
            ("discard",): shown or session.similar,
            ("previous", "next"): steps,
            ("keep", "drop"): session.place in steps,
        }
        for names, condition in enabled.items():
            for name in names:
                self.buttons[name].setEnabled(bool(condition))
        for widget in (self.progress, self.buttons["cancel"]):
            widget.setVisible(session.search is not None)
        if session.census is not self._counted:
            self._counted = session.census
            self._list_classes(layer)

    def _list_classes(self, layer: QgsVectorLayer | None) -> None:
        census = self.session.census
        self.counts.clear()
        for name, count in census.counts.most_common():
            area = f"{census.areas[name]:,.0f} {census.unit}" if census.unit else ""
            _align_numbers(QTreeWidgetItem(self.counts, [name or "no class", f"{count:,}", area]))
        commonest = [name for name, _ in census.counts.most_common()]
        names = [n for n in dict.fromkeys([*commonest, *listed_classes(layer)]) if n]
        if names != [self.classes.itemText(i) for i in range(self.classes.count())]:
            text = self.classes.currentText()
            self.classes.clear()
            self.classes.addItems(names)
            if self._class_is_chosen:
                self.classes.setCurrentText(text)


def _layer_box(kind: Qgis.LayerFilter, empty: str) -> QgsMapLayerComboBox:
    box = QgsMapLayerComboBox()
    box.setFilters(kind)
    box.setAllowEmptyLayer(True, empty)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setLayer(None)
    return box


def _align_numbers(row: QTreeWidgetItem) -> None:
    for column in (1, 2):
        row.setTextAlignment(column, Qt.AlignmentFlag.AlignRight)


def _label() -> QLabel:
    """Return a label that shows a layer's or a class's name as it is, never as HTML."""
    return QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget, stretch=0 if isinstance(widget, QToolButton) else 1)
    return row
