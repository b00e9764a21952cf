"""The commands that read a catalogue."""

import shlex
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


@app.command()
def init(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="Your catalogue: CSV, TSV, xlsx or JSON Lines.")
    ],
    to: Annotated[
        Path | None,
        typer.Option("--to", metavar="FILE.yaml", help="Default: the table's name, in this folder."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option("--images", metavar="DIR", help="The images' folder, if not the table's.")
    ] = None,
) -> None:
    """Write a short parameter file for a table, with the columns that it seems to have."""
    from alcie.catalogue.guessing import write_parameters

    to = to or Path(f"{table.stem}.yaml")
    typer.echo(write_parameters(table, to, images))
    typer.echo(f"Wrote {to}. Check it with: alcie data {shlex.quote(str(to))}")
