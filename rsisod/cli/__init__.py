"""The command line: one thin module a command, each importing its heavy parts late."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rsisod._version import __version__
from rsisod.cli import detect, evaluate, export, info, outline, serve, train, vectorize
from rsisod.paths import redact


@contextmanager
def _redacting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(message := getattr(error, "message", None), str):
            vars(error)["message"] = redact(message)
        raise


class _Program(TyperGroup):
    """Keeps the passwords and signatures of URLs out of usage errors, which quote arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _redacting():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _redacting():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Program,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts in half the time
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
app.command()(detect.detect)
app.command()(outline.outline)
app.command()(vectorize.vectorize)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(info.info)
app.command()(serve.serve)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rsisod {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find what stands out in aerial and satellite imagery, as georeferenced polygons."""


def main() -> None:
    """Run the `rsisod` program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name must not fail a finished run on a console that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="rsisod")
