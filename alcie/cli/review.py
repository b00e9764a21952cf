"""`alcie review`: argument parsing only."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.catalogue import SOME_SKIPPED
from alcie.cli.options import TrustCode

app = typer.Typer()


@app.command()
def review(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN", help="A finished run's folder, or `instant` to start from no captions."
        ),
    ],
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Images, folders of them, or one table.")
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="For the answers, the table and the new run. RUN is only read."),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8001,
    claims: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Words that a photograph cannot show, one a line.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="As for caption. With `instant`, any parameter."),
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Accept or correct each caption beside its photograph, on a local page. The same command goes on later.

    Exits with 1 if an unreadable image was skipped.
    """
    from alcie.catalogue.correcting.command import serve
    from alcie.catalogue.sheets import read_claims
    from alcie.config.loading import parse_assignments

    words = read_claims(claims) if claims else []
    if serve(run, paths, out, port, parse_assignments(assignments or []), words, trust_code):
        raise typer.Exit(SOME_SKIPPED)
