"""The demo's profile, with outlines in place of its tower's embeddings, and the commands that it suggests."""

import re
import shlex

import pytest
from commands import ROOT, succeed
from tiny_checkpoints import write_clip

import alcie


def outlines(_, pixels):
    """Where an image differs from its corner."""
    return (pixels - pixels[..., :1, :1]).abs().amax(1).clamp(max=0.5).flatten(1)[:, None]


@pytest.mark.slow
def test_the_demo_forgets_with_no_memory_and_takes_another_strategy_afterwards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("alcie.models.clip.Clip.forward", outlines)
    tower = write_clip(tmp_path / "clip")
    changes = [
        f"models.closed_form.tower={tower}",
        f"embedder.clip={tower}",
        "data.order=[accessories, tops]",
    ]
    options = [word for change in changes for word in ("--set", change)]
    succeed("run", "demo", *options)
    (suggested,) = re.findall(r"alcie (run demo.*?) +#", (ROOT / "Makefile").read_text("utf-8"))
    succeed(*shlex.split(suggested), *options)
    results = alcie.load_results("results/demo")
    kept = results.summaries.query("metric == 'rouge_l'").set_index("strategy")["adjusted_retention"]
    assert kept["none"] < 0.2 and min(kept["random"], kept["uncertainty"]) > 0.6


def test_the_demo_needs_one_model():
    parameters = alcie.load_parameters("demo")
    (model,) = parameters.models.chosen().values()
    assert model.downloads() == parameters.embedder.downloads() and len(model.downloads()) == 1
