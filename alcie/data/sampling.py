"""Choose a study's rows: deal the splits, open the chosen images, and deal again if any had to go."""

import logging
from collections import Counter

import numpy as np
import pandas as pd
from tqdm import tqdm

from alcie.data.groups import caption_codes, connect
from alcie.data.images import BadImage, Inspection, inspect, reading_order
from alcie.data.settings import Data
from alcie.data.splits import SPLITS, UNUSED, Bounds, deal, lots, targets
from alcie.errors import AlcieError

log = logging.getLogger(__name__)

FEW_BAD_IMAGES = 5
BAD_IMAGE_SHARE = 0.05


def tolerated(images: int) -> float:
    """How many of so many images may be skipped."""
    return max(min(FEW_BAD_IMAGES, images // 2), BAD_IMAGE_SHARE * images)


def _open_images(images: pd.Series, found: dict[int, Inspection], bad: dict[int, BadImage]) -> None:
    """Inspect `images` into `found` and `bad`. Stop as soon as too many are bad."""
    allowed = tolerated(len(images) + len(found) + len(bad))
    ordered = sorted(images.items(), key=lambda item: reading_order(item[1]))
    for row, locator in tqdm(ordered, "checking images", leave=False, delay=3, disable=None):
        try:
            found[row] = inspect(locator)
        except BadImage as error:
            bad[row] = error
            if len(bad) > allowed:
                raise AlcieError(
                    f"too many images are missing or damaged ({len(bad):,} of the first "
                    f"{len(bad) + len(found):,} opened): {next(iter(bad.values()))}"
                ) from None


def _why_tied(rows: pd.DataFrame, copies: np.ndarray) -> str:
    """The commonest tie among rows of one group."""
    captions = caption_codes(rows["caption"])
    caption = rows["caption"].iloc[np.argmax(captions == np.bincount(captions).argmax())]
    ties = {
        f"the caption {caption[:80]!r}": np.bincount(captions).max(),
        f"the product {rows['product'].mode()[0]!r}": rows["product"].value_counts().max(),
        "one identical image": np.unique(copies[copies >= 0], return_counts=True)[1].max(initial=0),
    }
    tie = max(ties, key=ties.__getitem__)
    return f"{ties[tie]:,} share {tie}"


def _refuse_unsplittable(
    table: pd.DataFrame,
    members: dict[str, np.ndarray],
    groups: np.ndarray,
    copies: np.ndarray,
    usable: np.ndarray,
    splits: np.ndarray,
) -> None:
    for domain, rows in members.items():
        rows = rows[usable[rows]]
        if len(rows) < 3:
            raise AlcieError(
                f"domain {domain!r} cannot be split: it has too few usable images ({len(rows)}), and "
                "train, validation and test each need one; merge it with another in data.domains, or leave "
                "it out of data.order"
            )
        names, sizes = np.unique(groups[rows], return_counts=True)
        largest = rows[groups[rows] == names[sizes.argmax()]]
        empty = [name for split, name in enumerate(SPLITS) if split not in splits[rows]]
        swamped = len(largest) > len(rows) / 2 and table["product"].iloc[largest].nunique() >= 10
        if not empty and not swamped:
            continue
        products = table["product"].iloc[rows].nunique()
        if products < 3:
            why = f"it has too few products ({products}), and train, validation and test each need one"
        elif swamped or len(names) < 3:
            tie = _why_tied(table.iloc[largest], copies[largest])
            why = f"{len(largest):,} of its {len(rows):,} images must stay together, as {tie}"
        else:
            why = f"no product is left for {empty[0]}, as its products or captions are also in other domains"
        raise AlcieError(
            f"domain {domain!r} cannot be split by product: {why}; "
            "change the data, or set data.split_by=image, which lets them leak"
        )


def _settle_copies(
    copies: np.ndarray, groups: np.ndarray, domains: np.ndarray, splits: np.ndarray, spare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where identical images lie in different splits: the new groups, and the rows to set aside.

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
    table: pd.DataFrame, learned: list[str], data: Data
) -> tuple[pd.DataFrame, Counter[str], list[str]]:
    """The rows to use, with `split`, `digest` and `bytes`; the counts of dropped rows; the bad images.

    `table` is sorted by id, with a RangeIndex. Rows outside the `learned` domains are never opened, but they
    still tie groups together, so that leaving a domain out moves no other.
    """
    bounds = data.train_per_domain, data.validation_per_domain, data.test_per_domain
    domains, lot = pd.factorize(table["domain"])[0], lots(table["id"], data.split_seed)
    groups = np.arange(len(table))
    if data.split_by == "product":
        keys = [pd.factorize(table[column])[0] for column in ("product", "image")]
        groups = connect(*keys, caption_codes(table["caption"]))
    everything = table.groupby("domain").indices
    members = {domain: everything[domain] for domain in learned}
    wanted = table["domain"].isin(learned).to_numpy()
    usable, copies = wanted.copy(), np.full(len(table), -1)
    found: dict[int, Inspection] = {}
    bad: dict[int, BadImage] = {}
    while True:
        splits = deal(groups, domains, lot, usable, bounds)
        _refuse_unsplittable(table, members, groups, copies, usable, splits)
        used = np.flatnonzero(splits != UNUSED)
        _open_images(table["image"].iloc[used[copies[used] < 0]], found, bad)
        copies[list(found)] = pd.factorize(pd.Series([seen.digest for seen in found.values()]))[0]
        if usable[list(bad)].any():
            usable[list(bad)] = False
            continue
        if data.split_by == "image":
            break
        merged, aside = _settle_copies(copies, groups, domains, splits, _spare(domains, usable, bounds))
        if merged is groups and not aside.any():
            break
        groups, usable = merged, usable & ~aside

    if bad:
        log.warning("Skipped %d image(s), which `alcie data` lists: %s", len(bad), next(iter(bad.values())))
    dropped = Counter(f"image {error.reason}" for error in bad.values())
    aside_rows = int(wanted.sum() - usable.sum()) - len(bad)
    dropped["product has an image identical to one in another split"] = aside_rows
    dropped["beyond the per-domain bounds"] = int(usable.sum()) - len(used)
    dropped["domain not in data.order"] = int((~wanted).sum())
    chosen = table.iloc[used].assign(
        split=np.array(SPLITS)[splits[used]],
        digest=[found[row].digest for row in used.tolist()],
        bytes=[found[row].size for row in used.tolist()],
    )
    return chosen, dropped, [str(bad[row]) for row in sorted(bad)]
