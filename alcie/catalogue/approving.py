"""Which captions of a table `alcie learn` keeps as approved, whether or not the model is trained on them."""

from contextlib import suppress

import pandas as pd

from alcie.catalogue import marks
from alcie.catalogue.additions import as_given
from alcie.config.data import Data
from alcie.data.cells import split_references
from alcie.data.images import BadImage, inspect
from alcie.data.source import Source
from alcie.results.approved import COLUMNS, pixel_digest


def answered_rows(corrections: Source, data: Data, placed: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """A person's answers as they were typed, for each photograph that can be read.

    Each has its product's domain, or else its own in `placed`, so that `alcie forget` finds the untrained ones too.
    """
    rows, digests = corrections.fields(data.columns.facts).query("fault == '' and image != ''"), {}
    for label, image in rows["image"].items():
        with suppress(BadImage):  # It has been named already.
            digests[label] = inspect(image).digest
    rows = rows.loc[list(digests)].assign(digest=list(digests.values()))
    rows["replaces"] = marks.replaced(corrections)[rows["row"]].to_numpy()
    first = rows.groupby("row")["id"].transform("first")  # The images in one cell show one product.
    products = rows["product"].mask(rows["product"] == "", first)
    own = dict(placed[["digest", "domain"]].to_numpy())
    homes = dict.fromkeys(zip(as_given(old, "product"), old["domain"], strict=True))
    home = dict(homes.keys())
    pairs = zip(products, (own.get(digest, "") for digest in rows["digest"]), strict=True)
    return rows.assign(
        product=products, domain=[pair[1] if pair in homes else home.get(*pair) for pair in pairs]
    )


def brought_up_to_date(
    table: pd.DataFrame, source: Source, approved: pd.DataFrame, data: Data
) -> pd.DataFrame:
    """An ordinary table's rows, with the approved caption where they still have the one that it replaced."""
    written = marks.cells(source, source.columns.get("caption", "caption"))
    rows = table[["digest", "row"]].reset_index(names="label").merge(approved, on="digest")
    stale = list(map(marks.is_among, written.reindex(rows["row"], fill_value=""), rows["replaces"]))
    newer = rows.loc[stale].drop_duplicates("label", keep="last").set_index("label")["caption"]
    newer = newer.str.lower() if data.lowercase else newer
    return table.assign(caption=newer.reindex(table.index).fillna(table["caption"]))


def reworded_rows(
    table: pd.DataFrame, changed: pd.DataFrame, old: pd.DataFrame, approved: pd.DataFrame
) -> pd.DataFrame:
    """The rows of an ordinary table that give a photograph another caption than the run or its approvals have."""
    said = set(zip(approved["digest"], approved["caption"].str.lower(), strict=True))
    firsts = table["caption"].map(lambda cell: split_references(cell)[0].lower())
    agrees = [pair in said for pair in zip(table["digest"], firsts, strict=True)]
    overruling = table["digest"].isin(approved["digest"]) & ~table["digest"].isin(table["digest"][agrees])
    rows = pd.concat([table[overruling], changed[changed["caption"] != old["caption"][changed.index]]])
    return rows.assign(caption=[split_references(cell)[0] for cell in rows["caption"]], replaces="")


def with_approvals(
    approved: pd.DataFrame, rows: pd.DataFrame, dataset: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    """The approved captions with those of `rows`, and how many are new.

    A caption replaces its photograph's earlier one, unless that is another product's with other facts.
    """
    filed: dict[str, list[dict[str, str]]] = {}
    for own in dataset[dataset["digest"].isin(rows["digest"])].to_dict("records"):
        filed.setdefault(own["digest"], []).append({name: own[name] for name in COLUMNS[:3]})
    known: dict[str, list[dict[str, str]]] = {}
    for own in approved.to_dict("records"):
        known.setdefault(own["digest"], []).append(own)
    before = {tuple(own) for own in approved[["digest", "caption"]].to_numpy()}
    for row in rows.to_dict("records"):
        earlier = known.get(row["digest"], [])
        others = [
            own for own in earlier if own["id"] != row["id"] and "" != own["facts"] != row["facts"] != ""
        ]
        # It is filed as the run's row is, so that `alcie forget` finds both.
        names = sorted(filed.get(row["digest"], []), key=lambda own: own["id"] != row["id"])
        if names and not (others and names[0]["id"] != row["id"]):
            row |= names[0]
        replaced = " ".join([*(own["replaces"] for own in earlier if own not in others), row["replaces"]])
        row["replaces"] = " ".join(dict.fromkeys(replaced.split()))
        known[row["digest"]] = [
            *others,
            row | {"pixels": earlier[0]["pixels"] if earlier else pixel_digest(row["image"])},
        ]
    table = pd.DataFrame([own for same in known.values() for own in same], columns=COLUMNS, dtype="str")
    return table, len({tuple(own) for own in table[["digest", "caption"]].to_numpy()} - before)
