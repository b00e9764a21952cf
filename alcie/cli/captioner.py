"""The commands that use a finished run."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.options import Run

app = typer.Typer()


@app.command()
def caption(folder: Run, images: Annotated[list[Path], typer.Argument(metavar="IMAGE...")]) -> None:
    """Caption new images with a finished run: a line for each, with its path, a tab and its caption."""
    from alcie.runner import captioning

    for image, text in zip(images, captioning.caption(folder, images), strict=True):
        typer.echo(f"{image}\t{text}")


@app.command()
def learn(
    folder: Run,
    file: Annotated[Path, typer.Option("--data", metavar="FILE", help="A catalogue of the new domain.")],
    domain: Annotated[str, typer.Option(metavar="NAME", help="The new domain's name.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The new run's folder. RUN is only read.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A data.* key, device or cache.")
    ] = None,
) -> None:
    """Teach a finished run one more domain, replaying its memory. Prints test scores before and after."""
    from alcie.config.loading import parse_assignments
    from alcie.runner import learning

    scores = learning.learn(folder, file, domain, out, parse_assignments(assignments or []))
    typer.echo(scores.to_string(index=False, float_format="{:.4f}".format))
