"""What saves device memory must change no number."""

import os
import stat

import pytest
import torch
from PIL import Image

from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Decoding
from alcie.config.ofa import OfaSettings
from alcie.models.devices import Device
from alcie.models.losses import token_losses
from alcie.models.weights import read_tensors, write_tensors
from alcie.training.model import build_captioner

IMAGES = [Image.effect_mandelbrot((48, 48), (-2, -1, right, 1), 20).convert("RGB") for right in (0, 1)]


def gradients(captioner, device):
    tokens, features = captioner.tokenize(["a red bag", "jeans"]), captioner.preprocess(IMAGES)
    device.seed(0)
    with device.autocast():
        prediction = captioner.train().predict(
            captioner.encode(features) if captioner.feature_key else features, tokens
        )
    token_losses(prediction).mean().backward()
    return [weight.grad for weight in captioner.parameters() if weight.grad is not None]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["opt", "t5"])
def test_frozen_layers_held_in_half_precision_give_the_gradients_of_autocast(tiny, kind):
    settings, device = Blip2Settings(checkpoint=str(tiny[kind])), Device(precision="bf16")
    halved, whole = (build_captioner(settings, 0, own) for own in (device, Device()))
    assert sum(weight.nbytes for weight in halved.parameters()) < sum(
        weight.nbytes for weight in whole.parameters()
    )
    torch.testing.assert_close(gradients(halved, device), gradients(whole, device), rtol=0, atol=0)


@pytest.mark.slow
def test_gradient_checkpointing_gives_the_same_gradients_under_dropout():
    small = {"image_size": 32, "width": 32, "heads": 2, "merges": 100, "dropout": 0.3}
    settings = (OfaSettings(**small, gradient_checkpointing=on) for on in (True, False))
    torch.testing.assert_close(*(gradients(build_captioner(own, 0, Device()), Device()) for own in settings))


@pytest.mark.slow
def test_ofa_trains_at_one_size_and_captions_at_another(tiny):
    def build(**sizes):
        return build_captioner(OfaSettings(checkpoint=str(tiny["ofa"]), **sizes), 0, Device())

    both, small, large = build(image_size=32, caption_size=64), build(image_size=32), build(image_size=64)
    torch.testing.assert_close(gradients(both, Device()), gradients(small, Device()))
    decoding = Decoding(max_new_tokens=8)
    made = [own.eval().generate(own.encode(own.preprocess(IMAGES)), decoding) for own in (large, small)]
    assert both.eval().generate(both.preprocess(IMAGES), decoding) == made[0] != made[1]


def test_saved_weights_can_be_read_by_whoever_can_read_the_other_files(tmp_path):
    (tmp_path / "other").touch()
    write_tensors(tmp_path / "weights", {"one": torch.ones(2, 3).T})
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1
    assert torch.equal(read_tensors(tmp_path / "weights")["one"], torch.ones(3, 2))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_failed_write_is_the_systems_error_and_leaves_nothing(tmp_path):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, before[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            write_tensors(tmp_path / "weights", {"one": torch.zeros(2**23)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(tmp_path.iterdir()) == []
