"""The command line: arguments and printing only. Imports wait until a command needs them."""

import gc
import signal
import sys

import typer

from alcie.base.errors import explain
from alcie.base.logs import log_to_stderr
from alcie.cli import catalogue, data, ratings, reports, review, studies

app = typer.Typer(
    help="Continual image captioning with an episodic memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (reports, studies, data, catalogue, review):
    app.add_typer(commands.app)
app.add_typer(ratings.app, name="study")


def main() -> None:
    """Run a command. What the user can put right ends in one message and status 2."""
    gc.set_threshold(50_000)  # Importing torch makes a million lasting objects, which need no sweeping.
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that workers are waited for.
    try:
        app(prog_name="alcie")
    except Exception as error:
        if not (message := explain(error)):
            raise
        typer.echo(f"Error: {message}", err=True)
        sys.exit(2)
