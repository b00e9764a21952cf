"""Copy what `alcie report` needs of a study, and no image, caption or weight, so that the copy can be published.

python scripts/copy_scores.py results/cpu figures/cpu && alcie report figures/cpu
"""

import shutil
import sys
from pathlib import Path

from alcie.base.files import read_json, write_csv
from alcie.report.stored import TRAITS_FILE, read_traits

OF_A_STUDY = ["study.json", "data/summary.json"]
OF_A_RUN = ["manifest.json", "scoring.json", "timings.json", "scores.csv", "controls.csv", "phases.csv"]
OF_A_RUN += ["kept.csv", "routes.csv"]
OF_A_MAIN_RUN = ["items.csv", "buffer.csv", "whole.csv", "control_items.csv", "general.csv"]
"""No table of a sweep reads these."""


def copy_scores(source: Path, target: Path) -> None:
    """Copy the study in `source`, with its sweeps and their scored runs. Other runs in `target` stay."""
    if not (source / "study.json").is_file():
        sys.exit(f"{source} is not a study's folder: it has no study.json")
    summaries = [folder / "data/summary.json" for folder in (source, target)]
    if len({read_json(file).get("fingerprint") for file in summaries if file.is_file()}) > 1:
        sys.exit(f"{target} holds scores of other data than {source}; copy to another folder")
    if (traits := read_traits(source)) is not None:
        write_csv(target / TRAITS_FILE, traits)
    for study in [source, *source.glob("sweeps/*/*/")]:
        names = OF_A_RUN + OF_A_MAIN_RUN * (study == source)
        runs = [path.parent for path in study.glob("runs/*/scoring.json")]
        for path in [*(study / name for name in OF_A_STUDY), *(run / name for run in runs for name in names)]:
            if path.is_file():
                copy = target / path.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    copy_scores(*map(Path, sys.argv[1:]))
