"""The numbers that the thesis prints, laid out as a study."""

from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.base.layout import FORMAT, SCORES
from alcie.results.folders import read_manifest

_FOLDER = Path(__file__).with_name("thesis")
SOURCE = (
    "Published, not measured here: numbers printed in Kumar (2025), ALCIE. "
    "FACAD, test split; OFA and BLIP-2; means of seeds 42, 123 and 456, whose spread is not printed."
)
# bert-score's baseline for unrelated sentences (roberta-large, layer 17). The thesis measures no floor.
BERTSCORE_FLOOR = 0.831
SLIP = "OFA's final BERTScore-F1 with diversity sampling may be a misprint: Table 5.11 repeats BLIP-2's."


def printed_cells() -> pd.DataFrame:
    """Every cell of the thesis's score tables, with its table and its printed retention."""
    return read_csv(_FOLDER / "scores.csv")


def printed_text() -> dict[str, Any]:
    """The numbers in the thesis's text and its other tables."""
    return dict(read_json(_FOLDER / "text.json"))


def printed_scores() -> pd.DataFrame:
    """The cells in the form of `scores.csv`. Each is a mean over seeds, so its seed is `mean`."""
    return printed_cells().assign(seed="mean", split="test", order=1)[SCORES]


def printed_data() -> dict[str, Any]:
    """Table 5.1 in the form of `data/summary.json`."""
    text = printed_text()
    return {**text["data"], "per_domain": dict.fromkeys(text["data"]["domains"], text["per_domain"])}


def printed_parameters(model: str) -> dict[str, Any]:
    """Table 4.1 in the form of a manifest's parameters."""
    text = printed_text()
    own = text["models"][model]
    return {
        "model": own,
        "training": text["training"] | own,
        "memory": text["memory"],
        "replay": text["replay"],
    }


def write_published(out: Path | str) -> None:
    """Fill `out` with the thesis's printed numbers, marked as published."""
    out = Path(out)
    study = out / "study.json"
    if not read_manifest(study).get("published") and any(
        path.exists() for path in (study, out / "runs", out / "scores.csv")
    ):
        raise AlcieError(f"{out} holds measured results. Give the published numbers a folder of their own.")
    write_json(study, {"format": FORMAT, "name": "published", "published": True, "parameters": {}})
    write_json(out / "data" / "summary.json", printed_data())
    write_csv(out / "scores.csv", printed_scores())
