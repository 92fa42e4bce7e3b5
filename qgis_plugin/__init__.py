"""The QGIS plugin: a thin client that runs rsisod as a child process.

It imports only QGIS and the standard library, and keeps to Python 3.9.
"""

from qgis.gui import QgisInterface

from .plugin import Plugin


def classFactory(iface: QgisInterface) -> Plugin:
    """Return the plugin. QGIS calls this by name."""
    return Plugin(iface)
