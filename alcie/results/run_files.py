"""A run's state as its result files, and back."""

import shutil
from pathlib import Path

import pandas as pd

from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.base.timing import MACHINES, PARTS
from alcie.models.loops import repetitive
from alcie.results.damage import SCORED, WEIGHTS, extents
from alcie.results.folders import read_manifest
from alcie.results.held import link
from alcie.results.identity import Manifest
from alcie.results.manifests import AS_TRAINED
from alcie.training.state import State

FAULTS = ["truncated", "repetitive", "empty"]
"""In phases.csv, the shares of a phase's captions that are so."""
_PHASES = ["after_domain", "steps", "samples", "replay_events", "replayed", "best_epoch", "validation_loss"]
_DECODED = ("captions.csv", "phases.csv", "manifest.json")
"""The files that decoding decides. The manifest comes last, so a copy of it says that the others are there."""
_IMAGE_ROOT = "image_root.json"
"""Apart from the manifest, which is passed on with the scores and so names no folder."""


def _write_captions(folder: Path, table: pd.DataFrame, state: State) -> pd.DataFrame:
    """Write captions.csv, and return each captioned phase's `FAULTS`."""
    captions = state.caption_table(table)
    write_csv(folder / "captions.csv", captions.drop(columns="truncated"))
    faults = captions.assign(repetitive=captions["caption"].map(repetitive), empty=captions["caption"] == "")
    return faults.groupby("after_domain")[FAULTS].mean().round(6)


def write_results(folder: Path, table: pd.DataFrame, state: State, seconds: dict[str, float]) -> None:
    """Write the captions, the buffers, the phases and the times."""
    faults = _write_captions(folder, table, state).to_dict("index")

    rows = table[["id", "caption", "bytes"]].rename(columns={"caption": "reference"})
    buffers = pd.DataFrame(state.buffers, columns=["after_domain", "row", "domain", "score"])
    buffers = buffers.astype({"row": int}).join(rows, on="row")
    write_csv(folder / "buffer.csv", buffers[["after_domain", "id", "domain", "score"]])

    sizes = buffers.groupby("after_domain")["bytes"].count()
    weights = (buffers["bytes"] + [len(text.encode()) for text in buffers["reference"]]).groupby(
        buffers["after_domain"]
    )
    phases = [
        {
            **{key: phase[key] for key in _PHASES},
            "buffer_size": int(sizes.get(phase["after_domain"], 0)),
            "buffer_bytes": int(weights.sum().get(phase["after_domain"], 0)),
            **faults.get(phase["after_domain"], {}),
            **phase,  # A phase read back from an earlier run has its own.
        }
        for phase in state.phases
    ]
    write_csv(folder / "phases.csv", pd.DataFrame(phases))
    if state.bought:
        bought = pd.DataFrame(state.bought, columns=["domain", "round", "row"]).join(table["id"], on="row")
        write_csv(folder / "bought.csv", bought.drop(columns="row"))
    if state.general:
        losses = pd.DataFrame(state.general["losses"].items(), columns=["after_domain", "loss"])
        write_csv(folder / "general.csv", losses)
        write_json(folder / "general.json", state.general)
    if state.example:
        write_json(folder / "batch.json", state.example)
    write_json(folder / "timings.json", {part: round(seconds.get(part, 0.0), 3) for part in PARTS})
    write_json(folder / MACHINES, state.machines)


def mark_finished(folder: Path, manifest: Manifest) -> None:
    """Write the manifest of a run whose other files are all there, with a record of how much they hold."""
    names = {*(path.name for path in folder.glob("[!.]*.csv")), *WEIGHTS} - {*SCORED}
    record = {"files": extents(folder, sorted(names)), "finished": True}
    write_json(folder / "manifest.json", manifest | record)


def read_state(folder: Path, table: pd.DataFrame) -> State:
    """The state in which a finished run ended, as far as it speaks of the rows in `table`."""
    row_of = dict(zip(table["id"], range(len(table)), strict=True))

    def entries(file: str, *columns: str) -> list[list]:
        rows = read_csv(folder / file)
        rows = rows[rows["id"].isin(row_of)]
        return rows.assign(row=rows["id"].map(row_of), truncated=False)[[*columns]].to_numpy().tolist()

    phases = read_csv(folder / "phases.csv").to_dict("records")
    return State(
        phase=len(phases),
        captions=entries("captions.csv", "split", "after_domain", "row", "caption", "truncated"),
        buffers=entries("buffer.csv", "after_domain", "row", "domain", "score"),
        phases=phases,
        general=read_json(path) if (path := folder / "general.json").is_file() else {},
        seconds=read_json(folder / "timings.json"),
        machines=read_json(path) if (path := folder / MACHINES).is_file() else [],
    )


def write_image_root(folder: Path, root: Path) -> None:
    """Note where a run's photographs lie, for `alcie learn` to look there too."""
    write_json(folder / _IMAGE_ROOT, str(root))


def read_image_root(folder: Path) -> Path | None:
    """That folder, if the run named one."""
    return Path(str(read_json(file))) if (file := folder / _IMAGE_ROOT).is_file() else None


def _with_rows(manifest: Manifest, captions: int) -> Manifest:
    """A manifest's record of how long its files are must follow captions.csv."""
    if "files" not in manifest:
        return manifest
    return manifest | {"files": manifest["files"] | {"captions.csv": captions}}


def set_captions_aside(folder: Path) -> Manifest:
    """Keep the captions made in training, so that two decodings are never scored together. Returns their manifest."""
    stored, kept = read_manifest(folder / "manifest.json"), folder / AS_TRAINED
    if not (kept / "manifest.json").is_file():
        kept.mkdir(exist_ok=True)
        for name in _DECODED:
            link(folder / name, kept / name)
    write_json(folder / "manifest.json", _with_rows(stored, 0) | {"captioned_anew": "begun"})
    return read_manifest(kept / "manifest.json")


def take_captions_back(folder: Path) -> None:
    """Undo `set_captions_aside`."""
    for name in _DECODED:
        link(folder / AS_TRAINED / name, folder / name)
    shutil.rmtree(folder / AS_TRAINED)


def replace_captions(folder: Path, table: pd.DataFrame, state: State, manifest: Manifest) -> None:
    """Put the captions of `state` in the place of those that were set aside."""
    faults, phases = _write_captions(folder, table, state), read_csv(folder / AS_TRAINED / "phases.csv")
    shares = {name: phases["after_domain"].map(faults[name]) for name in FAULTS}
    write_csv(folder / "phases.csv", phases.assign(**shares))
    write_json(folder / "manifest.json", _with_rows(manifest, len(state.captions)) | {"captioned_anew": True})
