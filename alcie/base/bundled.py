"""The profiles, notebooks and stored studies that come with ALCIE."""

from pathlib import Path


def bundled(folder: str) -> Path:
    """`parameters`, `notebooks` or `figures`: inside an installed wheel, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / "_bundled" / folder if (package / "_bundled").is_dir() else package.parent / folder
