"""Image embeddings in 8-bit integers, against float32."""

import numpy as np
import pandas as pd
import pytest
import torch
from tiny_vlms import write_siglip

from alcie.config.kernel import KernelSettings
from alcie.config.models import Embedder
from alcie.data.images import inspect
from alcie.models import int8, kinds
from alcie.models.clip import clip_settings
from alcie.models.devices import Device
from alcie.models.embedders import Embeddings, unit
from alcie.models.encoding import captioner_features, open_inputs


@torch.no_grad()
def test_the_product_survives_a_large_channel_and_is_the_same_on_any_processor(monkeypatch):
    torch.manual_seed(0)
    layers, inputs = torch.nn.Sequential(torch.nn.Linear(64, 32)), torch.randn(2, 5, 64)
    inputs[..., 3], inputs[0, 0], layers[0].weight[:, 3] = 100, 0, 0
    exact = layers(inputs)
    int8.quantise(layers)
    fast = layers(inputs)
    assert 0 < (fast - exact).norm() / exact.norm() < 0.1
    torch.testing.assert_close(layers(inputs[1:]), fast[1:])
    monkeypatch.setattr(int8, "is_fast", lambda: False)
    torch.testing.assert_close(layers(inputs), fast, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["openclip", "transformers"])
def test_embeddings_are_close_filed_apart_and_shared_with_the_captioner(tiny, pictures, tmp_path, kind):
    tower = str(tiny["clip"] if kind == "openclip" else write_siglip(tmp_path / "siglip"))
    paths, rows = [str(tmp_path / f"{number}.jpg") for number in range(3)], np.arange(3)
    for picture, path, side in zip(pictures, paths, (40, 600, 1100), strict=False):
        picture.resize((side, side)).save(path)
    table = pd.DataFrame({"image": paths, "digest": [inspect(path).digest for path in paths], "caption": "a"})
    exact, quick = (
        Embeddings(clip_settings(tower, own), table, Device(), tmp_path) for own in ("fp32", "int8")
    )
    cosines = (unit(exact.of_images(rows)) * unit(quick.of_images(rows))).sum(1)
    assert 0.99 < cosines.min() < 1 - 1e-6
    assert exact.images.recipe.endswith(" cpu fp32") and "int8" not in exact.images.recipe
    assert quick.images.recipe == exact.images.recipe.replace("fp32", "int8", 1) + " reduced to 512"
    assert quick.texts.recipe == exact.texts.recipe and np.array_equal(
        quick._encoders.embed_texts(["a red bag"]), exact._encoders.embed_texts(["a red bag"])
    )

    captioner, sizes = kinds.build(KernelSettings(tower=tower, precision="int8")), []
    assert captioner_features(table, captioner, Device(), tmp_path).lacking(rows) == 0
    preprocess = captioner.preprocess
    captioner.preprocess = lambda images: sizes.append(images[0].width) or preprocess(images)
    np.testing.assert_allclose(open_inputs(paths, captioner, Device()), quick.images[rows], atol=0.02)
    assert sorted(sizes) == [40, 550, 600]


def test_the_small_embedder_has_no_int8():
    with pytest.raises(ValueError, match="int8 is for the kinds"):
        Embedder(kind="small", precision="int8")
