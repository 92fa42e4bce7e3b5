"""The `serve` command."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rsisod.interactive.server import Method


def serve() -> None:
    """Answer requests from another program, with models kept loaded.

    It reads JSON lines on stdin and writes them on stdout, and listens on no port. It ends with
    its input or with the program that started it. docs/serve.md describes the requests.
    """
    from rsisod.interactive.server import serve_standard_streams

    serve_standard_streams(_methods)


def _methods() -> "dict[str, Method]":
    from rsisod.interactive.engine import Engine

    return Engine().methods()
