"""The command that takes a domain out of a finished run."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.options import Run

app = typer.Typer()


@app.command()
def forget(
    folder: Run,
    domain: Annotated[str, typer.Option(metavar="NAME", help="The domain to remove.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The new run's folder. RUN is only read.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="device or cache.")
    ] = None,
) -> None:
    """Remove a domain from a run of the strategy experts, with its expert and its images."""
    from alcie.catalogue import forgetting
    from alcie.config.loading import parse_assignments

    forgetting.forget(folder, domain, out, parse_assignments(assignments or []))
    typer.echo(f"{out} is the run without '{domain}'. Scores: {out / 'scores.csv'}")
