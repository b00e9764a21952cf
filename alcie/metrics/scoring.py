"""From a run's saved captions to its files of scores, with their controls."""

import hashlib
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.config.metrics import BERTSCORES, BUILT_IN, CIDERS
from alcie.metrics.bertscore import baseline_file
from alcie.metrics.captions import Scorer
from alcie.metrics.controls import Cell, Controls, Neighbours, Retrieval, control_rows, pooled, shuffled
from alcie.metrics.text import weightless

log = logging.getLogger(__name__)

_CELL = ["split", "after_domain", "test_domain"]
_SCORES = ["split", "metric", "after_domain", "test_domain", "score"]
_CONTROLS = ["split", "metric", "control", "after_domain", "test_domain", "score"]
_WHOLE = ["split", "metric", "captioner", "score"]
_CONTROL_ITEMS = ["split", "control", "test_domain", "id", "product"]
_ITEM_DECIMALS = 6
_studies: WeakKeyDictionary[Scorer, Controls] = WeakKeyDictionary()


def _controls(scorer: Scorer, table: pd.DataFrame) -> Controls:
    """Those of the scorer's last run, if that had the same data."""
    images = table.set_index(table["id"].astype(str)).reindex(columns=["image", "digest"], fill_value="")
    table = table[["id", "caption", "category", "domain", "product", "split"]].astype(str).set_index("id")
    last = _studies.get(scorer)
    if last and last.table.equals(table) and last.images["digest"].equals(images["digest"]):
        last.images = images
    else:
        _studies[scorer] = Controls(table, images)
    return _studies[scorer]


