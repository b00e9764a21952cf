"""A small dataset, and a run's captions of it."""

import pandas as pd

from alcie.base.files import write_csv, write_json

CAPTIONS = {
    ("bags", "train"): ["red bag", "big blue bag", "small green leather bag"],
    ("bags", "validation"): ["blue bag", "big blue bag now"],
    ("bags", "test"): ["red bag", "green bag"],
    ("shoes", "train"): ["red shoes", "black boots"],
    ("shoes", "validation"): ["black boots", "tall black boots"],
    ("shoes", "test"): ["red shoes", "red shoes"],
}
ROWS = [(f"{d}-{s}-{n}", text, d, s) for (d, s), texts in CAPTIONS.items() for n, text in enumerate(texts)]
TABLE = pd.DataFrame(ROWS, columns=["id", "caption", "domain", "split"])
TABLE = TABLE.assign(category=TABLE["domain"], product="00" + TABLE.index.astype(str))
NEAREST = {image: [f"{domain}-train-0"] for image, _, domain, split in ROWS if split != "train"}
PREDICTED = {
    ("bags", "bags"): ["red bag", "a green bag"],
    ("shoes", "bags"): ["red shoes", ""],
    ("shoes", "shoes"): ["red shoes", "=red boots"],
}


def make_run(folder, ending=""):
    rows = [
        ("test", after, domain, f"{domain}-test-{n}", text + ending, CAPTIONS[domain, "test"][n])
        for (after, domain), texts in PREDICTED.items()
        for n, text in enumerate(texts)
    ]
    columns = ["split", "after_domain", "test_domain", "id", "caption", "reference"]
    write_csv(folder / "captions.csv", pd.DataFrame(rows, columns=columns))
    write_json(folder / "manifest.json", {"data": {"domains": ["bags", "shoes"]}})
    return folder
