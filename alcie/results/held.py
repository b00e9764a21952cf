"""What a run keeps of its data, so that it can be scored and taught further once the photographs are gone."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import atomic, read_csv, write_csv
from alcie.data.images import BadImage, inspect
from alcie.data.tags import untagged

_OURS = re.compile(r"[0-9a-f]{64}|[0-9a-f]{20}\.jpg")
"""The names of our copies. A person's own photographs may lie in the same folders."""


def link(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, or copy it where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        with atomic(Path(target)) as scratch:
            shutil.copyfile(source, scratch)


def _write(file: Path, content: bytes) -> None:
    with atomic(file) as scratch:
        scratch.write_bytes(content)


def _keep(locator: str, digest: str, file: Path) -> None:
    try:
        found = inspect(locator).digest
    except BadImage as error:
        change = "gone" if error.reason == "missing" else "changed"
        raise AlcieError(f"The image {locator} has {change} since the study started") from None
    if digest not in (found, Path(locator).name):  # Bare pixels are held as a PNG, under their own digest.
        raise AlcieError(f"The image {locator} has changed since the study started")
    _write(file, untagged(locator))


def strip_held(study: Path) -> None:
    """Take the tags out of the images that a study holds. Its runs go on sharing one copy of each."""
    names: dict[int, list[Path]] = defaultdict(list)
    for pattern in ("data/held/[!.]*", "data/samples/[!.]*", "runs/*/held/[!.]*"):
        for file in study.glob(pattern):
            if _OURS.fullmatch(file.name):
                names[file.stat().st_ino].append(file)
    for first, *others in names.values():
        content = first.read_bytes()
        try:
            bare = untagged(content)
        except (BadImage, OSError):  # A damaged copy is named by whatever needs it.
            continue
        if bare != content:
            _write(first, bare)
            for file in others:
                with atomic(file) as scratch:
                    link(first, scratch)


def store_data(
    folder: Path,
    table: pd.DataFrame,
    buffered: list[int],
    neighbours: Mapping[str, list[str]],
    store: Path | None,
) -> None:
    """Keep every row's text, and the images of the `buffered`, validation and test rows, without their tags.

    A study's runs share one copy of each image, in `store`. Without one, the run only notes where they lie.
    """
    kept = (table["split"] != "train") | table.index.isin(buffered)
    in_place = table["image"].str.startswith("drawn:") | (store is None)
    (folder / "held").mkdir(exist_ok=True)
    for locator, digest in table.loc[kept & ~in_place, ["image", "digest"]].itertuples(index=False):
        assert store
        if not (store / digest).is_file():
            _keep(locator, digest, store / digest)
        if not (folder / "held" / digest).is_file():
            link(store / digest, folder / "held" / digest)
    images = table["image"].where(in_place, "held/" + table["digest"]).where(kept, "")
    nearest = table["id"].map({image: ids[0] for image, ids in neighbours.items()})
    further = table["id"].map({image: json.dumps(ids[1:]) for image, ids in neighbours.items()})
    write_csv(folder / "held.csv", table.assign(image=images, neighbour=nearest, further=further))


def keeps_images(folder: Path) -> bool:
    """False for a run that only notes where its images lie. Those that go on from it do the same."""
    images = read_csv(folder / "held.csv")["image"]
    return bool(images.str.fullmatch("|held/.*|drawn:.*").all())


def stored_data(folder: Path) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The run's rows, with images where it holds them; and each held-out id's nearest training ids."""
    if not (folder / "held.csv").is_file():
        raise AlcieError(f"{folder} has no held.csv, so it holds scores alone")
    table = read_csv(folder / "held.csv", text=("digest", "sketch", "facts", "neighbour", "further"))
    table = table.assign(sketch=table.get("sketch", ""), facts=table.get("facts", ""))
    filed = table["image"].str.startswith("held/")
    table["image"] = table["image"].mask(filed, f"{folder.resolve() / 'held'}{os.sep}" + table["digest"])
    rows = table[table["neighbour"] != ""].reindex(columns=["id", "neighbour", "further"], fill_value="[]")
    neighbours = {image: [nearest, *json.loads(further)] for image, nearest, further in rows.to_numpy()}
    return table.drop(columns=["neighbour", "further"], errors="ignore"), neighbours
