"""A shop of two or three domains with the least training, for tests that go through the command."""

import numpy as np
import pandas as pd
from commands import invoke
from PIL import Image
from tiny_checkpoints import write_blip2, write_dinov2

import alcie

AUTHOR = "Ada Author"


def photographs(folder, numbers):
    """Each carries an author's name, a place and a comment."""
    folder.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    tags[0x013B] = AUTHOR
    tags.get_ifd(0x8825).update({1: "N", 2: (52.0, 31.0, 12.0), 0x1C: AUTHOR.encode()})
    for number in numbers:
        pixels = np.random.default_rng(number).integers(256, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((32, 32)).save(folder / f"{number}.jpg", exif=tags, comment=AUTHOR)
    return [f"{number}.jpg" for number in numbers]


def table(file, images, kinds, first=0):
    """Eight products of each kind, whose photographs lie in `images`."""
    rows = pd.DataFrame(
        [(f"a {kind} {number}", kind) for kind in kinds for number in range(8)],
        columns=["caption", "category"],
    )
    rows.assign(image=photographs(images, range(first, first + len(rows)))).to_csv(file, index=False)
    return file


def train(root, kinds=("bag", "hat"), strategy="random", model=None):
    """The folder of a finished run. Its table is `root/shop.csv`, and its photographs are in `root/photos`."""
    tower = str(write_dinov2(root / "tower"))
    model = model or {"blip2": {"checkpoint": str(write_blip2(root / "blip2")), "vocabulary": "seen"}}
    file = table(root / "shop.csv", root / "photos", kinds)
    parameters = alcie.Parameters(
        out=root / "study",
        data={"path": file, "image_root": root / "photos", "order": list(kinds)},
        models=model,
        strategies=[strategy],
        training={"epochs": 1, "batch_size": 8, "learning_rate": 0.01},
        memory={"capacity": 8},
        decoding={"max_new_tokens": 4},
        embedder={"kind": "small", "vision": tower, "text": tower, "image_size": [28, 28]},
        metrics=["rouge_l"],
        launcher={"workers": 1, "threads": 1},
    )
    return next((alcie.run(parameters) / "runs").iterdir())


def command(*arguments):
    """Run `alcie ...` in this process: its status, and all that it printed."""
    status, printed, errors = invoke(*arguments)
    return status, errors + printed


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
