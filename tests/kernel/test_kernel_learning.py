"""The captioner learns and drops single images in memory."""

import pytest
import torch
from tiny_vlms import write_siglip

from alcie.config.kernel import KernelSettings
from alcie.config.models import Decoding
from alcie.models.captioner import Examples
from alcie.models.kernel.captioner import KernelCaptioner

IMAGES = torch.eye(4)[:, None]


@pytest.fixture
def captioner(tmp_path):
    return KernelCaptioner(KernelSettings(tower=str(write_siglip(tmp_path / "tower"))))


def written(captioner, inputs):
    return [caption.text for caption in captioner.generate(inputs, Decoding())]


def test_it_learns_from_nothing_replaces_a_caption_and_goes_back_to_nothing(captioner):
    assert written(captioner, IMAGES[:1]) == [""] and captioner.evidence(IMAGES[:1])[0].confidence == 0
    captioner.learn(Examples(["a", "b"], IMAGES[:2], [["A hat"], ["A bag"]]))
    assert written(captioner, IMAGES[:2]) == ["A hat", "A bag"]
    captioner.learn(Examples(["a"], IMAGES[:1], [["A cap"]]))
    assert written(captioner, IMAGES[:2]) == ["A cap", "A bag"]
    captioner.refit()
    assert written(captioner, IMAGES[:2]) == ["A cap", "A bag"] and captioner.ids == ["b", "a"]
    assert [own.ids[0] for own in captioner.evidence(IMAGES[:2])] == ["a", "b"]
    captioner.unlearn(["a", "b", "unknown"])
    assert written(captioner, IMAGES[:2]) == ["", ""]


def test_facts_are_saved_and_a_copied_one_is_expected(captioner, tmp_path):
    brands = [{"brand": name} for name in ("Acme", "Bolt", "Cole Day", "New One")]
    inputs = captioner.knowing(torch.ones(3, 1, 4) + IMAGES[:3] / 9, brands[:3])
    captioner.fit(lambda: Examples([*"abc"], inputs, [["Acme hat"], ["Bolt hat"], ["Cole Day hat"]]))
    other = KernelCaptioner(KernelSettings(tower=str(tmp_path / "tower")))
    other.embeddings, other.record = captioner.embeddings, captioner.record
    new = other.knowing(torch.ones(1, 1, 4), brands[3:])
    assert written(other, new) == ["New One hat"]
    assert other.predict(new, other.tokenize(["New One hat"])).logits.softmax(-1)[:, 0].min() > 0.9
