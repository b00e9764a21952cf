"""The command that takes a finished run out of ALCIE."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.options import Run

app = typer.Typer()


@app.command()
def export(folder: Run, out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")]) -> None:
    """Write a run of the kind hf as an adapter and a model card, which plain transformers and peft load."""
    from alcie.catalogue import exporting

    exporting.export(folder, out)
    typer.echo(f"Exported to {out}. Try it: python {out / 'caption.py'} IMAGE...")
