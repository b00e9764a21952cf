import numpy as np
import pytest
import torch
from PIL import Image
from tiny_ofa import ORACLE, write_ofa, write_weights

from alcie.models.ofa.checkpoint import load_network, read_config
from alcie.models.ofa.config import OfaConfig


@pytest.fixture(scope="session")
def golden():
    with np.load(ORACLE / "golden.npz") as arrays:
        return {name: torch.from_numpy(arrays[name]) for name in arrays}


@pytest.fixture(scope="session")
def reference_network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    write_weights(folder)
    return load_network(str(folder), read_config(str(folder), OfaConfig)).eval().requires_grad_(False)


@pytest.fixture(scope="session")
def ofa_folder(tmp_path_factory):
    return write_ofa(tmp_path_factory.mktemp("ofa"))


@pytest.fixture(scope="session")
def swatches():
    return [Image.new("RGB", (40, 56), colour) for colour in ("red", "blue", "white")]
