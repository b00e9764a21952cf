import shutil
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny_checkpoints import write_blip2, write_clip
from tiny_ofa import write_ofa

import alcie

COLOURS = ["red", "blue", "green", "black", "white", "pink", "grey", "tan"]
DOMAINS = ["bag", "jeans", "dress", "coat", "shoes", "shirt"]


def write_catalogue(folder, kinds):
    """Eight made-up products of each kind, numbered from 0 as every shop's are."""
    folder.mkdir(parents=True)
    rows = [(f"a {colour} {kind}", kind, colour) for kind in kinds for colour in COLOURS]
    for number, (_, kind, colour) in enumerate(rows):
        pattern = np.random.default_rng(zlib.crc32(kind.encode())).integers(
            256, size=(2, 2, 3), dtype=np.uint8
        )
        picture = Image.fromarray(pattern).resize((32, 32))
        picture.paste(colour, (0, 0, 32, 8))
        picture.save(folder / f"{number}.png")
    table = pd.DataFrame(rows, columns=["caption", "category", "colour"])
    table.assign(image=[f"{number}.png" for number in table.index]).to_csv(folder / "shop.csv", index=False)
    return folder / "shop.csv"


@pytest.fixture(scope="session")
def shops(tmp_path_factory):
    root = tmp_path_factory.mktemp("shops")
    return {kind: write_catalogue(root / kind, [kind]) for kind in ("hat", "scarf", "bag")}


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A finished study of six domains that has moved, and whose photographs and cache are gone.

    `copies` has the photographs, for tests to compare with; nothing in the study names that folder.
    """
    root = tmp_path_factory.mktemp("usage")
    fast = {"learning_rate": 0.01}
    values = {
        "out": root / "out",
        "cache": root / "cache",
        "data": {"path": write_catalogue(root / "photos", DOMAINS), "test_per_domain": 2},
        "models": {
            "blip2": {"checkpoint": str(write_blip2(root / "blip2")), "vocabulary": "seen"},
            "ofa": {"checkpoint": str(write_ofa(root / "ofa")), "image_size": 32, "training": fast},
        },
        "strategies": ["diversity"],
        "training": {"epochs": 2, "batch_size": 5, "learning_rate": 0.002},
        "memory": {"capacity": 0.9},
        "decoding": {"max_new_tokens": 6},
        "replay": {"every": 5},
        "embedder": {"clip": str(write_clip(root / "clip"))},
        "metrics": ["rouge_l", "bleu4"],
        "launcher": {"workers": 1, "threads": 1},
    }
    alcie.run(alcie.Parameters(**values))
    shutil.rmtree(root / "cache")
    out, copies = (root / "out").rename(root / "moved"), (root / "photos").rename(root / "copies")
    runs = {model: out / "runs" / f"{model}-diversity-42" for model in values["models"]}
    return SimpleNamespace(out=out, copies=copies, runs=runs, domains=DOMAINS, values=values)
