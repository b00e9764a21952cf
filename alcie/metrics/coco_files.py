"""COCO's two files for evaluation: results, with a caption an image, and annotations, with the references."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.base.targets import write_targets
from alcie.data.cells import split_references
from alcie.data.documents import reading
from alcie.data.readers.coco import is_flagged

log = logging.getLogger(__name__)


def _captions(path: Path, what: str) -> dict[str, list[str]]:
    with reading(path):
        content = json.loads(path.read_bytes(), parse_int=str)
    records = content.get("annotations") if isinstance(content, dict) else content
    if not records or not isinstance(records, list):
        raise AlcieError(
            f"{path} holds no {what} in COCO's form: a list of objects with image_id and caption"
        )
    found: dict[str, list[str]] = defaultdict(list)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict) or not all(
            isinstance(record.get(key), str) for key in ("image_id", "caption")
        ):
            raise AlcieError(f"{path}: entry {number} needs an image_id, and a caption that is one text")
        found[record["image_id"]] += [] if is_flagged(record) else [record["caption"]]
    if flagged := sum(map(is_flagged, records)):
        log.warning("Left out %d caption(s) that %s flags as rejected or precanned", flagged, path)
    return found


def read_coco(results: Path, annotations: Path) -> tuple[list[str], list[list[str]]]:
    """The captions in `results`, and their references. As in COCO's own script, other images play no part."""
    ours, theirs = _captions(results, "results"), _captions(annotations, "annotations")
    if twice := [image for image, captions in ours.items() if len(captions) > 1]:
        raise AlcieError(
            f"{results} has several captions for {len(twice):,} image(s), such as {twice[0]!r:.80}. "
            "Results hold one an image; the annotations go after --references"
        )
    if unknown := [image for image in ours if image not in theirs]:
        raise AlcieError(
            f"{annotations} has no reference for {len(unknown):,} of the {len(ours):,} images in {results}, "
            f"such as {unknown[0]!r:.80}"
        )
    if len(theirs) > len(ours):
        log.warning("Scoring the %d images that have a result, of the %d annotated", len(ours), len(theirs))
    return ["".join(captions) for captions in ours.values()], [theirs[image] for image in ours]


def write_coco(run: Path, out: Path) -> list[Path]:
    """Write a run's test captions after its last domain as `results.json`, and their `annotations.json`."""
    if not all((run / name).is_file() for name in ("captions.csv", "manifest.json")):
        raise AlcieError(f"{run} holds no captions. Name a finished run's folder, as in OUT/runs/NAME")
    rows, manifest = read_csv(run / "captions.csv"), read_json(run / "manifest.json")
    last = manifest.get("last_phase", manifest["data"]["domains"][-1])
    rows = rows[(rows["split"] == "test") & (rows["after_domain"] == last)]
    numbered = rows["id"].str.fullmatch(r"0|[1-9][0-9]{0,17}").all()
    ids: list[Any] = list(map(int, rows["id"])) if numbered else rows["id"].tolist()
    results = [{"image_id": image, "caption": text} for image, text in zip(ids, rows["caption"], strict=True)]
    pairs = [
        (image, text)
        for image, cell in zip(ids, rows["reference"], strict=True)
        for text in split_references(cell)
    ]
    annotations = {
        "info": {},
        "images": [{"id": image} for image in ids],
        "annotations": [
            {"id": at, "image_id": image, "caption": text} for at, (image, text) in enumerate(pairs)
        ],
    }
    # Escaped to ASCII, since pycocotools opens them in the system's encoding.
    files = {out / "results.json": json.dumps(results), out / "annotations.json": json.dumps(annotations)}
    write_targets(files)
    return list(files)
