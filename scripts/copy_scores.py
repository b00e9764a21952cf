"""Pack what `alcie report` needs of a study, and no photograph, caption or weight, so that it can be published.

python scripts/copy_scores.py results/cpu figures/cpu && alcie report figures/cpu
"""

import sys
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.files import write_json
from alcie.results.comparing import declaration
from alcie.results.loading import TRAITS_FILE, Results, load_results
from alcie.results.migration import migrate_table
from alcie.results.packed import pack, unpack

OF_A_RUN = [
    "scoring.json",
    "timings.json",
    "machines.json",
    "scores.csv",
    "controls.csv",
    "phases.csv",
    "kept.csv",
    "routes.csv",
]
OF_A_MAIN_RUN = ["items.csv", "buffer.csv", "whole.csv", "control_items.csv", "general.csv"]
"""No table of a sweep reads these, but for the items.csv of its declared comparisons."""
OF_A_DRAWN_RUN = ["captions.csv", "held.csv", "batch.json"]
"""Drawn garments and their captions belong to nobody, and their images are drawn again from their names."""


def contents(study: Results, names: list[str]) -> dict[Path, Any]:
    """What is kept of one study, by path."""
    found = {study.folder / "study.json": study.study, study.folder / "data/summary.json": study.data}
    for run in study.runs:
        found[run.folder / "manifest.json"] = run.manifest
        found |= {
            run.folder / name: migrate_table(run.folder / name, run.files.read(name))
            for name in filter(run.files.has, names)
        }
    return found


def copy_scores(source: Path, target: Path) -> None:
    """Pack the study in `source`, with its sweeps and their scored runs. Other runs in `target` stay."""
    study = load_results(source)
    if not study.files.has("study.json"):
        raise AlcieError(f"{source} is not a study's folder: it has no study.json")
    earlier = unpack(target)
    if earlier.has("data/summary.json"):
        if earlier.read("data/summary.json").get("fingerprint") != study.data.get("fingerprint"):
            raise AlcieError(f"{target} holds scores of other data than {source}; copy to another folder")
        scorers = {
            pair
            for own in (study, load_results(target))
            for run in own.runs
            for pair in run.files.read("scoring.json")["metrics"].items()
        }
        if len(dict(scorers)) < len(scorers):
            raise AlcieError(f"{target} was scored otherwise than {source}; copy to another folder")
    kept = contents(study, OF_A_RUN + OF_A_MAIN_RUN + (OF_A_DRAWN_RUN if study.data["synthetic"] else []))
    for values in study.sweeps.values():
        for swept in values.values():
            kept |= contents(swept, [*OF_A_RUN, *(["items.csv"] if declaration(swept) else [])])
    if len(study.traits):
        kept[source / TRAITS_FILE] = study.traits
    named = {path.relative_to(target).as_posix(): read() for path, read in earlier.packed.items()}
    named |= {path.relative_to(source).as_posix(): content for path, content in kept.items()}
    plain = {name: named.pop(name) for name in ("study.json", "data/summary.json")}  # For people to read.
    pack(target, named)
    for name, content in plain.items():
        write_json(target / name, content)


if __name__ == "__main__":
    try:
        copy_scores(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
    except AlcieError as error:
        sys.exit(str(error))
