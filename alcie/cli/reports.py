"""The commands that end in a report."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.cli.options import DryRun, Folder, Out, Params, Set, load
from alcie.cli.studies import run, verdict

app = typer.Typer()
Notebooks = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, help="Run the numbered notebooks in this folder, not ALCIE's own."
    ),
]


@app.command()
def reproduce(
    source: Params,
    out: Out = None,
    assignments: Set = None,
    dry_run: DryRun = False,
    notebooks: Notebooks = None,
) -> None:
    """Run the whole study, then every notebook, then write the report."""
    from alcie.results.forgotten import forgotten_text
    from alcie.results.loading import load_results

    if dry_run:
        return run(source, out, assignments, dry_run=True)
    from alcie.runner.estimate import announce
    from alcie.runner.notebooks import build_report
    from alcie.runner.study import run_whole

    parameters = load(source, out, assignments)
    run_whole(parameters, announce=announce)
    page = build_report(parameters.out, notebooks=notebooks)
    verdict(parameters.out)
    if forgotten := forgotten_text(load_results(parameters.out)):
        typer.echo(f"\n{forgotten}")
    typer.echo(f"\nReport:             {page}\nTables and figures: {page.with_name('figures')}")
    return typer.echo(f"Scores:             {page.with_name('scores.csv')}")


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(help="Write here, and only read DIR.")] = None,
    notebooks: Notebooks = None,
) -> None:
    """Redraw the tables, figures and report from saved scores."""
    from alcie.runner.notebooks import build_report

    typer.echo(build_report(folder, out, notebooks))
