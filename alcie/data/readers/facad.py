"""FACAD in three layouts: its metadata with image folders, its HDF5 release, and the thesis author's."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.config.data import Data
from alcie.data.documents import check_rows, json_records, reading
from alcie.data.groups import normalise
from alcie.data.headers import Wanted
from alcie.data.paths import image_root, matching
from alcie.data.sampling import tolerated
from alcie.data.source import FIELDS, Source
from alcie.data.tables import read_columns

META = "meta_all*.json"
_MARKERS = ("<start>", "<end>", "<pad>")


def find(path: Path, data: Data) -> list[Path]:
    """The files of the first layout that is there."""
    thesis = ["*/*_caption.jsonl", "*_caption.jsonl"] if path.is_dir() else []
    return next(filter(None, (matching(path, files) for files in ("*_IMAGES*.hdf5", *thesis, META))), [])


def read(files: list[Path], data: Data) -> Source:
    """The layout is told by the files' suffix."""
    if (suffix := files[0].suffix.lower()) != ".json":
        return _hdf5(files, data) if suffix == ".hdf5" else _thesis_layout(files)
    if len(files) > 1:
        raise AlcieError(f"{files[0]} has {files[1].name} beside it; set data.path to one of them")
    return _metadata(files[0], data)


def _image_root(beside: Path, products: set[str]) -> Path:
    """The folder that holds the products' folders: the metadata's own, or one inside it."""
    inside = sorted(child for child in beside.iterdir() if child.is_dir())
    for root in (beside, *inside):
        if any(child.name in products for child in root.iterdir()):
            return root
    raise AlcieError(
        f"{beside} has no images: FACAD's lie at <id>/<color>/<view>.jpeg, there or one level down"
    )


def _description(item: dict[str, Any]) -> str:
    """Where it is missing: the line under `detail_info`'s heading, without case or punctuation as the others are."""
    lines = [line for line in str(item.get("detail_info") or "").splitlines() if line.strip()]
    first = next((line for line in lines if not line.isupper()), "")
    return item.get("description") or ("" if first.startswith("Item #") else normalise(first))


def _saved(root: Path, name: str) -> str:
    """The authors' script saves the colour `Black/ White` as `Black_White`."""
    product, _, rest = name.partition("/")
    colour, _, view = rest.rpartition("/")
    folder = "_".join(colour.replace("/", "").split())
    as_written = folder != colour and (root / product / colour).is_dir()
    return f"{root}/{product}/{colour if as_written else folder}/{view}"


def _metadata(file: Path, data: Data) -> Source:
    """A row for each view of each colour of each product."""
    rows: list[tuple[str, ...]] = []
    with reading(file):
        for item in json_records(file):
            if "id" not in item:
                raise AlcieError(f"{file} is not FACAD's metadata: an entry has no 'id'")
            product = str(item["id"]).removesuffix(".0")
            views = [
                (f"{product}/{str(colour.get('color') or '').strip()}/{view}", link)
                for colour in item.get("images") or []
                if isinstance(colour, dict)
                for view, link in colour.items()
                if view.isdigit()
            ]
            text, category = _description(item), item.get("category") or ""
            for name, link in views or [(product, None)]:
                rows.append((name, f"{name}.jpeg" if link else "", text, category, product))
            check_rows(file, len(rows))
        table = pd.DataFrame(rows, columns=FIELDS[:5])
    root = _image_root(image_root(data, file.parent), set(table["product"]))
    table["image"] = [name and _saved(root, name) for name in table["image"]]
    columns = {"image": "<id>/<color>/<view>.jpeg", "caption": "description", "category": "category"}
    return Source(table, "FACAD's metadata", columns | {"product": "id"}, domains="facad")


def _image_count(file: Path) -> int:
    import h5py

    with reading(file), h5py.File(file, "r", locking=False) as store:
        shape, kind = store["images"].shape, store["images"].dtype
    if len(shape) != 4 or shape[1] != 3 or kind != "uint8":
        raise AlcieError(f"{file}: 'images' is {kind} of shape {shape}, not uint8 of N x 3 x height x width")
    check_rows(file, shape[0])
    return shape[0]


def _aligned(images: Path, part: str, count: int) -> list[Any]:
    """The list beside an HDF5 file. Only position ties its entries to images, so the counts must agree."""
    file = images.with_name(images.stem.replace("_IMAGES", f"_{part}") + ".json")
    with reading(file):
        values = list(read_json(file))
    if len(values) != count:
        raise AlcieError(
            f"{images} has {count:,} images but {file.name} has {len(values):,} entries, so pairs would be "
            f"shifted; move {images.name} elsewhere to use the other files"
        )
    return values


