import numpy as np
import pytest
from PIL import Image
from tiny_checkpoints import write_blip2, write_clip, write_dinov2, write_t5
from tiny_ofa import write_ofa


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Each tiny checkpoint's folder."""
    root = tmp_path_factory.mktemp("checkpoints")
    return {
        "opt": write_blip2(root / "opt", "opt"),
        "t5": write_blip2(root / "t5", "t5"),
        "flan": write_t5(root / "flan"),
        "original": write_t5(root / "original", flan=False),
        "dinov2": write_dinov2(root / "dinov2"),
        "clip": write_clip(root / "clip"),
        "ofa": write_ofa(root / "ofa"),
    }


@pytest.fixture(scope="session")
def pictures():
    blocks = np.random.default_rng(0).integers(256, size=(8, 2, 2, 3), dtype=np.uint8)
    return [Image.fromarray(block).resize((30, 40)) for block in blocks]
