"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from alcie.config.schema import Parameters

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
    bool,
    typer.Option("--dry-run", help="List the downloads and what is left, with its estimated time and disk."),
]
TrustCode = Annotated[
    bool,
    typer.Option("--trust-code", help="Run the code that the run names: its own, or its checkpoint's."),
]


def load(source: str, out: Path | None, assignments: list[str] | None) -> "Parameters":
    """The parameters that a command line names."""
    from alcie.config.loading import load_parameters, parse_assignments

    return load_parameters(source, parse_assignments(assignments or []) | ({"out": out} if out else {}))
