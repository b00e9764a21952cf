"""Made-up titles, and embeddings in which each of their words has a direction of its own."""

import zlib
from itertools import product

import numpy as np

TITLES = list(
    product(
        ["Acme", "Bolt & Co.", "d'Or", "ZED"],
        ["Men's", "Women's"],
        ["Red", "Blue", "Grey"],
        ["Bag", "Hat", "T-Shirt"],
    )
)


def embedded(*things):
    directions = {
        word: np.random.default_rng(zlib.crc32(word.encode())).normal(size=64)
        for own in things
        for word in own
    }
    return np.array([sum(directions[word] for word in own) for own in things])
