"""Domains for a set that has no categories: images whose captions use the same words."""

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError

METHOD = "k-means on the captions' TF-IDF weights"
_WIDTH = 50


def cluster(captions: pd.Series, count: int, seed: int) -> list[str]:
    """Each image's cluster, named by the three words that most set it apart."""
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
        axes = randomized_svd(weights, _WIDTH, random_state=seed % 2**32)[2]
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
