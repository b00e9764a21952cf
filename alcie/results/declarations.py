"""A study's declared comparisons come before their runs, and stay."""

from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.config.confirmatory import Confirmatory
from alcie.config.orders import run_folder
from alcie.results.folders import is_finished, read_manifest


def declaration_to_record(out: Path, wanted: Confirmatory | None) -> dict[str, Any]:
    """The entry for study.json. A new or changed declaration is refused once any of its runs is finished.

    Parameters that declare nothing leave the folder's declaration as it is, so they can add exploratory runs.
    """
    entry = read_manifest(out / "study.json").get("parameters", {}).get("confirmatory")
    stored = (
        validate(Confirmatory, {"orders": 1} | entry, f"{out / 'study.json'}: confirmatory")
        if entry
        else None
    )
    if wanted and wanted != stored:
        for key in [*(stored.runs() if stored else ()), *wanted.runs()]:
            if is_finished(run := out / "runs" / run_folder(*key)):
                changed = [name for name, value in stored or () if value != getattr(wanted, name)]
                what = f"change confirmatory.{changed[0]}" if changed else "declare comparisons that use it"
                raise AlcieError(
                    f"{run} is finished, so it is too late to {what}. Declare new seeds in another --out, "
                    "or explore in this one with --set confirmatory=null"
                )
    declared = wanted or stored
    return {"confirmatory": declared.model_dump(mode="json")} if declared else {}
