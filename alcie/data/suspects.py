"""Cells that would join unrelated rows: a placeholder image, and a number that a spreadsheet has rounded."""

import pandas as pd

from alcie.base.errors import AlcieError

PLACEHOLDER = "image is a placeholder"
_FEW, _MANY = 3, 10
_ROUNDED = r"(?:.*/)?(\d(?:[.,]\d{1,5})?[Ee]\+\d\d)(?:\.\w+)?"


def placeholders(rows: pd.DataFrame, image: str) -> pd.Series:
    """The rows whose `image` column stands for many unrelated things, as "no photograph yet" or a size chart does.

    Such an image has over twice the usual image's captions, and they belong to several products or categories. Where
    no product is named, ten times as many will do. Variants of one article begin alike and share their category.
    """
    captions = rows.groupby(image)["caption"].nunique()
    usual = captions.median()
    crowded = rows[rows[image].isin(captions.index[(captions >= _FEW) & (captions > 2 * usual)])]
    counts = pd.DataFrame(
        {
            "caption": crowded["caption"],
            "product": crowded["product"].mask(crowded["product"] == ""),
            "category": crowded["category"].map(str.casefold),
            "start": crowded["caption"].map(lambda caption: caption.partition(" ")[0].casefold()),
        }
    )
    counts = counts.groupby(crowded[image]).nunique()
    unnamed = (counts["product"] == 0) & (counts["caption"] >= _MANY * usual)
    several = ((counts["product"] >= _FEW) | unnamed) & (counts["start"] > 1)
    unrelated = several | ((counts["category"] > 1) & (counts["product"] != 1))
    return rows[image].isin(counts.index[unrelated])


def refuse_rounded(rows: pd.DataFrame, headings: dict[str, str]) -> None:
    """The digits are lost. To keep the numbers would join products, and to ignore them would part their views."""
    for column in ("product", "image"):
        hit = rows[rows[column].str.contains("+", regex=False)]
        numbers = hit[column].str.extract(f"^{_ROUNDED}$")[0]
        if (hit["caption"].groupby(numbers).nunique() > 1).any():
            raise AlcieError(
                f"the {column} column ({headings.get(column, column)}) was rounded to scientific notation by a "
                f"spreadsheet: {numbers.count():,} rows share {numbers.nunique():,} number(s), such as "
                f"{numbers.mode()[0]}. Export the table again with that column as text, or name another in "
                f"data.columns.{column}"
            )
