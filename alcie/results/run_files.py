"""A run's state as its result files, and back."""

from pathlib import Path

import pandas as pd

from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.base.timing import PARTS
from alcie.metrics.text import repetitive
from alcie.training.state import State

_PHASES = ["after_domain", "steps", "samples", "replay_events", "replayed", "best_epoch", "validation_loss"]


def fault_shares(captions: pd.DataFrame) -> pd.DataFrame:
    """For each phase, the shares of its captions that are truncated, repetitive and empty."""
    faults = captions.assign(repetitive=captions["caption"].map(repetitive), empty=captions["caption"] == "")
    return faults.groupby("after_domain")[["truncated", "repetitive", "empty"]].mean().round(6)


def write_results(folder: Path, table: pd.DataFrame, state: State, seconds: dict[str, float]) -> None:
    """Write captions.csv, buffer.csv, phases.csv, batch.json and timings.json."""
    captions = state.caption_table(table)
    write_csv(folder / "captions.csv", captions.drop(columns="truncated"))

    rows = table[["id", "caption", "bytes"]].rename(columns={"caption": "reference"})
    buffers = pd.DataFrame(state.buffers, columns=["after_domain", "row", "domain", "score"])
    buffers = buffers.astype({"row": int}).join(rows, on="row")
    write_csv(folder / "buffer.csv", buffers[["after_domain", "id", "domain", "score"]])

    sizes = buffers.groupby("after_domain")["bytes"].count()
    weights = (buffers["bytes"] + [len(text.encode()) for text in buffers["reference"]]).groupby(
        buffers["after_domain"]
    )
    faults = fault_shares(captions).to_dict("index")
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
    if state.general:
        losses = pd.DataFrame(state.general["losses"].items(), columns=["after_domain", "loss"])
        write_csv(folder / "general.csv", losses)
        write_json(folder / "general.json", state.general)
    if state.example:
        write_json(folder / "batch.json", state.example)
    write_json(folder / "timings.json", {part: round(seconds.get(part, 0.0), 3) for part in PARTS})


def read_state(folder: Path, table: pd.DataFrame) -> State:
    """The state in which a finished run ended."""
    row_of = dict(zip(table["id"], range(len(table)), strict=True))
    captions = (
        read_csv(folder / "captions.csv")[["split", "after_domain", "id", "caption"]].to_numpy().tolist()
    )
    buffers = read_csv(folder / "buffer.csv").to_numpy().tolist()
    phases = read_csv(folder / "phases.csv").to_dict("records")
    return State(
        phase=len(phases),
        captions=[[split, after, row_of[name], text, False] for split, after, name, text in captions],
        buffers=[[after, row_of[name], domain, score] for after, name, domain, score in buffers],
        phases=phases,
        general=read_json(path) if (path := folder / "general.json").is_file() else {},
        seconds=read_json(folder / "timings.json"),
    )
