"""What a table adds to the rows that a run has: which images are new, and the domain and split of each."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.copies import photographs
from alcie.data.dataset import COLUMNS
from alcie.data.domains import assign_domains, refuse_reserved, shipped_map, some
from alcie.data.groups import connect, each_reference, tie
from alcie.data.images import BadImage, Inspection, inspect
from alcie.data.paths import folders
from alcie.data.readers import read_source
from alcie.data.sampling import FEW_PRODUCTS, inspected, open_images
from alcie.data.source import Reading, Source, by_image, usable
from alcie.data.splits import SPLITS, UNUSED, deal, lots, split_named

log = logging.getLogger(__name__)


def _found(source: Source) -> int:
    images = source.rows["image"].dropna()
    return sum(Path(image[:1000]).exists() for image in images[:: max(1, len(images) // 20)])


def read_first(layouts: Sequence[Data], root: Path | None) -> tuple[Source, Data]:
    """A table under the first layout that fits it. Its images lie beside it or, if more are there, in `root`."""
    errors = []
    for data in layouts:
        try:
            found = [(read_source(data), data)]
        except AlcieError as error:
            errors.append(error)
            continue
        if root and not data.image_root and root.expanduser().is_dir():
            rooted = data.model_copy(update={"image_root": root})
            found.append((read_source(rooted), rooted))
        return max(found, key=lambda one: _found(one[0]))
    raise errors[0]


def images_of(source: Source, data: Data, old: pd.DataFrame, domain: str | None) -> pd.DataFrame:
    """One row a readable image, with its `domain`, which is empty where the table gives no category."""
    reading = Reading(dropped=+source.dropped)
    rows = source.fields(data.columns.facts)
    named = "category" in source.rows and not data.clusters
    if domain or not named:
        rows["category"] = rows["category"].mask(rows["category"].str.strip() == "", domain or "?")
    rows = usable(rows, reading)
    if rows.empty:
        counts = "".join(f"; {reason}: {count:,}" for reason, count in reading.dropped.items())
        raise AlcieError(f"{data.path} has no usable rows{counts}")
    table = by_image(rows, reading).sort_values("id", ignore_index=True)
    table["caption"] = table["caption"].str.lower() if data.lowercase else table["caption"]
    if domain:
        table["domain"] = domain
    elif named:
        table["domain"] = _domains(table["category"], old, source, data)
    else:
        table["category"] = folders(table["image"].tolist())
        table["domain"] = _known_domains(table["category"], old).fillna("")
    if (unmapped := table["domain"].isna()).any():
        names = some(table["category"][unmapped].unique().tolist())
        reading.notes.append(
            f"No domain holds {names}. Put them in data.domains, or teach them with --domain"
        )
    table = _opened(reading.drop(table, unmapped, "category in no domain"))
    for reason, names in reading.named.items():
        log.warning("Dropped %d row(s): %s%s", reading.dropped[reason], reason, names and f" ({names})")
    for note in reading.notes:
        log.warning("%s", note)
    return table


def _opened(table: pd.DataFrame) -> pd.DataFrame:
    found: dict[int, Inspection] = {}
    bad: dict[int, BadImage] = {}
    open_images(table["image"], found, bad)
    for error in bad.values():
        log.warning("Skipped: %s", error)
    return inspected(table.drop(index=list(bad)), found)


def _known_domains(categories: pd.Series, old: pd.DataFrame) -> pd.Series:
    """The domain under which the run has each category, or which has that name."""
    pairs = old[["category", "domain"]].drop_duplicates("category", keep="last").to_numpy().tolist()
    pairs += [[name, name] for name in old["domain"].unique()]
    return categories.str.casefold().map({category.casefold(): domain for category, domain in pairs})


def _domains(categories: pd.Series, old: pd.DataFrame, source: Source, data: Data) -> pd.Series:
    """A category that the run lacks goes by the domain map or, if there is none, becomes a domain."""
    chosen = source.domains if data.domains == "auto" else data.domains
    if chosen is None:
        mapped = assign_domains(categories, None, None)[0]
    else:
        members = shipped_map(chosen) if isinstance(chosen, str) else chosen
        owners = {name.casefold(): domain for domain, names in members.items() for name in names}
        mapped = categories.str.casefold().map(owners)
    spelled = {name.casefold(): name for name in old["domain"].unique()}
    mapped = mapped.map(lambda name: spelled.get(name.casefold(), name), na_action="ignore")
    refuse_reserved(mapped.dropna().unique().tolist())
    known = _known_domains(categories, old)
    return known.astype(object).where(known.notna(), mapped)


def corrected(table: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """The run's training rows whose image `table` has with another caption: under their labels, with both."""
    pairs = set(zip(old["digest"], old["caption"], strict=True))
    kept = [pair in pairs for pair in zip(table["digest"], table["caption"], strict=True)]
    fresh = table[~table["digest"].isin(table["digest"][kept])].drop_duplicates("digest").set_index("digest")
    rows = old[old["digest"].isin(fresh.index)]
    if held := int((rows["split"] != "train").sum()):
        log.warning(
            "%d validation or test image(s) have another caption now. They are not learned, and keep the old one, "
            "so that scores stay comparable",
            held,
        )
    rows = rows[rows["split"] == "train"]
    return rows.assign(**{name: rows["digest"].map(fresh[name]) for name in ("caption", "image")})


