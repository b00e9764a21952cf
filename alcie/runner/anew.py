"""A finished run under another `decoding`: captioned anew, and not trained again.

Only its last weights are stored, so only its last phase can be. Captions of two decodings are never scored side by
side: those made in training wait in `as_trained/`, and come back with the decoding that made them.
"""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from alcie.base.files import read_csv, write_csv, write_json
from alcie.results.folders import read_manifest, shown_name
from alcie.results.held import link
from alcie.results.manifests import AS_TRAINED, Manifest, decoding_of
from alcie.results.run_files import fault_shares
from alcie.results.updates import last_phase

if TYPE_CHECKING:
    from alcie.training.run import Run

log = logging.getLogger(__name__)
_FILES = ("captions.csv", "phases.csv", "manifest.json")


def _with_rows(manifest: Manifest, captions: int) -> Manifest:
    """A manifest's record of how long its files are must follow captions.csv."""
    return (
        manifest | {"files": manifest["files"] | {"captions.csv": captions}}
        if "files" in manifest
        else manifest
    )


def caption_anew(folder: Path, wanted: Manifest, start: Callable[[], "Run"]) -> None:
    """Bring a run's captions to the `wanted` decoding. The caller holds its lock, and scores it afterwards."""
    stored, kept = read_manifest(folder / "manifest.json"), folder / AS_TRAINED
    if not (kept / "manifest.json").is_file():
        kept.mkdir(exist_ok=True)
        for name in _FILES:  # The manifest comes last, so it says that the others are there.
            link(folder / name, kept / name)
    write_json(folder / "manifest.json", _with_rows(stored, 0) | {"captioned_anew": "begun"})
    trained = read_manifest(kept / "manifest.json")
    if decoding_of(trained) == decoding_of(wanted):
        for name in _FILES:
            link(kept / name, folder / name)
        shutil.rmtree(kept)
        return
    log.warning(
        "%s: captioning anew with its last weights. Earlier phases cannot be, so forgetting is not scored until "
        "decoding is as it was, or the run is trained again with --redo",
        shown_name(folder),
    )
    run = start()
    run.restore(folder, trained)
    run.caption(last_phase(trained), run.domains)
    captions = run.state.caption_table(run.dataset.table)
    write_csv(folder / "captions.csv", captions.drop(columns="truncated"))
    phases, faults = read_csv(kept / "phases.csv"), fault_shares(captions)
    write_csv(
        folder / "phases.csv",
        phases.assign(**{name: phases["after_domain"].map(faults[name]) for name in faults}),
    )
    parameters = trained["parameters"] | {"decoding": wanted["parameters"]["decoding"]}
    outcome = {
        "parameters": parameters,
        "max_new_tokens": run.decoding.max_new_tokens,
        "captioned_anew": True,
    }
    write_json(folder / "manifest.json", _with_rows(trained, len(captions)) | outcome)
