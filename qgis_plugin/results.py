"""How the engine's files appear in the project."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import cycle

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFeatureRenderer,
    QgsFillSymbol,
    QgsGraduatedSymbolRenderer,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRendererRange,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

# As in the style that the engine stores in a GeoPackage; other formats hold none.
SCORE_RANGES = (
    (0.0, 0.6, "#fff06e"),
    (0.6, 0.7, "#ffc33c"),
    (0.7, 0.8, "#ff8c28"),
    (0.8, 0.9, "#f55028"),
    (0.9, 1.0, "#e11450"),
)
UNLISTED = "#ebebeb"
SELECTED = "#ffff00"
NEW_COLOURS = ("#00f0b4", "#ff78a0", "#5a82ff", "#c8a064", "#dc50ff", "#00b43c")
ANY_SCORE = "coalesce(score, 1)"  # A polygon that a user draws has none.
SALIENCY_RAMP = ((0.0, "#00000004"), (0.25, "#9057106e"), (0.5, "#d0bc3754"), (1.0, "#fffcffa4"))


def style_objects(layer: QgsVectorLayer, colours: Mapping[str, str]) -> None:
    """Give each class the engine's colour, or grade the objects by score if none has a class."""
    if set(colours) - {"other"}:
        style_classes(layer, colours)
        return
    ranges = [
        QgsRendererRange(low, high, _fill(colour), f"score {low} – {high}")
        for low, high, colour in SCORE_RANGES
    ]
    _set_renderer(layer, QgsGraduatedSymbolRenderer(ANY_SCORE, ranges))


def style_classes(layer: QgsVectorLayer, colours: Mapping[str, str]) -> None:
    """Give each class its colour."""
    # QGIS draws every other value by the empty category, so a polygon that a user adds shows.
    listed = {**colours, "": UNLISTED}
    categories = [QgsRendererCategory(n, _fill(colour), n) for n, colour in listed.items()]
    _set_renderer(layer, QgsCategorizedSymbolRenderer("class", categories))


def listed_classes(layer: QgsVectorLayer | None) -> list[str]:
    """Return the classes in a layer's legend."""
    categories = layer.renderer().categories() if layer and _is_by_class(layer) else []
    return [each.value() for each in categories if each.value() and isinstance(each.value(), str)]


def show_classes(layer: QgsVectorLayer, names: Iterable[str]) -> None:
    """Give each class that the legend lacks a colour of its own."""
    new = sorted(set(names) - set(listed_classes(layer)))
    if not new or not _is_by_class(layer):
        return
    renderer = layer.renderer().clone()
    used = {each.symbol().color().name() for each in renderer.categories()}
    spare = cycle([colour for colour in NEW_COLOURS if colour not in used] or NEW_COLOURS)
    for name in new:
        renderer.addCategory(QgsRendererCategory(name, _fill(next(spare)), name))
        renderer.moveCategory(len(renderer.categories()) - 1, 0)
    layer.setRenderer(renderer)


def show_unscored(layer: QgsVectorLayer) -> None:
    """Mend a style graded by score, which hides a polygon that has none."""
    renderer = layer.renderer()
    if isinstance(renderer, QgsGraduatedSymbolRenderer) and renderer.classAttribute() == "score":
        renderer.setClassAttribute(ANY_SCORE)


def _is_by_class(layer: QgsVectorLayer) -> bool:
    renderer = layer.renderer()
    by_category = isinstance(renderer, QgsCategorizedSymbolRenderer)
    return by_category and renderer.classAttribute() == "class"


def _set_renderer(layer: QgsVectorLayer, renderer: QgsFeatureRenderer) -> None:
    layer.setRenderer(renderer)
    # QGIS's own yellow would hide the imagery of a selected example.
    selection = layer.selectionProperties()
    selection.setSelectionSymbol(_fill(SELECTED, width=1))
    selection.setSelectionRenderingMode(Qgis.SelectionRenderingMode.CustomSymbol)


def _fill(colour: str, width: float = 0.5) -> QgsFillSymbol:
    """Return a fill that lets the imagery show."""
    return QgsFillSymbol.createSimple(
        {"color": f"#46{colour[1:]}", "outline_color": colour, "outline_width": str(width)}
    )


def style_saliency(layer: QgsRasterLayer) -> None:
    """Colour the probabilities, from transparent at 0 to bright at 1."""
    ramp = QgsColorRampShader(0, 1)
    ramp.setColorRampItemList(
        [QgsColorRampShader.ColorRampItem(p, QColor(colour), str(p)) for p, colour in SALIENCY_RAMP]
    )
    ramp.setSourceColorRamp(ramp.createColorRamp())
    shader = QgsRasterShader(0, 1)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(1)
    renderer.setAlphaBand(layer.renderer().alphaBand())
    layer.setRenderer(renderer)


def load_styled(
    path: str,
    source: str,
    name: str,
    style: Callable[[QgsMapLayer], None],
    context: QgsProcessingContext,
) -> None:
    """If QGIS is to open the output `path`, have it open `source` as `name` and apply `style`."""
    if not context.willLoadLayerOnCompletion(path):
        return
    if source != path:
        layers = context.layersToLoadOnCompletion()
        layers[source] = layers.pop(path)
        context.setLayersToLoadOnCompletion(layers)
    details = context.layerToLoadOnCompletionDetails(source)
    details.setPostProcessor(_Styler(style))
    # A name from the user stays: that of a model's output, of a file, or of a layer in it.
    if details.name in ("", "Objects", "Saliency"):
        details.name = name
        details.forceName = source.endswith("|layername=objects")


# QGIS owns a post-processor, yet Python would collect its methods before they are called.
_waiting: list[_Styler] = []


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Callable[[QgsMapLayer], None]) -> None:
        super().__init__()
        self._style = style
        _waiting.append(self)

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        self._style(layer)
        layer.triggerRepaint()
        _waiting.remove(self)
