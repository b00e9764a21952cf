"""Choose a study's rows: deal the splits, open the chosen images, and deal again if any had to go."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.cells import split_references
from alcie.data.copies import crossing_pairs, photographs
from alcie.data.domains import some
from alcie.data.groups import connect, each_reference, normalise, tie
from alcie.data.images import BadImage, Inspection, inspect, reading_order
from alcie.data.source import Reading
from alcie.data.splits import SPLITS, UNUSED, Bounds, deal, keep, lots, targets
from alcie.data.suspects import PLACEHOLDER, placeholders

FEW_BAD_IMAGES = 5
BAD_IMAGE_SHARE = 0.05
FEW_PRODUCTS = 10


class TooSmall(AlcieError):
    """Domains that cannot fill three splits, and would cost little to leave out."""

    def __init__(self, reasons: dict[str, str], advice: str = "") -> None:
        self.reasons = reasons
        each = "; ".join(f"domain {domain!r} cannot be split: {why}" for domain, why in reasons.items())
        super().__init__(each + advice)


def tolerated(images: int) -> float:
    """How many of so many images may be skipped."""
    return max(min(FEW_BAD_IMAGES, images // 2), BAD_IMAGE_SHARE * images)


def open_images(
    images: pd.Series, found: dict[int, Inspection], bad: dict[int, BadImage], root: Path | None = None
) -> None:
    """Inspect `images` into `found` and `bad`. Stop as soon as too many are bad. `root` is `data.image_root`."""
    allowed = tolerated(len(images) + len(found) + len(bad))
    ordered = sorted(images.items(), key=lambda item: reading_order(item[1]))
    for row, locator in tqdm(ordered, "checking images", leave=False, delay=3, disable=None):
        try:
            found[row] = inspect(locator)
        except BadImage as error:
            bad[row] = error
            if len(bad) > allowed:
                lost = error.reason == "missing" and "://" not in locator
                advice = "; if they lie elsewhere, set data.image_root"
                advice = f"; the paths must start from data.image_root, which is {root}" if root else advice
                raise AlcieError(
                    f"too many images are missing or damaged ({len(bad):,} of the first "
                    f"{len(bad) + len(found):,} opened): {next(iter(bad.values()))}{advice if lost else ''}"
                ) from None


def inspected(rows: pd.DataFrame, found: dict[int, Inspection]) -> pd.DataFrame:
    """`rows` with the `digest`, `bytes` and `sketch` that `open_images` found."""
    seen = [found[row] for row in rows.index.tolist()]
    return rows.join(pd.DataFrame(seen, rows.index, ["digest", "bytes", "sketch"]))


def _why_tied(rows: pd.DataFrame, copies: np.ndarray) -> str:
    """The commonest tie among rows of one group."""
    references = each_reference(rows["caption"]).rename("text").reset_index().drop_duplicates()["text"]
    common, count = next(references.value_counts().items())
    written = (text for cell in rows["caption"] for text in split_references(cell))
    caption = next(text for text in written if normalise(text) == common)
    ties = {
        f"the caption {caption[:80]!r}": count,
        f"the product {rows['product'].mode()[0]!r}": rows["product"].value_counts().max(),
        "one identical image": np.unique(copies[copies >= 0], return_counts=True)[1].max(initial=0),
    }
    commonest = max(ties, key=ties.__getitem__)
    return f"{ties[commonest]:,} share {commonest}"


def _why_unsplittable(rows: pd.DataFrame, groups: np.ndarray, copies: np.ndarray, empty: list[str]) -> str:
    """Why one domain's rows cannot be dealt; or "" if they can."""
    if len(rows) < 3:
        return f"it has too few usable images ({len(rows)})"
    names, sizes = np.unique(groups, return_counts=True)
    largest = groups == names[sizes.argmax()]
    swamped = sizes.max() > len(rows) / 2 and rows["product"][largest].nunique() >= FEW_PRODUCTS
    if not empty and not swamped:
        return ""
    if (products := rows["product"].nunique()) < 3:
        return f"it has too few products ({products})"
    if swamped or len(names) < 3:
        tied = _why_tied(rows[largest], copies[largest])
        return f"{sizes.max():,} of its {len(rows):,} images must stay together, as {tied}"
    return f"no product is left for {empty[0]}, as its products or captions are also in other domains"


def _refuse_unsplittable(
    table: pd.DataFrame,
    members: dict[str, np.ndarray],
    groups: np.ndarray,
    copies: np.ndarray,
    splits: np.ndarray,
    split_by: str,
) -> None:
    small: dict[str, str] = {}
    leak = "data.split_by=image, which lets them leak"
    for domain, rows in members.items():
        empty = [name for split, name in enumerate(SPLITS) if split not in splits[rows]]
        if split_by == "given":
            small |= {domain: f"the source gives it no {empty[0]} image"} if empty else {}
        elif why := _why_unsplittable(table.iloc[rows], groups[rows], copies[rows], empty):
            if table["product"].iloc[rows].nunique() >= FEW_PRODUCTS:
                own = (
                    "data.split_by=given, which keeps the source's splits, or " if any(table["split"]) else ""
                )
                raise AlcieError(
                    f"domain {domain!r} cannot be split by product: {why}; change the data, or set {own}{leak}"
                )
            small[domain] = why
    if small:
        tied = split_by == "product" and any(len(members[domain]) >= 3 for domain in small)
        more = f"; to part a product's images, set {leak}" if tied else ""
        raise TooSmall(
            small, f". Train, validation and test each need one: add images, or merge domains{more}"
        )


