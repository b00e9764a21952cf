"""COCO's `captions_*.json`, with categories from the `instances_*.json` beside it."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.documents import check_rows, opening, read_document, reading
from alcie.data.paths import find_images, matching, place_images
from alcie.data.source import Source
from alcie.data.splits import split_named
from alcie.data.tables import cell_text

_START = re.compile(r'\s*\{\s*"(info|licenses|images|annotations|type)"\s*:')
_ANOTHER = re.compile(r'"sentences"\s*:|[}\]"]\}\s*\n\s*\{')  # Karpathy's, or JSON Lines
NO_OBJECT = "no object"


def find(path: Path, data: Data) -> list[Path]:
    """A file that begins as COCO's do, or those named as COCO's in a folder or its `annotations`."""
    if path.is_dir():
        return matching(path, "captions_*.json") or matching(path, "annotations/captions_*.json")
    start = opening(path) if path.suffix.lower() == ".json" else ""
    return [path] if _START.match(start) and not _ANOTHER.search(start) else []


def _id(written: Any) -> str:
    """pandas writes the id 7 as 7.0."""
    return str(written).removesuffix(".0")


def is_flagged(annotation: dict[str, Any]) -> bool:
    """Whether a set's makers marked a caption as none, as VizWiz does for spam and for its stock sentence."""
    return any(str(annotation.get(flag)).lower() in ("true", "1") for flag in ("is_rejected", "is_precanned"))


def _object(entry: dict[str, Any]) -> Any:
    """An object without its outline, which is most of the file."""
    return (
        (_id(entry["image_id"]), _id(entry["category_id"]), float(entry.get("area") or 0))
        if "image_id" in entry
        else entry
    )


def categorise(rows: pd.DataFrame, files: list[Path], columns: dict[str, str]) -> dict[str, list[str]] | None:
    """Give each row the category whose objects cover most of its image. Returns the supercategories' map."""
    areas: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    parents: dict[str, str] = {}
    for file in files:
        with reading(file):
            instances = read_document(file, ["annotations", "categories"], _object)
            names = {}
            for kind in instances["categories"]:
                if not (name := cell_text(kind["name"])):
                    raise AlcieError(f"{file}: the category {_id(kind['id'])} has no name")
                names[_id(kind["id"])], parents[name] = name, cell_text(kind.get("supercategory")) or name
            for image, kind, area in instances["annotations"]:
                areas[image][names[kind]] += area
    if not files:
        return None
    largest = {image: max(sorted(kinds), key=kinds.__getitem__) for image, kinds in areas.items()}
    rows["category"] = rows["id"].map(largest).fillna(NO_OBJECT)
    columns["category"] = f"(the objects of largest area in {', '.join(file.name for file in files)})"
    present, domains = (
        set(rows["category"][(rows["fault"] == "") & (rows["caption"] != "")]),
        defaultdict(list),
    )
    for name in filter(present.__contains__, parents):
        domains[parents[name]].append(name)
    return dict(domains)


def _rows(file: Path, data: Data) -> pd.DataFrame:
    with reading(file):
        document = read_document(file, ["images", "annotations"], encoding=data.encoding)
        check_rows(file, len(document["annotations"]))
        names = {_id(image["id"]): image["file_name"] for image in document["images"]}
        files = Counter(
            name for name, _ in {(_id(image["id"]), image["file_name"]) for image in document["images"]}
        )
        pairs = [(_id(note["image_id"]), cell_text(note["caption"])) for note in document["annotations"]]
    described = {name for name, _ in pairs}
    rows = pd.DataFrame(
        pairs + [(name, "") for name in names if name not in described], columns=["id", "caption"]
    )
    faults = {0: "annotation without its image", 1: ""}
    rows["fault"] = [faults.get(files[name], "id names several images") for name in rows["id"].tolist()]
    if not data.former:
        flagged = [at for at, note in enumerate(document["annotations"]) if is_flagged(note)]
        rows.loc[flagged, "fault"] = "caption is flagged as rejected or precanned"
    rows["image"] = rows["id"].map(names)
    rows["split"] = split_named(*re.split("[_-]", file.stem)) if len(rows) else ""
    root = find_images(data, file.parent, list(names.values()), above=file.parent.name == "annotations")
    return place_images(rows, root, data, confined=True)


def read(files: list[Path], data: Data) -> Source:
    """An image keeps COCO's id. Its split is the one in its file's name."""
    if len(years := {year for file in files for year in re.findall(r"\d{4}$", file.stem)}) > 1:
        raise AlcieError(
            f"{files[0].parent} holds COCO {' and '.join(sorted(years))}, which share their images; "
            "move one year's captions elsewhere, or set data.path to one file"
        )
    rows = pd.concat([_rows(file, data) for file in files], ignore_index=True)
    columns = {"image": "file_name", "caption": "caption", "id": "image_id"}
    beside = [file.with_name(file.stem.replace("captions", "instances") + ".json") for file in files]
    instances = [file for file in beside if file.is_file() and file not in files and not data.clusters]
    return Source(
        rows, "COCO's captions", columns, domains=categorise(rows, instances, columns), file=files[0]
    )
