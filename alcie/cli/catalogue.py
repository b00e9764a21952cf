"""The commands that use a finished run."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.base.errors import AlcieError
from alcie.base.logs import warning_once
from alcie.cli.options import Run, TrustCode
from alcie.cli.studies import verdict

app = typer.Typer()
SOME_SKIPPED = 1


@app.command()
def caption(
    folder: Run,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Images, folders of them, or one table.")
    ],
    to: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A .csv or .xlsx table, or an .html gallery, that says what to check. May be repeated.",
        ),
    ] = None,
    claims: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Words that a photograph cannot show, one a line.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="decoding.*, device, cache, or how the table is read."
        ),
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Caption images, or a table's products, with a finished run: a line for each, with a tab before its caption.

    Exits with 1 if an unreadable image was skipped.
    """
    from alcie.catalogue import sheets
    from alcie.catalogue.captioning import Trained
    from alcie.catalogue.products import OF_TABLE, find_products
    from alcie.config.loading import load_parameters, parse_assignments

    if claims and not to:
        raise AlcieError("--claims needs --to FILE, which holds what is found")
    overrides = parse_assignments(assignments or [])
    of_table = {key: overrides.pop(key) for key in list(overrides) if key.startswith(OF_TABLE)}
    trained, words = Trained(folder, overrides, trust_code), sheets.read_claims(claims) if claims else []
    if to:
        sheets.check_targets(trained, to)
    data = load_parameters(trained.parameters.model_copy(update={"data": trained.data}), of_table).data
    with warning_once():
        products = find_products(paths, data, trained.image_root, strict=not to, fixed=of_table)
        if to:
            sheets.write_sheets(trained, products, paths, to, words)
    for line in map(str, to) if to else sheets.lines(trained, products):
        typer.echo(line)
    sheets.say_verdict(trained)
    if products.skipped:
        raise typer.Exit(SOME_SKIPPED)


@app.command()
def learn(
    folder: Run,
    file: Annotated[
        Path,
        typer.Option(
            "--data", metavar="FILE", help="New rows, the whole updated table, or corrected captions."
        ),
    ],
    domain: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The domain of all rows, new or known. Default: by category."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The new run's folder. RUN is only read.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A data.* key, training.epochs, memory.capacity and a few more.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what is new, with its time and disk.")
    ] = False,
    even_if_worse: Annotated[
        bool, typer.Option("--even-if-worse", help="Keep an update that lowers the validation score.")
    ] = False,
    trust_code: TrustCode = False,
) -> None:
    """Teach a finished run what is new in a table, replaying its memory. Prints test scores before and after."""
    from alcie.catalogue import learning
    from alcie.config.loading import parse_assignments

    overrides = parse_assignments(assignments or [])
    if dry_run:
        return typer.echo(learning.preview(folder, file, domain, out, overrides, trust_code=trust_code))
    scores = learning.learn(
        folder, file, domain, out, overrides, trust_code=trust_code, even_if_worse=even_if_worse
    )
    typer.echo(scores.to_string(index=False, float_format="{:.4f}".format))
    assert out
    return verdict(out, err=True)  # Standard output is the one table.


@app.command()
def forget(
    folder: Run,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The new run's folder. RUN is only read.")],
    products: Annotated[
        list[str] | None,
        typer.Option("--product", metavar="ID", help="A product to remove. May be repeated."),
    ] = None,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="A domain to remove, from kernel or experts.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="device or cache.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Copy a run without some products or a domain, and say what stays of them."""
    from alcie.catalogue import forgetting
    from alcie.config.loading import parse_assignments

    overrides = parse_assignments(assignments or [])
    typer.echo(
        forgetting.forget(folder, domain, out, overrides, products=products or [], trust_code=trust_code)
    )
    typer.echo(f"Scores: {out / 'scores.csv'}")


@app.command()
def export(
    folder: Run,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    trust_code: TrustCode = False,
) -> None:
    """Write a run of the kind hf as an adapter and a model card, which plain transformers and peft load."""
    from alcie.catalogue import exporting

    exporting.export(folder, out, trust_code=trust_code)
    typer.echo(f"Exported to {out}. Try it: python {out / 'caption.py'} IMAGE...")
