"""The commands that run a study, and look at one."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.base.errors import AlcieError
from alcie.cli.options import DryRun, Folder, Out, Params, Set, load

app = typer.Typer()


def verdict(folder: Path, err: bool = False) -> None:
    """The last lines: whether the captions beat the controls. The runs stand even if that cannot be said."""
    from alcie.results.verdict import verdict_text

    try:
        text = verdict_text(folder)
    except AlcieError as error:
        text = f"No verdict: {error}"
    if text:
        typer.echo(f"\n{text}", err=err)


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
    from alcie.config.loading import widen
    from alcie.runner.estimate import announce, preview
    from alcie.runner.outline import outline
    from alcie.runner.study import run_whole

    parameters, choice = widen(load(source, out, assignments), model or None, strategy or None, seed or None)
    if dry_run:
        for line in () if parameters.published else outline(parameters, choice):
            typer.echo(line)
        return typer.echo(preview(parameters, choice, redo))
    run_whole(parameters, choice, redo, detach, announce)
    if detach:
        return typer.echo(f"alcie status {parameters.out}")
    typer.echo(f"Scores: {parameters.out / 'scores.csv'}")
    return verdict(parameters.out)


@app.command()
def fetch(source: Params, out: Out = None, assignments: Set = None) -> None:
    """Download every model and corpus that a study needs, for machines with no network."""
    from alcie.runner import study

    for name in study.fetch(load(source, out, assignments)):
        typer.echo(name)


@app.command()
def status(folder: Folder) -> None:
    """Show which runs are finished, running, failed or waiting."""
    from alcie.results.status import status as describe

    typer.echo(describe(folder))
