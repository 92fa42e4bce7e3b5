"""The review panel: correcting a layer of objects with the mouse and a warm engine."""
