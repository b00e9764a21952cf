"""A captioner small enough to work by hand, whose inputs are a dict and whose vocabulary grows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny_checkpoints import write_dinov2

import alcie

KIND = f"{Path(__file__).with_name('swatch_kind.py')}:Swatches"
HUES = {"red": (1, 0, 0), "green": (0, 1, 0), "blue/navy": (0, 0, 1), "yellow": (1, 1, 0)}


def write_swatches(folder, domains, shades=range(0, 12, 2)):
    """Plain colours, each captioned with its name and its brightness, 0 or 1, in eight characters."""
    folder.mkdir(parents=True)
    rows = [(domain, shade) for domain in domains for shade in shades]
    for number, (domain, shade) in enumerate(rows):
        colour = tuple(int(part) for part in np.array(HUES[domain]) * (130 + 10 * shade) + shade)
        Image.new("RGB", (8, 8), colour).save(folder / f"{number}.png")
    table = pd.DataFrame(
        {
            "image": [f"{number}.png" for number in range(len(rows))],
            "caption": [f"{domain[:6]:->6} {shade // 6}" for domain, shade in rows],
            "category": [domain for domain, _ in rows],
        }
    )
    table.to_csv(folder / "swatches.csv", index=False)
    return folder / "swatches.csv"


@pytest.fixture(scope="session")
def swatches():
    return write_swatches


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Parameters of a study of three colours. `a__b=1` sets `a.b`."""
    root = tmp_path_factory.mktemp("toy")
    data = {"path": write_swatches(root / "data", list(HUES)[:3]), "split_by": "image"}
    tower = str(write_dinov2(root / "tower"))
    values = alcie.Parameters(
        data=data,
        models={"toy": {"kind": KIND}},
        training={"epochs": 3, "batch_size": 2, "accumulation": 2, "learning_rate": 0.1, "keep_best": False},
        memory={"capacity": 6},
        embedder={"kind": "small", "vision": tower, "text": tower, "image_size": [28, 28]},
        metrics=["rouge_l"],
        launcher={"workers": 1, "threads": 1},
    )

    def parameters(*strategies, **overrides):
        dotted = {key.replace("__", "."): value for key, value in overrides.items()}
        return alcie.load_parameters(values, {"strategies": list(strategies), **dotted})

    return parameters


@pytest.fixture(scope="session")
def teach():
    """Take a started run through its next domain, as the loop does."""
    from alcie.training.loop import Phase, learn

    def teach(run, domain):
        run.buffer.enter(run.state.phase + 1)
        learn(run, Phase((domain,), (domain,)), run.method, domain)
        run.remember()
        run.method.after_domain(run, domain, run.log)
        run.end_phase()
        return run

    return teach
