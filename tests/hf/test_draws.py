"""Decoding by the most agreed of several draws."""

import pytest
import torch

import alcie
from alcie.errors import AlcieError
from alcie.models import draws
from alcie.models.hf import llama
from alcie.models.hf.captioner import Hf
from alcie.models.losses import token_losses
from alcie.models.settings import Decoding

END = 0
CAPTIONS = ["a red dress", "a red bag", "a blue dress with a black bag", "white"]


def test_draws_follow_the_tempered_distribution_and_the_first_row_is_greedy():
    chances = torch.tensor([0.2, 0.5, 0.3, 0.0])
    rows = torch.stack([draws.next_tokens(chances.log().expand(51, 4), 50, step) for step in range(200)])
    tempered = chances ** (1 / draws.TEMPERATURE)
    shares = rows[:, 1:].flatten().bincount(minlength=4) / 10_000
    assert shares.tolist() == pytest.approx((tempered / tempered.sum()).tolist(), abs=0.015)
    assert rows[:, 0].eq(1).all() and shares[3] == 0


def test_the_most_agreed_row_of_each_image_worked_by_hand():
    # F1: [1, 2] has 3/4 with [1, 2, 3] and 0 with [3, 4]; those two have 1/4. What follows the end does not count.
    first = [[1, 2, END, 4], [3, 4, END, END], [1, 2, 3, END]]
    tied = [[5, END, END, END], [6, END, END, END], [END] * 4]
    assert draws.most_agreed(torch.tensor(first + tied), END, 2) == [2, 3]


@pytest.mark.parametrize("no_repeat", [0, 2])
def test_the_fast_path_draws_what_transformers_does(build, photos, monkeypatch, no_repeat):
    """Half taught, so that candidates begin alike, part, and end at different lengths."""
    fast = build("smolvlm", lora=None, freeze_tower=True, image_size=16)
    features = fast.encode(fast.preprocess(photos))
    optimiser = torch.optim.Adam([weight for weight in fast.parameters() if weight.requires_grad], 0.01)
    for step in range(40):
        captions = CAPTIONS[step % 2 :] + CAPTIONS[: step % 2]
        token_losses(fast.predict(features, fast.tokenize(captions))).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    candidates, choose = [], draws.most_agreed

    def watched(written, *others):
        candidates.extend(fast.detokenize(written.tolist()))
        return choose(written, *others)

    for module in (draws, llama):
        monkeypatch.setattr(module, "most_agreed", watched)
    decoding = Decoding(max_new_tokens=12, draws=4, no_repeat_ngram=no_repeat)
    plain = Hf(fast.settings, fast.network, fast.processor)
    alone = [plain.generate(plain.preprocess([photo]), decoding)[0] for photo in photos]
    assert fast.generate(features, decoding) == alone
    assert candidates[:20] == candidates[20:]
    assert 2 < len(set(candidates)) < 20 and len(set(map(len, candidates))) > 2


def test_beams_take_the_place_of_draws_and_one_draw_is_refused():
    assert alcie.load_parameters("tiny", {"decoding.draws": 4, "decoding.beams": 3}).decoding.drawn == 0
    with pytest.raises(AlcieError, match="decoding.draws.*at least 2"):
        alcie.load_parameters("tiny", {"decoding.draws": 1})
