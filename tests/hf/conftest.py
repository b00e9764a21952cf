import functools
import logging

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_vlms import write_vlm

from alcie.config.hf import HfSettings
from alcie.models import kinds


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """An architecture's tiny checkpoint, written when it is first asked for."""
    return functools.cache(lambda name: str(write_vlm(tmp_path_factory.mktemp(name), name)))


@pytest.fixture(scope="session")
def build(checkpoint):
    """A captioner whose adapters are not zero, as after some training."""

    @torch.no_grad()
    def build(name, **settings):
        torch.manual_seed(0)
        captioner = kinds.build(HfSettings(checkpoint=checkpoint(name), **settings)).eval()
        for key, weight in captioner.named_parameters():
            if "lora_B" in key:
                weight.normal_(std=0.05)
        return captioner

    return build


@pytest.fixture(scope="session")
def photos():
    """Of several shapes, so that tiles and image tokens differ in number."""
    blocks = np.random.default_rng(0).integers(256, size=(4, 2, 2, 3), dtype=np.uint8)
    sizes = [(30, 40), (40, 10), (16, 16), (30, 40)]
    return [Image.fromarray(block).resize(size) for block, size in zip(blocks, sizes, strict=True)]


@pytest.fixture
def caplog(caplog, monkeypatch):
    """ALCIE's log stops short of the root logger once a run has printed it."""
    monkeypatch.setattr(logging.getLogger("alcie"), "handlers", [caplog.handler])
    return caplog
