"""All that is known of the folders that earlier releases wrote. The rest of ALCIE sees today's.

Reading writes nothing, so a folder may be read-only. Only `alcie run` renames or scores again.

A new parameter needs no entry here if its default does what runs did without it. Otherwise `UNRECORDED`
says what they did.
"""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.files import csv_text, read_csv, read_json
from alcie.base.layout import FIRST_PHASES
from alcie.base.sources import DIGEST
from alcie.config.runs import RunSettings
from alcie.data import Dataset
from alcie.metrics.text import UNSPACED
from alcie.results.identity import Manifest, completed, first_phase_name

UNRECORDED: dict[str, dict[str, Any]] = {
    "model": {"kind": None, "lose_letters": False},
    "decoding": {"cut_loops": False},
    "evaluation": {"untrained": False, "every_phase": True},
}
"""By group of a manifest's `parameters`: the value that a run had if it records none."""
FORMER_DEFAULTS: dict[str, dict[str, Any]] = {"ewc": {"strength": 5000}}
"""By method: the arguments whose defaults were others before format 3."""


def migrate(record: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a `study.json` of any format, as today's code reads it. `format` still says who wrote it."""
    record = deepcopy(record)
    if "seed" in record:
        record.setdefault("order", 1)
    parameters = record.get("parameters", {})
    for group in UNRECORDED.keys() & parameters.keys():
        parameters[group] = UNRECORDED[group] | parameters[group]
    if not (parameters.get("source") or DIGEST).startswith(DIGEST):
        parameters["source"] = (
            None  # Format 1's digest cannot be computed now, so the selection goes by its name.
        )
    if is_earlier(record) and (former := FORMER_DEFAULTS.get(parameters.get("method"))):
        parameters["arguments"] = former | parameters["arguments"]
    return record


def migrate_table(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """The same for a run's table that was read from `path`. Format 1 did not count empty captions."""
    if path.name != "phases.csv" or "empty" in table or not path.with_name("captions.csv").is_file():
        return table
    captions = read_csv(path.with_name("captions.csv"))
    shares = (captions["caption"] == "").groupby(captions["after_domain"]).mean()
    return table.assign(empty=table["after_domain"].map(shares))


def drop_orderless(path: Path, scores: pd.DataFrame) -> None:
    """A study's scores.csv that lacks only the column `order` is an earlier release's, and not a person's edit."""
    content = path.read_bytes() if path.is_file() else b""
    if (
        b"order" not in content.partition(b"\n")[0]
        and content == csv_text(scores.drop(columns="order")).encode()
    ):
        path.unlink()


def is_earlier(manifest: Manifest) -> bool:
    """Whether a run began under former defaults, when altered captions were not refused either."""
    return bool(manifest["format"] < 3)


def with_former_defaults(settings: RunSettings, stored: list[Manifest]) -> RunSettings:
    """A strategy that has begun under a default that has changed since goes on under that."""
    former = FORMER_DEFAULTS.get(settings.method, {})
    for manifest in stored:
        if (
            manifest["strategy"] == settings.strategy
            and former.items() <= manifest["parameters"]["arguments"].items()
        ):
            return replace(settings, arguments=former | settings.arguments)
    return settings


def rename_first_phases(out: Path) -> None:
    """A shared first phase is named by a digest of all parameters, which each new parameter changes."""
    for path in out.glob("runs/*/manifest.json") if (out / FIRST_PHASES).is_dir() else ():
        written = read_json(path)
        old, new = (
            out / FIRST_PHASES / first_phase_name(one) for one in (written, completed(migrate(written)))
        )
        if old.is_dir() and not new.exists():
            old.rename(new)


def is_misscored(run: Path) -> bool:
    """Whether format 1 scored captions in a script without spaces, each of which it took for one word."""
    if not all((run / name).is_file() for name in ("manifest.json", "scoring.json", "captions.csv")):
        return False
    if read_json(run / "manifest.json")["format"] > 1 or "files" in read_json(run / "scoring.json"):
        return False
    texts = read_csv(run / "captions.csv")[["caption", "reference"]].to_numpy().ravel()
    return bool(UNSPACED.search(" ".join(texts)))


def ends_early(path: Path, manifest: Manifest) -> bool:
    """Whether a run's table, which ends on a whole row, lacks rows that format 1 wrote but did not count."""
    if manifest["format"] > 1:
        return False
    run, table, domains = path.parent, read_csv(path, text=("digest", "facts")), manifest["data"]["domains"]
    if path.name == "held.csv":
        return Dataset(table, tuple(domains), "", False).fingerprint != manifest["data"]["fingerprint"]
    if path.name == "phases.csv":
        return domains[-1] not in set(table["after_domain"])
    if path.name == "buffer.csv":
        return (run / "phases.csv").is_file() and len(table) < read_csv(run / "phases.csv")[
            "buffer_size"
        ].sum()
    # The others end with the last domain's images, or with their score by the last metric.
    split = "validation" if manifest["parameters"]["evaluation"]["validation"] else "test"
    ending = {"split": split, "after_domain": domains[-1], "test_domain": domains[-1]}
    if "metric" in table:
        ending["metric"] = list(read_json(run / "scoring.json")["metrics"])[-1]
    images = _images(run, domains[-1], split)
    wanted = {"scores.csv": 1, "controls.csv": images > 1}.get(path.name, images)  # One image has no shuffle.
    return int(table[list(ending)].eq(list(ending.values())).all(axis="columns").sum()) < wanted


def _images(run: Path, domain: str, split: str) -> int:
    """How many a domain has in a split, as far as the run or its study says."""
    if (run / "held.csv").is_file():
        held = read_csv(run / "held.csv")
        return int(((held["domain"] == domain) & (held["split"] == split)).sum())
    summary = run.parent.parent / "data" / "summary.json"
    return int(read_json(summary)["per_domain"][domain][split]) if summary.is_file() else 1
