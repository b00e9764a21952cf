"""`alcie study`: argument parsing only."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Have people rate a finished study's captions in a browser.", no_args_is_help=True)

Out = Annotated[Path, typer.Argument(metavar="OUT", help="The results folder of a finished study.")]


@app.command()
def build(
    out: Out,
    model: Annotated[str | None, typer.Option(help="Default: blip2, or else the first model.")] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(help="Repeat for each. Default: random, diversity, uncertainty.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The runs' seed, which also draws the images. Default: the lowest.")
    ] = None,
    images: Annotated[
        str | None, typer.Option(help="Images a domain: one count, or one for each. Default: 6,5,4,3,3,3.")
    ] = None,
    paired: Annotated[
        bool, typer.Option("--paired", help="Show each image twice: just learned, and after the last domain.")
    ] = False,
    distinct: Annotated[
        bool, typer.Option("--distinct", help="Prefer images on which the strategies' captions differ.")
    ] = False,
) -> None:
    """Choose the images and captions to be rated. Collected answers are never replaced."""
    from alcie.ratings import stimuli

    typer.echo(stimuli.build(out, model, strategy, seed, images, paired, distinct))


@app.command()
def serve(
    out: Out,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve the rating page until Ctrl-C. Each answer is stored at once."""
    from alcie.ratings import web

    web.serve(out, host, port)


@app.command()
def export(
    out: Out,
    to: Annotated[Path | None, typer.Option(help="Default: OUT/user_study/ratings.csv.")] = None,
) -> None:
    """Write the answers so far as a tidy CSV file."""
    from alcie.ratings import ratings

    typer.echo(ratings.export(out, to))
