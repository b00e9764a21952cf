"""Measure `alcie data` on generated catalogues, for docs/data.md. Needs GNU time and 2 GB of disk.

python tests/data/scale.py
"""

import io
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd

from alcie.data import Data, images, load_dataset
from alcie.data.drawn import draw

BOUNDS = {"train_per_domain": 280, "validation_per_domain": 40, "test_per_domain": 80}


def jpeg(name):
    content = io.BytesIO()
    draw(f"tops/shirt/red/dotted/star/{name}").save(content, "JPEG", comment=str(name))
    return content.getvalue()


def catalogue(rows):
    """Six domains, four views a product, and 21 random words a caption."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(3, 8))) for _ in range(15_000)]
    captions = [" ".join(chance.choices(words, k=21)) for _ in range(rows // 4)]
    return pd.DataFrame(
        [(f"{row}.jpg", captions[row // 4], f"domain{row // 4 % 6}", row // 4) for row in range(rows)],
        columns=["image", "caption", "category", "product"],
    )


def used_images(folder, **bounds):
    """Only those of a catalogue's images that will be used."""

    def create(path):
        Path(path).write_bytes(content := jpeg(Path(path).stem))
        return content

    with patch.object(images, "stored", create):
        load_dataset(Data(path=folder, **bounds))


def files(folder, rows, **bounds):
    catalogue(rows).to_csv(folder / "shop.csv", index=False)
    used_images(folder, **bounds)


def coco(folder, rows, **_):
    """Five captions of 11 words and seven outlined objects an image, as in COCO."""
    chance, count = random.Random(0), rows // 5
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(3, 6))) for _ in range(15_000)]
    listed = {"images": [{"id": n, "file_name": f"{n:012}.jpg", "coco_url": "x" * 150} for n in range(count)]}
    notes = [
        {"image_id": n // 5, "id": n, "caption": " ".join(chance.choices(words, k=11))} for n in range(rows)
    ]
    (folder / "captions_train2017.json").write_text(json.dumps(listed | {"annotations": notes}))
    outline = [[round(chance.uniform(0, 640), 2) for _ in range(50)]]
    objects = [
        {
            "segmentation": "OUTLINE",
            "area": chance.random(),
            "image_id": n // 7,
            "category_id": n % 80,
            "id": n,
        }
        for n in range(7 * count)
    ]
    kinds = [{"id": n, "name": f"kind{n}", "supercategory": f"domain{n % 6}"} for n in range(80)]
    instances = listed | {"annotations": objects, "categories": kinds}
    (folder / "instances_train2017.json").write_text(
        json.dumps(instances).replace('"OUTLINE"', json.dumps(outline))
    )
    content = jpeg(0)
    for number in range(count):
        (folder / f"{number:012}.jpg").write_bytes(content + number.to_bytes(4))


def parquet(folder, rows):
    table = catalogue(rows).assign(image=[jpeg(row) for row in range(rows)])
    table.to_parquet(folder / "shop.parquet", row_group_size=100)


def hdf5(folder, rows):
    with h5py.File(folder / "TRAIN_IMAGES.hdf5", "w") as file:
        pixels = file.create_dataset("images", (rows, 3, 256, 256), "uint8")
        for row in range(rows):
            pixels[row] = np.random.default_rng(row).integers(0, 256, (3, 256, 256), "uint8")
    lists = {
        "WORDMAP": {f"word{row}": row + 1 for row in range(rows)},
        "TRAIN_CAPTIONS": [[row // 4 + 1] for row in range(rows)],
        "TRAIN_CATES": [row // 4 % 6 for row in range(rows)],
    }
    for name, value in lists.items():
        (folder / f"{name}.json").write_text(json.dumps(value))


def measure(write, rows, **bounds):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows, **bounds)
        data = json.dumps({"path": folder, **bounds})
        command = [sys.executable, "-m", "alcie", "data", "cpu", "--set", f"data={data}"]
        timed = ["/usr/bin/time", "-f", "%U %S %M", *command]
        user, system, peak = subprocess.run(timed, capture_output=True, check=True).stderr.split()[-3:]
    seconds = float(user) + float(system)
    print(f"{write.__name__:<8}{rows:>10,} rows{seconds:>7.1f} CPU s{int(peak) / 1024:>7.0f} MiB", flush=True)


if __name__ == "__main__":
    for write in (files, parquet, hdf5):
        for rows in (300, 3_000):
            measure(write, rows)
    measure(coco, 600_000, **BOUNDS)
    measure(files, 1_000_000, **BOUNDS)
