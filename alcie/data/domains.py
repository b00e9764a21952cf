"""Categories to domains, and the maps that ship."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.layout import UNTRAINED

CLUSTERING = "k-means on the captions' TF-IDF weights"
_CLUSTER_AXES = 50
_SHIPPED = {
    "facad": {
        "accessories": "bag",
        "bottoms": "pants, jeans, shorts",
        "dresses": "dress",
        "outerwear": "coat, jacket",
        "shoes": "boot, sandal, sneaker, pump",
        "tops": "top, tee, sweater",
    },
    "fashion-products": {
        "accessories": "Backpacks, Clutches, Duffel Bag, Handbags, Laptop Bag, Messenger Bag, Wallets",
        "bottoms": "Capris, Jeans, Jeggings, Leggings, Rain Trousers, Shorts, Skirts, Tights, Track Pants, "
        "Trousers",
        "dresses": "Dresses",
        "outerwear": "Blazers, Jackets, Rain Jacket, Shrug, Sweaters, Sweatshirts, Waistcoat",
        "shoes": "Casual Shoes, Flats, Flip Flops, Formal Shoes, Heels, Sandals, Sports Sandals, "
        "Sports Shoes",
        "tops": "Shirts, Tops, Tshirts, Tunics",
    },
}


def shipped_map(name: str) -> dict[str, list[str]]:
    """A shipped map. A domain's own name is one of its categories, so that the map also fits an export."""
    return {domain: [*categories.split(", "), domain] for domain, categories in _SHIPPED[name].items()}


def _fold(category: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", category).casefold().split())


def some(names: list[str], most: int = 12) -> str:
    """The first few names, for a one-line message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + more


def category_in_caption(captions: pd.Series, domains: dict[str, list[str]]) -> list[str]:
    """The category that each caption names as a word, or "" where it names none, or some of two domains."""
    owner = {_fold(category): domain for domain, members in domains.items() for category in members}
    words = "|".join(map(re.escape, sorted(owner, key=len, reverse=True)))
    pattern = re.compile(rf"\b({words})(?:e?s)?\b")
    named = (pattern.findall(_fold(caption)) for caption in captions)
    return [found[-1] if len({owner.get(word) for word in found}) == 1 else "" for found in named]


def _ordered(domains: list[str], order: list[str] | None) -> list[str]:
    for name in order or []:
        if name not in domains:
            raise AlcieError(f"data.order names {name!r}, which is not among the domains: {some(domains)}")
    if repeated := [name for name, count in Counter(order).items() if count > 1]:
        raise AlcieError(f"data.order names {repeated[0]!r} twice")
    return order or domains


def assign_domains(
    categories: pd.Series, domains: dict[str, list[str]] | None, order: list[str] | None
) -> tuple[pd.Series, list[str]]:
    """Each row's domain (missing where it has none) and the domains to learn. Letter case is ignored."""
    present = list(categories.unique())
    owner: dict[str, str] = {}
    if domains is None:
        for category, _ in Counter(categories.tolist()).most_common():  # the commonest spelling is the name
            owner.setdefault(_fold(category), category)
        names = list(dict.fromkeys(owner[_fold(category)] for category in present))
    else:
        names = list(domains)
        for domain, members in domains.items():
            for category in members:
                if (first := owner.setdefault(_fold(category), domain)) != domain:
                    raise AlcieError(f"data.domains puts {category!r} in both {first!r} and {domain!r}")
    found = {category: owner.get(_fold(category)) for category in present}
    if not names:
        raise AlcieError("data.domains is empty: name a domain, or set it to null")
    names, filled = _ordered(names, order), set(found.values())
    if empty := [name for name in names if name not in filled]:
        raise AlcieError(
            f"domain {empty[0]!r} is empty: no usable row has one of its categories in data.domains. "
            f"The data has {some(present)}"
        )
    return categories.map(found), names


def refuse_reserved(domains: list[str]) -> None:
    """A domain's name must not be taken for something else in a run's files."""
    if UNTRAINED in domains:
        raise AlcieError(
            f"a domain cannot be called {UNTRAINED!r}, which stands for no training in a run's files; "
            "rename the category, or put it under another name in data.domains"
        )


def cluster(captions: pd.Series, count: int, seed: int) -> list[str]:
    """Categories for a set that has none: each image's cluster, named by the three words that most set it apart."""
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits

    too_few = AlcieError(
        f"the captions have too few different words for {count} clusters; lower data.clusters"
    )
    words = TfidfVectorizer(stop_words="english", sublinear_tf=True, max_features=20_000)
    try:
        weights = words.fit_transform(captions)
    except ValueError:
        raise too_few from None
    with threadpool_limits(1):  # Sums in another order could move an image, and so the fingerprint.
        axes = randomized_svd(weights, _CLUSTER_AXES, random_state=seed % 2**32)[2]
        points = normalize(weights @ axes.T)
        if len(np.unique(points.round(6), axis=0)) < count:
            raise too_few
        labels = KMeans(count, n_init=4, random_state=seed % 2**32).fit_predict(points)
    names: list[str] = []
    for label in range(count):
        lift = np.asarray(weights[labels == label].mean(axis=0) - weights.mean(axis=0)).ravel()
        name = " ".join(words.get_feature_names_out()[np.argsort(-lift, kind="stable")[:3]])
        names.append(f"{name} {label + 1}" if name in names else name)
    return [names[label] for label in labels]
