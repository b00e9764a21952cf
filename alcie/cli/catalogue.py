"""The commands that use a finished run."""

from pathlib import Path
from typing import Annotated

import typer

from alcie.base.errors import AlcieError
from alcie.cli.options import Run, TrustCode
from alcie.cli.studies import verdict

app = typer.Typer()
SOME_SKIPPED = 1


@app.command()
def caption(
    folder: Run,
    images: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders of them.")],
    to: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="A .csv table or .html gallery that says what to check. May be repeated."
        ),
    ] = None,
    claims: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Words that a photograph cannot show, one a line.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A decoding.* key, device or cache."),
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Caption images with a finished run: a line for each, with its path, a tab and its caption.

    Exits with 1 if an unreadable image was skipped.
    """
    from alcie.catalogue import sheets
    from alcie.catalogue.captioning import Trained
    from alcie.config.loading import parse_assignments

    trained = Trained(folder, parse_assignments(assignments or []), trust_code)
    if to:
        skipped = sheets.write_sheets(trained, images, to, sheets.read_claims(claims) if claims else [])
        typer.echo("\n".join(map(str, to)))
    elif claims:
        raise AlcieError("--claims needs --to FILE, which holds what is found")
    else:
        images, skipped = sheets.find_images(images, strict=True)
        size = trained.parameters.decoding.batch_size
        for batch in (images[start : start + size] for start in range(0, len(images), size)):
            for image, text in zip(batch, trained.caption(batch), strict=True):
                typer.echo(f"{image}\t{text}")
    if skipped:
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
    trust_code: TrustCode = False,
) -> None:
    """Teach a finished run what is new in a table, replaying its memory. Prints test scores before and after."""
    from alcie.catalogue import learning
    from alcie.config.loading import parse_assignments

    overrides = parse_assignments(assignments or [])
    if dry_run:
        return typer.echo(learning.preview(folder, file, domain, out, overrides, trust_code=trust_code))
    scores = learning.learn(folder, file, domain, out, overrides, trust_code=trust_code)
    typer.echo(scores.to_string(index=False, float_format="{:.4f}".format))
    assert out
    return verdict(out, err=True)  # Standard output is the one table.


@app.command()
def forget(
    folder: Run,
    domain: Annotated[str, typer.Option(metavar="NAME", help="The domain to remove.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The new run's folder. RUN is only read.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="device or cache.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Remove a domain from a run of the strategy experts, and say what stays of it."""
    from alcie.catalogue import forgetting
    from alcie.config.loading import parse_assignments

    typer.echo(
        forgetting.forget(folder, domain, out, parse_assignments(assignments or []), trust_code=trust_code)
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
