"""The command line: argument parsing only. Imports wait until a command needs them."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from alcie.errors import explain
from alcie.logs import log_to_stderr
from alcie.study.cli import app as study_app

if TYPE_CHECKING:
    from alcie.config import Parameters

app = typer.Typer(
    help="Continual image captioning with an episodic memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(study_app, name="study")

Params = Annotated[
    str,
    typer.Argument(
        metavar="PARAMS", help="A YAML file, or a profile such as quick, cpu, thesis, published or catalogue."
    ),
]
Out = Annotated[Path | None, typer.Option("--out", help="The folder of results. Default: results/<PARAMS>.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A dotted key and a YAML value.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder: OUT/runs/<name>.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List what is left, with its estimated time and disk.")
]


def _load(source: str, out: Path | None, assignments: list[str] | None) -> "Parameters":
    from alcie.parameters import load_parameters, parse_assignments

    return load_parameters(source, parse_assignments(assignments or []) | ({"out": out} if out else {}))


@app.command()
def reproduce(source: Params, out: Out = None, assignments: Set = None, dry_run: DryRun = False) -> None:
    """Run the whole study, then every notebook, then write the report."""
    from alcie.experiment import run_whole
    from alcie.notebooks import execute_notebooks

    parameters = _load(source, out, assignments)
    if dry_run:
        return run(source, out, assignments, dry_run=True)
    run_whole(parameters)
    page = execute_notebooks(parameters)
    typer.echo(f"Report:             {page}\nTables and figures: {page.with_name('figures')}")
    return typer.echo(f"Scores:             {page.with_name('scores.csv')}")


@app.command()
def run(
    source: Params,
    out: Out = None,
    assignments: Set = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model. May be repeated.")] = None,
    strategy: Annotated[list[str] | None, typer.Option(help="Only this strategy. May be repeated.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Only this seed. May be repeated.")] = None,
    redo: Annotated[bool, typer.Option("--redo", help="Train finished runs again.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Submit to Slurm, and return at once.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Train and score, resuming whatever was begun. With no choice of runs, the sweeps too."""
    from alcie.estimate import preview
    from alcie.experiment import run_whole
    from alcie.parameters import widen

    parameters, choice = widen(_load(source, out, assignments), model, strategy, seed)
    if dry_run:
        return typer.echo(preview(parameters, choice, redo))
    run_whole(parameters, choice, redo, detach)
    return typer.echo(
        f"alcie status {parameters.out}" if detach else f"Scores: {parameters.out / 'scores.csv'}"
    )


@app.command()
def report(
    folder: Folder, out: Annotated[Path | None, typer.Option(help="Write here, and only read DIR.")] = None
) -> None:
    """Redraw the tables, figures and report from saved scores."""
    from alcie.report import build_report

    typer.echo(build_report(folder, out))


@app.command()
def fetch(source: Params, out: Out = None, assignments: Set = None) -> None:
    """Download every model and corpus that a study needs, for machines with no network."""
    from alcie import experiment

    for name in experiment.fetch(_load(source, out, assignments)):
        typer.echo(name)


@app.command()
def status(folder: Folder) -> None:
    """Show which runs are finished, running, failed or waiting."""
    from alcie.status import status as describe

    typer.echo(describe(folder))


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

    dataset = load_dataset(_load(source, out, assignments).data)
    if file:
        export(dataset, file)
    typer.echo(describe(dataset))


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
    from alcie.usage.scoring import score_file

    scores = score_file(file, candidates, references, metrics, bertscore_model)
    typer.echo(
        json.dumps(scores)
        if as_json
        else "\n".join(f"{name:<22}{value:.4f}" for name, value in scores.items())
    )


@app.command()
def caption(folder: Run, images: Annotated[list[Path], typer.Argument(metavar="IMAGE...")]) -> None:
    """Caption new images with a finished run: a line for each, with its path, a tab and its caption."""
    from alcie.usage import captioning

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
    from alcie.parameters import parse_assignments
    from alcie.usage import teaching

    scores = teaching.learn(folder, file, domain, out, parse_assignments(assignments or []))
    typer.echo(scores.to_string(index=False, float_format="{:.4f}".format))


def main() -> None:
    """Run a command. What the user can put right ends in one message and status 2."""
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that workers are waited for.
    try:
        app(prog_name="alcie")
    except Exception as error:
        if not (message := explain(error)):
            raise
        typer.echo(f"Error: {message}", err=True)
        sys.exit(2)
