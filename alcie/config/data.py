"""The `data` group of parameters."""

import codecs
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from alcie.config.settings import Settings

MOST_PRODUCTS = 162
"""The distinct products that can be drawn of every domain."""


class Columns(Settings):
    """A table's own names for its columns. Null: the usual names are looked for."""

    image: str | None = None
    """Paths or, in Parquet, the images themselves. Or a pattern of columns: `images/{article_id}.jpg`."""
    caption: str | None = None
    """The text to learn."""
    category: str | None = None
    """What `domains` maps to domains."""
    product: str | None = None
    """Rows with one value here stay in one split."""
    id: str | None = None
    """A name for each row. With no such column, the image's path is its name."""
    split: str | None = None
    """Train, validation or test, for `split_by: given`."""
    facts: list[str] | None = None
    """Columns that are known before the caption is written, such as a name, brand, colour or material."""

    @field_validator("facts", mode="before")
    @classmethod
    def _one_is_a_list(cls, facts: object) -> object:
        return [facts] if isinstance(facts, str) else facts or None


class Data(Settings):
    """Which images and captions a study uses, and how they are divided."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    former: ClassVar[bool] = False

    path: Path | None = None
    """A table, or a folder in a known layout. In Python, also a DataFrame or a Hugging Face Dataset."""
    reader: str | None = None
    """The layout's name, or your own reader as `file.py:Name`. Null: recognised from the files."""
    drawn_products: int | None = Field(default=None, ge=3, le=MOST_PRODUCTS)
    """Products a domain of the drawn catalogue, which is used only where `path` is null."""
    drawn_views: int = Field(default=3, ge=1, le=1000)
    """Images of each drawn product."""
    columns: Columns = Columns()
    """The table's columns."""
    image_root: Path | None = None
    """The folder that image paths start from. Null: the source's own."""
    encoding: str | None = None
    """A text table's encoding, if it is not Unicode or Windows-1252."""
    domains: dict[str, list[str]] | Literal["auto", "facad", "fashion-products"] | None = "auto"
    """Domain: categories, in order, or a shipped map. Null: each category is a domain.
    `auto`: the shipped map where the layout has one, and otherwise as null."""
    clusters: int | None = Field(default=None, ge=2, le=100)
    """Make so many categories by clustering the captions, for a set that has none."""
    small_categories: Literal["drop", "merge"] = "drop"
    """Where each category is a domain, those too small to split are left out, or become the domain `other`."""
    order: list[str] | None = Field(default=None, min_length=1)
    """Learn only these domains, in this order. Their splits stay as they were."""
    split_by: Literal["product", "image", "given"] = "product"
    """`product` keeps together all images that share a product or a caption, or are copies of one photograph.
    `given` keeps the source's own splits."""
    split_seed: NonNegativeInt = 0
    """The seed of the split, the same for every run."""
    keep_split: str | None = Field(default=None, pattern="^[0-9a-f]{16}$")
    """The fingerprint of a study that an earlier release read or split otherwise. The data and settings of that
    study keep its rows and its split, and any others are read and split as usual."""
    train_per_domain: PositiveInt | None = None
    """At most this many training images. Null: all that the other splits leave."""
    validation_per_domain: PositiveInt | None = None
    """At most this many validation images. Null: a tenth of the domain."""
    test_per_domain: PositiveInt | None = None
    """At most this many test images. Null: a tenth of the domain."""
    lowercase: bool = False
    """Put captions in lower case."""

    @field_validator("columns", mode="before")
    @classmethod
    def _null_is_the_usual_names(cls, columns: object) -> object:
        return {} if columns is None else columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None


class FormerData(Data):
    """The same settings, under which a source is read as 20d9da7 read it, for a study that was begun so.

    A new rule that changes ids, captions or splits must stand aside where `former` is true.
    """

    former: ClassVar[bool] = True
