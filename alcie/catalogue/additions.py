"""What a table adds to the rows that a run has: which images are new, and the domain and split of each."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.data import Data
from alcie.data.copies import photographs
from alcie.data.dataset import COLUMNS
from alcie.data.domains import assign_domains, refuse_reserved, shipped_map, some
from alcie.data.facts import join_facts, split_facts
from alcie.data.groups import connect, each_reference, tie
from alcie.data.images import BadImage, Inspection, inspect
from alcie.data.paths import folders
from alcie.data.sampling import FEW_PRODUCTS, inspected, open_images
from alcie.data.source import Reading, Source, by_image, usable
from alcie.data.splits import SPLITS, UNUSED, deal, lots, split_named

log = logging.getLogger(__name__)
NO_CATEGORY = "?"
"""Until its row has a domain, whose name it then takes."""


def images_of(
    source: Source, data: Data, old: pd.DataFrame, domain: str | None, answered: bool
) -> pd.DataFrame:
    """One row a readable image, with its `domain`, which is empty where the table does not settle it.

    A row that a person has `answered` is not dropped for its category, be that empty, unmapped or too small.
    """
    reading = Reading(columns=source.columns, dropped=+source.dropped)
    rows = source.fields(data.columns.facts)
    named = "category" in source.rows and not data.clusters
    if domain or answered or not named:
        rows["category"] = rows["category"].mask(rows["category"].str.strip() == "", domain or NO_CATEGORY)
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
        if answered:
            few = table.groupby("domain")["product"].transform("nunique").fillna(0) < FEW_PRODUCTS
            unsettled = (few & ~table["domain"].isin(old["domain"])) | (table["category"] == NO_CATEGORY)
            table["domain"] = table["domain"].mask(unsettled, "")
    else:
        table["category"] = folders(table["image"].tolist())
        table["domain"] = _known_domains(table["category"], old).fillna("")
        table["category"] = table["category"].mask(table["domain"] == "", NO_CATEGORY)
    if (unmapped := table["domain"].isna()).any():
        names = some(table["category"][unmapped].unique().tolist())
        reading.notes.append(
            f"No domain holds {names}. Put them in data.domains, or teach them with --domain"
        )
    table = _opened(reading.drop(table, unmapped, "category in no domain"), data)
    for reason, names in reading.named.items():
        log.warning("Dropped %d row(s): %s%s", reading.dropped[reason], reason, names and f" ({names})")
    for note in reading.notes:
        log.warning("%s", note)
    return table


def _opened(table: pd.DataFrame, data: Data) -> pd.DataFrame:
    found: dict[int, Inspection] = {}
    bad: dict[int, BadImage] = {}
    open_images(table["image"], found, bad, data.image_root)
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


def _counterparts(table: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """Under the labels of the run's rows, the row of `table` that has the same file.

    Where several have, it is the one with the same id, or else with the same caption.
    """
    ours = old[["id", "digest", "caption"]].reset_index(names="label")
    pairs = ours.merge(table, on="digest", suffixes=("_was", ""))
    pairs = pairs.assign(named=pairs["id"] == pairs["id_was"], same=pairs["caption"] == pairs["caption_was"])
    # A row that is one of the run's, by its id or its caption, says nothing of another product with that photograph.
    for sign in ("named", "same"):
        pairs = pairs[pairs[sign] | ~pairs.groupby("id")[sign].transform("any")]
    return (
        pairs.sort_values(["named", "same"], ascending=False)
        .drop_duplicates("label")
        .set_index("label")
        .sort_index()
    )


def changed_rows(table: pd.DataFrame, old: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The run's rows to which `table` gives another caption or other facts, with those, under their labels.

    `names` are the facts that the table has. The others stay as they were.
    """
    theirs = _counterparts(table, old)
    rows, facts = old.loc[theirs.index], []
    for was, now in zip(rows["facts"], theirs["facts"], strict=True):
        merged = {name: text for name, text in split_facts(was).items() if name not in names} | split_facts(
            now
        )
        facts.append(was if merged == split_facts(was) else join_facts(merged))
    new = rows.assign(caption=theirs["caption"], image=theirs["image"], facts=pd.array(facts, "str"))
    return new[(new["caption"] != rows["caption"]) | (new["facts"] != rows["facts"])]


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


def as_given(rows: pd.DataFrame, column: str) -> pd.Series:
    """Products or ids as their table had them. Rows that began a domain by name are filed under that name."""
    return pd.Series(map(str.removeprefix, rows[column], rows["domain"] + "/"), rows.index, "str")


def named_as_known(source: Source, old: pd.DataFrame) -> Source:
    """A product that the run knows by its own number keeps it, though its table now puts it in a group."""
    if "variant" not in (rows := source.rows):
        return source
    known = set(as_given(old, "product"))
    kept = rows["variant"].isin(known) & ~rows["product"].isin(known)
    return replace(source, rows=rows.assign(product=rows["product"].mask(kept, rows["variant"])))


def homes(new: pd.DataFrame, old: pd.DataFrame) -> pd.Series:
    """The one domain in which the run has each row's product, or "". A row's own number names no product."""
    pairs = old.assign(product=as_given(old, "product")).drop_duplicates(["product", "domain"])
    only = pairs.drop_duplicates("product", keep=False).set_index("product")["domain"]
    return new["product"].map(only).mask(new["product"] == new["id"]).fillna("")


def _ties(new: pd.DataFrame, old: pd.DataFrame) -> np.ndarray:
    """[new rows, splits]: where the run has each row's product or caption."""
    references, ties = each_reference(new["caption"]), []
    for split in SPLITS:
        rows = old[old["split"] == split]
        products = set(as_given(rows, "product"))
        products |= {name.removesuffix(".0") for name in products}  # Earlier releases kept pandas' 7.0.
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