def note_leaks(chosen: pd.DataFrame, copies: np.ndarray, reading: Reading, given: bool) -> None:
    """Count the copies that cross splits. The source's splits stay as they were published, leaks and all."""
    ids, splits = chosen["id"], chosen["split"]
    copied = splits.groupby(copies).transform("nunique") > 1
    reading.crossing = crossing_pairs(copies, splits.to_numpy())
    reading.crossing_ids = some(ids[copied].iloc[copies[copied].argsort(kind="stable")].tolist(), most=6)
    shown = splits.groupby(chosen["product"]).transform("nunique") > 1
    for shared, what in ((copied, "is a copy of one"), (shown, "shows a product that is also")):
        if given and shared.any():
            names = some(ids[shared].tolist(), most=6)
            reading.notes.append(f"Each of {shared.sum():,} images {what} in another split: {names}")


def _settle_copies(
    copies: np.ndarray, groups: np.ndarray, domains: np.ndarray, splits: np.ndarray, spare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where copies of a photograph lie in different splits: the new groups, and the rows to set aside.

    The later split's group is set aside if its domain has rows to spare, which leaves earlier splits as
    they were. Otherwise the groups become one.
    """
    used = np.flatnonzero(splits != UNUSED)
    earliest = np.full(copies.max() + 1, len(SPLITS))
    np.minimum.at(earliest, copies[used], splits[used])
    late = used[splits[used] > earliest[copies[used]]]
    aside = np.isin(groups, groups[late])
    affordable = np.bincount(domains[aside], minlength=len(spare)) <= spare
    merge = late[~affordable[domains[late]]]
    aside &= ~np.isin(groups, groups[merge])
    if len(merge):
        groups = connect(groups, np.where(np.isin(copies, copies[merge]), copies, -1))
    return groups, aside


def _spare(domains: np.ndarray, usable: np.ndarray, bounds: Bounds) -> np.ndarray:
    counts = np.bincount(domains[usable], minlength=domains.max() + 1)
    return np.array([count - sum(targets(count, bounds)) for count in counts])


def choose_rows(
    table: pd.DataFrame, learned: list[str], data: Data, reading: Reading, resaved: bool
) -> pd.DataFrame:
    """The rows of the `learned` domains to use, with `split` and what was `inspected`. `reading` counts the others.

    Identical files stay in one split and, with `resaved`, so do copies that were resaved or resized.
    `table` is sorted by id, with a RangeIndex. Rows outside the `learned` domains are never opened, but they
    still tie groups together, so that leaving a domain out moves no other.
    """
    bounds = data.train_per_domain, data.validation_per_domain, data.test_per_domain
    domains, lot = pd.factorize(table["domain"])[0], lots(table["id"], data.split_seed)
    groups = tie(table) if data.split_by == "product" else np.arange(len(table))
    given = pd.Index(SPLITS).get_indexer(table["split"])
    everything = table.groupby("domain").indices
    wanted = table["domain"].isin(learned).to_numpy()
    usable, copies = wanted.copy(), np.full(len(table), -1)
    found: dict[int, Inspection] = {}
    bad: dict[int, BadImage] = {}
    while True:
        if data.split_by == "given":
            splits = keep(given, domains, lot, usable, bounds)
        else:
            splits = deal(groups, domains, lot, usable, bounds)
        members = {domain: everything[domain][usable[everything[domain]]] for domain in learned}
        _refuse_unsplittable(table, members, groups, copies, splits, data.split_by)
        used = np.flatnonzero(splits != UNUSED)
        open_images(table["image"].iloc[used[copies[used] < 0]], found, bad, data.image_root)
        opened = inspected(table.iloc[list(found)], found)
        # A shop may save its placeholder under each product's own name. Published splits keep their copies.
        as_it_is = data.former or data.split_by == "given"
        stand_ins = [] if as_it_is else opened.index[placeholders(opened, "digest")].tolist()
        copies[opened.index] = photographs(opened) if resaved else pd.factorize(opened["digest"])[0]
        if usable[unusable := [*bad, *stand_ins]].any():
            usable[unusable] = False
            continue
        if data.split_by != "product":
            break
        merged, aside = _settle_copies(copies, groups, domains, splits, _spare(domains, usable, bounds))
        if merged is groups and not aside.any():
            break
        groups, usable = merged, usable & ~aside

    dropped = Counter(f"image {error.reason}" for error in bad.values())
    aside_rows = int(wanted.sum() - usable.sum()) - len(unusable)
    dropped[PLACEHOLDER] = len(stand_ins)
    reading.note_placeholders(table["image"].iloc[stand_ins])
    dropped["product has a copy of an image in another split"] = aside_rows
    dropped["beyond the per-domain bounds"] = int(usable.sum()) - len(used)
    reading.dropped += dropped
    reading.bad_images = tuple(str(bad[row]) for row in sorted(bad))
    chosen = opened.loc[used].assign(split=np.array(SPLITS)[splits[used]])
    note_leaks(chosen, copies[used] if resaved else photographs(chosen), reading, data.split_by == "given")
    return chosen
