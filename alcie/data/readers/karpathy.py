"""Karpathy's JSON, in which COCO, Flickr, UCM-Captions and RSICD are published with their usual splits."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.documents import check_rows, opening, read_document, reading
from alcie.data.domains import some
from alcie.data.paths import find_images, matching, place_images
from alcie.data.readers.coco import categorise
from alcie.data.source import Source
from alcie.data.tables import cell_text

_START = re.compile(r'\s*\{.*"images"\s*:\s*\[.*"sentences"\s*:', re.S)
# UCM-Captions names its files 1.tif to 2100.tif: a hundred of each of these, in this order.
_UCM_CLASSES = (
    "agricultural airplane baseballdiamond beach buildings chaparral denseresidential forest freeway golfcourse "
    "harbor intersection mediumresidential mobilehomepark overpass parkinglot river runway sparseresidential "
    "storagetanks tenniscourt"
)


def find(path: Path, data: Data) -> list[Path]:
    """JSON that has `images`, with `sentences`."""
    return [f for f in matching(path, "*.json") if _START.match(opening(f))]


def _sentence(entry: dict[str, Any]) -> Any:
    """A sentence without its tokens, which are most of the file."""
    if "raw" in entry or "tokens" in entry:
        return entry.get("raw") or " ".join(entry.get("tokens") or ())
    return entry


def read(files: list[Path], data: Data) -> Source:
    """An image's id is its `cocoid`, or else its `imgid`."""
    if len(files) > 1:
        raise AlcieError(
            f"{files[0].parent} holds {some([f.name for f in files])}; set data.path to one of them"
        )
    with reading(file := files[0]):
        document = read_document(file, ["images"], _sentence, data.encoding)
        entries = []
        for image in document["images"]:
            path = "/".join(filter(None, (image.get("filepath"), image["filename"])))
            name = (image.get("cocoid") or image.get("imgid") or "").removesuffix(".0")
            entries += [
                (name, path, cell_text(text), image.get("split")) for text in image.get("sentences") or [""]
            ]
        check_rows(file, len(entries))
    rows = pd.DataFrame(entries, columns=["id", "image", "caption", "split"], dtype="str")
    columns = {"image": "filepath/filename", "caption": "sentences", "split": "split"}
    numbers = rows["image"].str.extract(r"^(\d+)\.\w+$")[0]
    if document.get("dataset") == "UCM" and numbers.notna().all():
        rows["category"] = ((numbers.astype(int) - 1) // 100).map(dict(enumerate(_UCM_CLASSES.split())))
        columns["category"] = "(UCM's class, by the file's number)"
    rows = place_images(
        rows, find_images(data, file.parent, rows["image"].dropna().tolist()), data, confined=True
    )
    instances = matching(file.parent, "instances_*2014.json") or matching(
        file.parent, "*/instances_*2014.json"
    )
    coco = document.get("dataset") == "coco" and not data.clusters
    return Source(
        rows,
        "Karpathy's JSON",
        columns,
        domains=categorise(rows, instances if coco else [], columns),
        file=file,
    )
