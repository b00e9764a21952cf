import numpy as np
import open_clip
import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

from alcie.base.errors import AlcieError
from alcie.config.models import Embedder
from alcie.data.images import inspect
from alcie.models import clip
from alcie.models.devices import Device
from alcie.models.embedders import Embeddings, _by_length, fuse

CAPTIONS = ["a red dress", "blue shoes", "white", "a bag", "a black bag", "green " * 40, "a shirt", "cotton"]


@pytest.fixture(scope="module")
def table(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("pictures")
    paths = [str(folder / f"{number}.png") for number in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    return pd.DataFrame(
        {"image": paths, "digest": [inspect(path).digest for path in paths], "caption": CAPTIONS}
    )


def test_fusing_by_hand():
    np.testing.assert_allclose(fuse(np.array([[3, 4]]), np.array([[0, -2]])), [[0.3, -0.1]], atol=1e-7)
    with pytest.raises(AlcieError, match="2 wide but texts 3"):
        fuse(np.ones((1, 2)), np.ones((1, 3)))


@torch.no_grad()
def test_embeddings_are_openclips_whatever_was_cached(tiny, table, pictures, tmp_path):
    source, rows = f"local-dir:{tiny['clip']}", np.arange(len(table))
    model, transform = open_clip.create_model_from_pretrained(source)
    images = normalize(model.eval().encode_image(torch.stack([transform(picture) for picture in pictures])))
    texts = normalize(model.encode_text(open_clip.get_tokenizer(source)(CAPTIONS)))

    plain, cached = (
        Embeddings(Embedder(clip=str(tiny["clip"])), table, Device(), cache) for cache in (None, tmp_path)
    )
    cached.prepare(np.array([6, 2]))
    fused = plain.fused(rows, lambda: rows)
    np.testing.assert_allclose(fused, (images + texts) / 2, atol=1e-6)
    assert cached.fused(rows, lambda: rows).tobytes() == fused.tobytes()
    assert (
        plain.nearest(rows[:3], rows[3:], 2, [{}] * len(rows)).tolist()
        == ((-images[:3] @ images[3:].T).argsort(1)[:, :2] + 3).tolist()
    )


def test_texts_go_unpadded_in_batches_of_one_size():
    tokens, sizes = [[number] * (1 + number % 2) for number in range(21)], set()
    sums = _by_length(tokens, lambda ids: sizes.add(len(ids)) or ids.sum(1, keepdim=True))
    assert sums[:, 0].tolist() == list(map(sum, tokens)) and len(sizes) == 1


@pytest.mark.parametrize(
    ("name", "activation"),
    [(Embedder().clip, "QuickGELU"), ("laion/CLIP-ViT-B-32-laion2B-s34B-b79K", "GELU")],
)
def test_openais_weights_get_quick_gelu(tiny, monkeypatch, name, activation):
    monkeypatch.setattr(clip, "locate", lambda _: tiny["clip"])
    monkeypatch.setattr(clip, "revision", lambda _: "made up")
    kinds = [type(module).__name__ for module in clip.load_clip(Embedder(clip=name)).modules()]
    assert [kind for kind in kinds if "GELU" in kind] == [activation] * 2
