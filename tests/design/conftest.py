"""Studies of a few drawn garments, with a tiny random tower."""

from pathlib import Path

import pytest
from tiny_vlms import write_siglip

import alcie

DOMAINS = ["accessories", "shoes", "tops"]
SWATCHES = f"{Path(__file__).parents[1] / 'methods' / 'swatch_kind.py'}:Swatches"


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Parameters of a study of `kernel`, or of a linear model that is `trained`. `a__b=1` sets `a.b`."""
    root = tmp_path_factory.mktemp("design")
    tower = str(write_siglip(root / "tower"))
    bounds = {"train_per_domain": 12, "validation_per_domain": 2, "test_per_domain": 6}

    def parameters(name, trained=False, **overrides):
        values = alcie.Parameters(
            out=root / name,
            data={"drawn_products": 20, "drawn_views": 1, "order": DOMAINS, **bounds},
            models={"toy": {"kind": SWATCHES}} if trained else {"kernel": {"tower": tower}},
            strategies=["random"],
            training={"epochs": 2, "batch_size": 4, "learning_rate": 0.1},
            evaluation={"validation": False},
            memory={"capacity": 6},
            embedder={"kind": "transformers", "clip": tower},
            metrics=["rouge_l"],
            launcher={"workers": 1, "threads": 1},
        )
        return alcie.load_parameters(values, {key.replace("__", "."): own for key, own in overrides.items()})

    return parameters
