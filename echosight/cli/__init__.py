"""The `echosight` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import logging
import os
import sys
from io import TextIOWrapper
from typing import cast

import typer

from echosight.cli import (
    daemon,
    demo,
    detector,
    enroll,
    export,
    focus,
    hil,
    log,
    run,
    topside,
    training,
)
from echosight_runtime.errors import EchoSightError

_EXTRAS = {
    **dict.fromkeys(("torch", "accelerate", "safetensors", "tensorboard", "matplotlib"), "train"),
    **dict.fromkeys(("pymavlink", "serial"), "mavlink"),
    "onnx": "export",
}

app = typer.Typer(
    help="Refocus synthetic aperture radar and sonar images, and name what is in them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
training.train.command("detector")(detector.train_detector)
training.evaluate.command("detect")(detector.evaluate_detector)
for commands in (demo, focus, enroll, run, daemon, topside, log, hil, training, export):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("echosight"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    messages = logging.getLogger("echosight")
    if not messages.handlers:
        messages.addHandler(logging.StreamHandler())
        messages.setLevel(logging.INFO)


def main() -> None:
    """Exits with 0, or 1 when some input or check failed, or 2 for a wrong call."""
    # Loading numba and scipy makes a great many lasting objects, which the collector would
    # otherwise search again and again, and once more on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # as JSON is, in any locale
    try:
        app()
    except EchoSightError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (missing := (error.name or "").partition(".")[0]) not in _EXTRAS:
            raise
        _fail(f"this needs {missing}; install EchoSight with its `{_EXTRAS[missing]}` extra")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    typer.echo(f"error: {message}", err=True)
    sys.exit(2)
