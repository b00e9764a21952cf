"""`alcie score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with a row for each caption.")],
    candidates: Annotated[str, typer.Option(metavar="COL", help="The column of captions to score.")],
    references: Annotated[str, typer.Option(metavar="COL", help="The column of true captions.")],
    metrics: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all but product_kind.")] = None,
    bertscore_model: Annotated[str | None, typer.Option(help="Default: FacebookAI/roberta-large.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print {metric: value}.")] = False,
) -> None:
    """Score anyone's captions."""
    from alcie.metrics.score_file import score_file

    scores = score_file(file, candidates, references, metrics, bertscore_model)
    typer.echo(
        json.dumps(scores)
        if as_json
        else "\n".join(f"{name:<22}{value:.4f}" for name, value in scores.items())
    )