def _words(images: Path) -> dict[int, str]:
    ending = images.stem.partition("_IMAGES")[2]
    file = images.with_name(f"WORDMAP{ending}.json")
    file = file if file.exists() else images.with_name("WORDMAP.json")
    with reading(file):
        return {0: "<pad>"} | {number: word for word, number in dict(read_json(file)).items()}


def _category_names(folder: Path) -> dict[str, str]:
    names = {}
    for file in sorted(folder.glob(META))[:1]:
        with reading(file):
            names = {i["categoryid"]: i["category"] for i in json_records(file) if i.get("category")}
    return names


def _hdf5(files: list[Path], data: Data) -> Source:
    """`{SPLIT}_IMAGES.hdf5` with captions as word ids. A product is known by its caption."""
    rows: list[tuple[str, ...]] = []
    names = _category_names(files[0].parent)
    if not names and isinstance(data.domains, str) and not (data.order or data.clusters):
        raise AlcieError(
            f"{files[0].parent} gives its categories as numbers; put FACAD's {META} there to name them, "
            "or list each domain's numbers in data.domains"
        )
    for file in files:
        count, words = _image_count(file), _words(file)
        pairs = zip(_aligned(file, "CAPTIONS", count), _aligned(file, "CATES", count), strict=True)
        for row, (tokens, category) in enumerate(pairs):
            try:
                text = " ".join(words[token] for token in tokens if words[token] not in _MARKERS)
            except (KeyError, TypeError):
                raise AlcieError(f"{file}: caption {row} is not a list of ids from its WORDMAP") from None
            number = str(category).strip("[]")
            product = hashlib.sha256(text.encode()).hexdigest()[:12]
            name = f"{file.stem.replace('_IMAGES', '')}-{row:07}"
            rows.append(
                (
                    name,
                    f"hdf5:{row}:{file}",
                    text,
                    names.get(number, number),
                    product,
                    name.split("-")[0].split("_")[0],
                )
            )
    category = "CATES, named by meta_all" if names else "CATES, as numbers (meta_all*.json beside names them)"
    columns = {"image": "IMAGES", "caption": "CAPTIONS", "category": category, "product": "(the caption)"}
    table = pd.DataFrame(rows, columns=FIELDS[:6])
    return Source(table, "FACAD's HDF5 release", columns, domains="facad" if names else None)


def _line_starts(file: Path) -> dict[str, int]:
    """Where each image's line starts in a file of ids and base64."""
    starts: dict[str, tuple[int, int]] = {}
    offset = 0
    with reading(file), file.open("rb") as lines:
        for line in lines:
            if found := re.match(rb"([^\t]+)\t", line):
                name, content = found[1].decode("utf-8-sig").strip(), hash(line[found.end() :].strip())
                if starts.setdefault(name, (offset, content))[1] != content:
                    raise AlcieError(f"{file} has two different images with the id {name!r}")
            offset += len(line)
    return {name: start for name, (start, _) in starts.items()}


def _thesis_layout(files: list[Path]) -> Source:
    """`<domain>/<split>_caption.jsonl` beside `<split>_image.tsv`, joined by id."""
    rows: list[tuple[str, ...]] = []
    dropped: Counter[str] = Counter()
    for file in files:
        domain, split = file.parent.name, file.stem.removesuffix("_caption")
        images = file.with_name(f"{split}_image.tsv")
        starts = _line_starts(images)
        captions = read_columns(file, Wanted({"id": ["image_id"], "caption": ["text"]})).frame
        if (lost := len(set(captions["id"]) - set(starts))) > tolerated(len(captions)):
            raise AlcieError(
                f"{file} has {len(captions):,} captions and {images.name} has {len(starts):,} images; "
                f"{lost:,} captions have no image"
            )
        dropped["no caption"] += len(set(starts) - set(captions["id"]))
        for name, text in zip(captions["id"], captions["caption"], strict=True):
            locator = f"base64:{starts[name]}:{images}" if name in starts else ""
            rows.append((f"{domain}/{split}/{name}", locator, text, domain, "", split))
        check_rows(file.parents[1], len(rows))
    columns = {"image": "<split>_image.tsv", "caption": "text", "category": "(the folder)", "id": "image_id"}
    return Source(pd.DataFrame(rows, columns=FIELDS[:6]), "the thesis author's layout", columns, dropped)