def with_sketches(old: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The run's rows, where one that has no sketch takes that of the same file in `table`, or of its held copy."""
    listed = dict(zip(table["digest"], table["sketch"], strict=True))
    rows = old[["sketch", "digest", "image"]].itertuples(index=False)
    return old.assign(
        sketch=[own or listed.get(digest) or (image and inspect(image).sketch) for own, digest, image in rows]
    )


def _copies(new: pd.DataFrame, old: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which photograph each new row is; and, as [new rows, splits], where the run has that photograph."""
    ours, theirs = np.split(photographs(pd.concat([new, old])), [len(new)])
    return ours, np.stack([np.isin(ours, theirs[old["split"] == split]) for split in SPLITS], axis=1)


def leaking(new: pd.DataFrame, old: pd.DataFrame) -> pd.Series:
    """The rows that would bring a photograph or a caption of the run's into another split."""
    leaks = pd.Series(False, new.index)
    references, copied = each_reference(new["caption"]), _copies(new, old)[1]
    for at, split in enumerate(SPLITS):
        others = old[old["split"] != split]
        shared = new.index.isin(references.index[references.isin(each_reference(others["caption"]))])
        leaks |= (shared | (copied.any(1) & ~copied[:, at])) & (new["split"] == split)
    return leaks


def _ties(new: pd.DataFrame, old: pd.DataFrame) -> np.ndarray:
    """[new rows, splits]: where the run has each row's product or caption."""
    references, ties = each_reference(new["caption"]), []
    for split in SPLITS:
        rows = old[old["split"] == split]
        # The products of a domain that was taught by name are filed under that name.
        products = {
            name.removeprefix(f"{domain}/") for name, domain in rows[["product", "domain"]].to_numpy()
        }
        captions = references.index[references.isin(each_reference(rows["caption"]))]
        ties.append(new["product"].isin(products).to_numpy() | new.index.isin(captions))
    return np.stack(ties, axis=1)


def split_new(new: pd.DataFrame, old: pd.DataFrame, data: Data, learn_all: bool) -> pd.DataFrame:
    """The new rows that can be used, with `COLUMNS`. A row that is tied to the run's joins that split.

    The others are dealt as a study's are. But they all go to training if `learn_all`, or if they are too few
    products to spare any and their domain has held-out images already.
    """
    new = new.sort_values("id", ignore_index=True)
    if new.empty:
        return new.reindex(columns=COLUMNS)
    groups, splits = connect(pd.factorize(new["digest"])[0]), np.full(len(new), UNUSED)
    free = np.ones(len(new), dtype=bool)
    if data.split_by == "product":
        copies, copied = _copies(new, old)
        groups, ties = connect(copies, tie(new)), _ties(new, old) | copied
        votes = pd.DataFrame(ties).groupby(groups).transform("sum").to_numpy()
        free, splits = ~votes.any(1), votes.argmax(1)
        torn = ties.sum(1) > ties[np.arange(len(new)), splits]
        splits[free | torn] = UNUSED
        if torn.any():
            names = some(new["id"][torn].tolist(), most=5)
            log.warning("Left out %d image(s) that would tie two of the run's splits: %s", torn.sum(), names)
    elif data.split_by == "given":
        splits = pd.Index(SPLITS).get_indexer(new["split"].map(split_named))
        free = splits == UNUSED

    counts = pd.Series(groups).where(free).groupby(new["domain"]).transform("nunique").to_numpy()
    whole = free & (learn_all | (counts < FEW_PRODUCTS)) & new["domain"].isin(old["domain"]).to_numpy()
    whole = np.isin(groups, groups[whole])
    splits[whole] = SPLITS.index("train")
    if (dealt := free & ~whole).any():
        bounds = data.train_per_domain, data.validation_per_domain, data.test_per_domain
        lot, domains = lots(new["id"], data.split_seed), pd.factorize(new["domain"])[0]
        splits[dealt] = deal(groups, domains, lot, dealt, bounds)[dealt]
    new = new.assign(split=np.array(SPLITS)[splits])[splits != UNUSED]

    small = (new.groupby("domain")["split"].transform("nunique") < len(SPLITS)) & ~new["domain"].isin(
        old["domain"]
    )
    if small.any():
        log.warning(
            "Too small to split, and so left out until they grow: %s", some([*new["domain"][small].unique()])
        )
    return new.loc[~small, COLUMNS]
