"""The commands that take files in and give files out, with no model to train."""

import json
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
    from alcie.base.targets import check_file
    from alcie.data import describe, export
    from alcie.runner.planning import as_begun, study_data

    if file:
        check_file(file)
    dataset = study_data(as_begun(load(source, out, assignments))[0])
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


@app.command()
def score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table of captions, or COCO's results file.")
    ],
    references: Annotated[
        list[str],
        typer.Option(
            metavar="COL|FILE", help="A column of true captions (repeatable), or COCO's annotations."
        ),
    ],
    candidates: Annotated[str | None, typer.Option(metavar="COL", help="A table's column to score.")] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="Names, or file.py:name. Default: a study's, or for COCO's files its six."
        ),
    ] = None,
    bertscore_model: Annotated[str | None, typer.Option(help="Default: FacebookAI/roberta-large.")] = None,
    bertscore_layer: Annotated[int | None, typer.Option(min=0, help="Default: bert-score's choice.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print {metric: value}.")] = False,
) -> None:
    """Score anyone's captions."""
    from alcie.metrics.score_file import score_file

    scores = score_file(file, candidates, references, metrics, bertscore_model, bertscore_layer)
    typer.echo(
        json.dumps(scores)
        if as_json
        else "\n".join(f"{name:<21} {value:.4f}" for name, value in scores.items())
    )


@app.command()
def coco(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results.json and annotations.json go.")],
) -> None:
    """Write a run's last test captions in COCO's format."""
    from alcie.metrics.coco_files import write_coco

    typer.echo("\n".join(map(str, write_coco(run, out))))
