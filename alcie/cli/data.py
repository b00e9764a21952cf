"""The commands that read a catalogue."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.options import Out, Params, Set, load

app = typer.Typer()


@app.command()
def data(
    source: Params,
    out: Out = None,
    assignments: Set = None,
    file: Annotated[
        Path | None, typer.Option("--export", metavar="FILE.csv", help="Write the rows used.")
    ] = None,
) -> None:
    """Show what was read, what was dropped and why, and how the rest is divided."""
    from alcie.data import describe, export, load_dataset

    dataset = load_dataset(load(source, out, assignments).data)
    if file:
        export(dataset, file)
    typer.echo(describe(dataset))
