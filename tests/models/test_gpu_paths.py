"""What is done for a GPU's sake, as far as a CPU can show it."""

from types import SimpleNamespace

import pytest
import torch

from alcie.base.timing import recording, timed
from alcie.methods.passes import gradient
from alcie.models.devices import Device, choose_device, without_tf32
from alcie.models.losses import caption_means, queued_means


def test_means_that_do_not_wait_are_the_plain_ones():
    values, lengths = torch.tensor([1.0, 3, torch.inf, 4, 5, 9]), torch.tensor([2, 1, 3])
    assert (
        queued_means(values, lengths).tolist() == caption_means(values, lengths).tolist() == [2, torch.inf, 6]
    )


def test_the_clock_waits_only_at_the_end_and_counts_the_device_s_time():
    times, waited, seconds = iter([0, 1, 3, 7, 15]), [], {}

    def mark():
        at = next(times)
        return SimpleNamespace(
            at=at,
            query=lambda: False,
            synchronize=lambda: waited.append(at),
            elapsed_time=lambda later: 1000 * (later.at - at),
        )

    with recording(seconds, mark, [], {}):
        with timed("training"), timed("replay"):
            pass
        assert not waited
    assert seconds == {"training": 2 + 8, "replay": 4}


@pytest.mark.parametrize("factor", [1e-9, 1.0, 3e4])
def test_a_gradient_apart_neither_vanishes_nor_overflows_in_fp16(factor):
    layer = torch.nn.Linear(1, 1, bias=False)
    run = SimpleNamespace(weights=dict(layer.named_parameters()), device=Device("cpu", "fp16"))
    with run.device.autocast():
        output = layer(torch.ones(1, 1))
    assert gradient(run, factor * output.float().sum())["weight"].item() == pytest.approx(factor, 1e-2, 0)


def test_a_gpu_gets_tf32_and_no_cudnn_attention(monkeypatch, request):
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = False
    request.addfinalizer(lambda: setattr(matmul, "allow_tf32", False))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    choose_device("cpu")
    assert not matmul.allow_tf32
    choose_device("auto")
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    with without_tf32():
        assert not matmul.allow_tf32
    assert matmul.allow_tf32 and torch.backends.mkldnn.matmul.fp32_precision == "none"
