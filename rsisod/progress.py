"""How a long job tells its caller what it is doing."""


class Reporter:
    """Receives news of a running job. This base class ignores it."""

    def message(self, text: str) -> None:
        """Take one line worth showing, such as how a scene was read."""

    def progress(self, stage: str, done: float, total: float) -> None:
        """Take the amount of work done so far in a stage."""
