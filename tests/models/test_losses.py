from math import log

import pytest
import torch

from alcie.models.captioner import Prediction
from alcie.models.losses import caption_means, token_entropies, token_losses

# Two captions, of two tokens and of one. Adding a constant to logits changes nothing.
CHANCES = torch.tensor([[1 / 2, 1 / 4, 1 / 8, 1 / 8], [1 / 4] * 4, [0.7, 0.1, 0.1, 0.1]])
PREDICTION = Prediction(CHANCES.log() + 3, torch.tensor([2, 0, 0]), torch.tensor([2, 1]))


def test_losses_by_hand():
    losses = token_losses(PREDICTION)
    assert losses.tolist() == pytest.approx([log(8), log(4), -log(0.7)], abs=1e-6)
    assert caption_means(losses, PREDICTION.lengths).tolist() == pytest.approx([1.732868, 0.356675], abs=1e-6)


def test_entropies_by_hand():
    entropies = token_entropies(PREDICTION.logits)
    assert entropies.tolist() == pytest.approx([1.75 * log(2), log(4), 0.940448], abs=1e-6)
    assert caption_means(entropies, PREDICTION.lengths).tolist() == pytest.approx(
        [1.299651, 0.940448], abs=1e-6
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_extreme_logits(dtype):
    logits = torch.tensor([[60000, -60000, 0], [60000, 60000, -60000]], dtype=dtype)
    assert token_entropies(logits).tolist() == pytest.approx([0, log(2)])
    losses = token_losses(Prediction(logits, torch.tensor([0, 1]), torch.tensor([2])))
    assert losses.tolist() == pytest.approx([0, log(2)])


def test_many_tokens_have_the_entropies_of_torch_s_own_distribution():
    logits = torch.randn(1100, 9, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        token_entropies(logits), torch.distributions.Categorical(logits=logits).entropy()
    )