def score_domains(captions: pd.DataFrame, table: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
    """Rows of captions.csv, scored with no control and no file: a row a test domain, a column a metric."""
    controls, scores = _controls(scorer, table), {}
    for domain, rows in captions.groupby("test_domain", sort=False):
        ours, targets = rows["caption"].tolist(), controls.targets(controls.table.loc[rows["id"]])
        scores[domain] = {metric: scorer.measure(metric, ours, targets)[0] for metric in scorer.metrics}
    return pd.DataFrame(scores).T


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _record(folder: Path) -> dict[str, Any]:
    """scoring.json, or an empty record if its files are gone or its captions have been made again."""
    captions = folder / "captions.csv"
    if all((folder / name).is_file() for name in ("scoring.json", "scores.csv", "items.csv", "controls.csv")):
        record = read_json(folder / "scoring.json")
        # Scores may be passed on without their captions.
        if not captions.is_file() or record.get("captions") == _digest(captions):
            return record
    return {"metrics": {}, "seconds": 0.0}


def is_scored(folder: Path, scorer: Scorer) -> bool:
    """Whether the run's files hold all of the scorer's metrics, computed as it would compute them."""
    return scorer.description.items() <= _record(folder)["metrics"].items()


def _outdated(stored: Mapping[str, str], scorer: Scorer) -> list[str]:
    """The metrics to compute. The two BERTScores change model together, if the new one has a baseline."""
    wanted = set(scorer.metrics)
    if wanted.intersection(BERTSCORES) and baseline_file(scorer.bertscore).is_file():
        wanted |= stored.keys() & BERTSCORES
    return [metric for metric in _in_order(wanted) if stored.get(metric) != scorer.describe(metric)]


def _read_captions(folder: Path, table: pd.DataFrame) -> pd.DataFrame:
    if not (folder / "captions.csv").is_file():
        raise AlcieError(f"{folder} has no captions.csv, so it cannot be scored")
    captions = read_csv(folder / "captions.csv")
    if len(unknown := captions["id"][~captions["id"].isin(table.index)]):
        raise AlcieError(
            f"{folder} holds a caption for the image '{unknown.iloc[0]}', which is not in the data"
        )
    return captions.join(table[["product", "category"]], on="id")


def _in_order(metrics: Any) -> list[str]:
    """Ours in their fixed order, then the others by name."""
    return [metric for metric in dict.fromkeys([*BUILT_IN, *sorted(metrics)]) if metric in metrics]


def _write_rows(path: Path, columns: list[str], rows: list[tuple], kept: Mapping[str, str]) -> None:
    if kept and path.is_file():
        stored = read_csv(path)
        rows = [*stored.loc[stored["metric"].isin(kept), columns].itertuples(index=False, name=None), *rows]
    at = columns.index("metric")
    order = _in_order({row[at] for row in rows})
    write_csv(path, pd.DataFrame(sorted(rows, key=lambda row: order.index(row[at])), columns=columns))


def _write_control_items(path: Path, retrievals: Mapping[str, Retrieval], kept: Mapping[str, str]) -> None:
    keys = list(next(iter(retrievals.values())).items)  # The same for every metric.
    columns = {
        metric: [round(own.items[key], _ITEM_DECIMALS) for key in keys] for metric, own in retrievals.items()
    }
    if path.is_file():
        columns |= {metric: scores for metric, scores in read_csv(path).items() if metric in kept}
    ordered = {metric: columns[metric] for metric in _in_order(columns)}
    write_csv(path, pd.DataFrame(keys, columns=_CONTROL_ITEMS).assign(**ordered))


def score_run(folder: Path, table: pd.DataFrame, neighbours: Neighbours, scorer: Scorer) -> None:
    """Add the scorer's metrics to a run's files, with their controls. Metrics already there are kept.

    `table` is the dataset, and `neighbours` maps each validation and test id to its nearest training ids.
    """
    started, record = time.perf_counter(), _record(folder)
    outdated = _outdated(record["metrics"], scorer)
    if not outdated:
        return
    kept = {metric: how for metric, how in record["metrics"].items() if metric not in outdated}
    controls = _controls(scorer, table)
    captions = _read_captions(folder, controls.table)
    manifest = read_json(folder / "manifest.json")
    domains = manifest["data"]["domains"]
    last = manifest.get("last_phase", domains[-1])
    cells = [
        (key, rows.index, rows["caption"].tolist(), controls.targets(rows.set_index("id"), "reference"))
        for key, rows in captions.groupby(_CELL, sort=False)
    ]
    shuffles = [
        Cell(split, "shuffled", after, domain, shuffled(candidates), targets)
        for (split, after, domain), _, candidates, targets in cells
        if after in (domain, last) and len(candidates) > 1
    ]
    final = [
        Cell(split, "model", after, domain, [candidates], targets)
        for (split, after, domain), _, candidates, targets in cells
        if after == last
    ]
    wholes = pooled([cell for cell in final + shuffles if cell.after_domain == last], len(domains))
    flat = [domain for (split, _, domain), *_, own in cells if split == "test" and weightless(own.references)]
    for metric in sorted(set(outdated) & set(CIDERS)) if flat else ():
        where = ", ".join(dict.fromkeys(flat))
        log.warning("%s is 0 in %s: it needs images with different references", metric, where)

    columns = dict(read_csv(folder / "items.csv")[list(kept)]) if kept else {}
    scores, scored, retrievals = [], [], {}
    for metric in outdated:
        scorer.prepare(
            metric, (pair for *_, ours, own in cells for pair in zip(ours, own.references, strict=True))
        )
        items = np.zeros(len(captions))
        for (split, after, domain), rows, candidates, targets in cells:
            score, items[rows] = scorer.measure(metric, candidates, targets)
            scores.append((split, metric, after, domain, score))
        columns[metric] = items.round(_ITEM_DECIMALS)
        own = control_rows(scorer, metric, shuffles, wholes)
        retrievals[metric] = controls.retrieval(scorer, metric, neighbours)
        scored += [controls.baselines(scorer, metric), retrievals[metric].scored, own]

    sizes = record.get("consensus_k", {}) | {metric: retrievals[metric].k for metric in outdated}

    def write_record(metrics: Mapping[str, str]) -> None:
        seconds = round(record["seconds"] + time.perf_counter() - started, 3)
        ordered = {metric: metrics[metric] for metric in _in_order(metrics)}
        digest = _digest(folder / "captions.csv")
        chosen = {metric: sizes[metric] for metric in ordered if sizes.get(metric)}
        written = {"metrics": ordered, "consensus_k": chosen, "captions": digest, "seconds": seconds}
        write_json(folder / "scoring.json", written)

    if (folder / "scoring.json").is_file():
        write_record(kept)  # If this is cut short, no new value is left under an old description.
    ordered = {metric: columns[metric] for metric in _in_order(columns)}
    write_csv(folder / "items.csv", captions[[*_CELL, "id", "product"]].assign(**ordered))
    _write_control_items(folder / "control_items.csv", retrievals, kept)
    _write_rows(folder / "controls.csv", _CONTROLS, [row for one in scored for row in one.domains], kept)
    _write_rows(folder / "whole.csv", _WHOLE, [row for one in scored for row in one.whole], kept)
    _write_rows(folder / "scores.csv", _SCORES, scores, kept)
    write_record(kept | {metric: scorer.describe(metric) for metric in outdated})
