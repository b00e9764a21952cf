"""One small set with several references an image, and a writer for each format that the field ships such sets in."""

import json

import pandas as pd
from data.shops import picture, write_table

SPLITS = ["train"] * 4 + ["val", "test"]
SET = [
    {
        "id": 100 * kind + number,
        "file": f"{category}/{kind}{number}.png",
        "category": category,
        "split": split,
        # The last is given twice, as some are in published sets.
        "captions": [f"A {category}, number {number} .", *[f"crêpe {category} {number % 4}"] * 2],
    }
    for kind, category in enumerate(["dog", "boat"])
    for number, split in enumerate(SPLITS)
]


def write_images(folder, images=SET):
    for image in images:
        (file := folder / image["file"]).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(image["id"]))
    return folder


def write_json(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value), encoding="utf-8")
    return file


def by_split(images):
    return {split: [image for image in images if image["split"] == split] for split in dict.fromkeys(SPLITS)}


def table(folder, images=SET):
    rows = [[i["file"], text, i["category"], i["split"]] for i in images for text in i["captions"]]
    return write_table(
        write_images(folder, images) / "set.csv", rows, ["image", "caption", "category", "split"]
    )


def lists(folder, images=SET):
    rows = [[i["file"], repr(i["captions"]), i["split"]] for i in images]
    return write_table(write_images(folder, images) / "set.csv", rows, ["image", "caption", "split"])


def karpathy(folder, images=SET):
    write_images(folder / "imgs")
    entries = [
        {
            "imgid": i["id"],
            "filename": i["file"],
            "split": i["split"],
            "sentences": [{"raw": text, "tokens": text.split()} for text in i["captions"]],
        }
        for i in images
    ]
    write_json(folder / "dataset.json", {"images": entries, "dataset": "made up"})
    return folder


def coco(folder, images=SET):
    kinds = [
        {"id": n, "name": name, "supercategory": name} for n, name in enumerate(["dog", "boat", "person"])
    ]
    for split, own in by_split(images).items():
        flat = [image | {"file": image["file"].partition("/")[2]} for image in own]
        write_images(folder / f"{split}2017", flat)
        listed = {"info": {}, "images": [{"id": i["id"], "file_name": i["file"]} for i in flat]}
        notes = [{"image_id": i["id"], "id": 0, "caption": text} for i in own for text in i["captions"]]
        write_json(folder / f"annotations/captions_{split}2017.json", listed | {"annotations": notes})
        # The largest single object is a person, but the two others together cover more.
        objects = [
            {"image_id": i["id"], "category_id": kind, "area": area, "segmentation": {"counts": [1]}}
            for i in own
            for kind, area in ((2, 5.5), (i["id"] // 100, 3), (i["id"] // 100, 3))
        ]
        instances = listed | {"annotations": objects, "categories": kinds}
        write_json(folder / f"annotations/instances_{split}2017.json", instances)
    return folder


def imagefolder(folder, images=SET):
    for split, own in by_split(images).items():
        lines = [json.dumps({"file_name": i["file"], "text": i["captions"]}) for i in own]
        (write_images(folder / split, own) / "metadata.jsonl").write_text("\n".join(lines))
    return folder


def imagefolder_csv(folder, images=SET):
    for split, own in by_split(images).items():
        write_images(folder / split, own)
    rows = [[f"{i['split']}/{i['file']}", text] for i in images for text in i["captions"]]
    write_table(folder / "metadata.csv", rows, ["file_name", "text"])
    return folder


def parquet(folder, images=SET):
    (folder / "data").mkdir(parents=True)
    for split, own in by_split(images).items():
        rows = [
            {"image": {"bytes": picture(i["id"])}, "caption": i["captions"], "label": i["category"]}
            for i in own
        ]
        pd.DataFrame(rows).to_parquet(folder / f"data/{split}-00000-of-00001.parquet")
    return folder


def flickr(folder, images=SET):
    write_images(folder / "Flicker8k_Dataset")
    (text := folder / "Flickr8k_text").mkdir()
    lines = [f"{i['file']}#{n}\t{caption}\n" for i in images for n, caption in enumerate(i["captions"])]
    (text / "Flickr8k.token.txt").write_text("".join(lines), encoding="utf-8")
    (text / "Flickr8k.lemma.token.txt").write_text("")
    for split, own in by_split(images).items():
        name = split.replace("val", "dev")
        (text / f"Flickr_8k.{name}Images.txt").write_text("\n".join(image["file"] for image in own))
    return folder


def sidecar(folder, images=SET):
    for image in images:
        file = write_images(folder / image["split"], [image]) / image["file"]
        file.with_suffix(".txt").write_text("\n".join(image["captions"]) + "\n", encoding="utf-8")
    return folder


WRITERS = [table, lists, karpathy, coco, imagefolder, imagefolder_csv, parquet, flickr, sidecar]
