import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from tiny_checkpoints import write_t5
from tiny_vlms import write_siglip

from alcie.base.errors import AlcieError
from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Embedder
from alcie.data.images import inspect
from alcie.models import kinds
from alcie.models.clip import clip_settings, load_clip
from alcie.models.devices import Device
from alcie.models.embedders import Embeddings

pytestmark = pytest.mark.slow
CAPTIONS = ["a red dress", "blue shoes", "green " * 40, "a bag"]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return str(write_siglip(tmp_path_factory.mktemp("siglip")))


@torch.no_grad()
def test_embeddings_are_siglips_own(siglip, photos, tmp_path):
    paths = [str(tmp_path / f"{number}.png") for number in range(len(photos))]
    for photo, path in zip(photos, paths, strict=True):
        photo.save(path)
    table = pd.DataFrame(
        {"image": paths, "digest": [inspect(path).digest for path in paths], "caption": CAPTIONS}
    )
    ids = transformers.AutoTokenizer.from_pretrained(siglip)(
        CAPTIONS, padding="max_length", max_length=12, truncation=True, return_tensors="pt"
    ).input_ids
    pixels = transformers.AutoImageProcessor.from_pretrained(siglip)(photos, return_tensors="pt").pixel_values
    theirs, rows = transformers.AutoModel.from_pretrained(siglip)(ids, pixels), np.arange(len(table))
    fused = Embeddings(clip_settings(siglip), table, Device(), tmp_path).fused(rows, lambda: rows)
    np.testing.assert_allclose(fused, (theirs.image_embeds + theirs.text_embeds) / 2, atol=1e-5)


def test_the_wrong_format_or_model_is_named(siglip, tmp_path):
    assert Embedder(kind="transformers").downloads() == [("google/siglip-base-patch16-224", True)]
    with pytest.raises(AlcieError, match="embedder.kind=transformers"):
        load_clip(Embedder(clip=siglip))
    with pytest.raises(AlcieError, match="does not embed both"):
        load_clip(Embedder(kind="transformers", clip=str(write_t5(tmp_path, flan=False))))


@torch.no_grad()
@pytest.mark.parametrize(("size", "patches"), [((16, 16), 16), ((24, 12), 18)])
def test_siglip_is_a_tower_for_compact_blip2_at_any_size(siglip, photos, tmp_path, size, patches):
    settings = Blip2Settings(vision=siglip, image_size=size, language=str(write_t5(tmp_path)), width=32)
    captioner = kinds.build(settings).eval()
    pixels = captioner.preprocess(photos[:2])
    features = captioner.encode(pixels)
    assert features.shape == (2, 1 + patches, 16)
    theirs = transformers.AutoModel.from_pretrained(siglip).get_image_features(
        pixels, interpolate_pos_encoding=True
    )
    torch.testing.assert_close(features[:, 0], theirs.pooler_output, atol=1e-4, rtol=1e-4)
    one, other = captioner.predict(features, captioner.tokenize(["a"] * 2)).logits.chunk(2)
    assert not torch.allclose(one, other)
