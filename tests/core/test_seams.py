"""A user's own method and kind of captioner, and the public steps, in a real study."""

import numpy as np
import pytest
import torch

import alcie
from alcie import AlcieError
from alcie.base.files import read_csv
from alcie.methods import build_method
from alcie.methods.replay import ExperienceReplay
from alcie.training.checkpoints import Checkpoint
from alcie.training.schedule import TrainingBatch

pytestmark = pytest.mark.slow

TWO = {"data__order": ["accessories", "bottoms"]}
METHOD = """
import alcie

class Anchor(alcie.Method):
    def __init__(self, strength=1.0):
        super().__init__()
        self.strength = strength

    def after_domain(self, run, domain, log):
        self.kept = {name: weight.detach().clone() for name, weight in run.weights.items()}

    def losses(self, run, batch, prediction):
        weights = run.weights
        return [self.strength * (weights[name] - old).square().sum() for name, old in self.kept.items()]
"""
KIND = """
import numpy as np, torch, alcie
from alcie.models.captioner import Caption, Prediction

class Letters(alcie.Captioner):
    def __init__(self, length):
        super().__init__()
        self.head, self.length = torch.nn.Linear(3, length * 128), length

    def preprocess(self, images):
        return {"colour": torch.tensor(np.stack([np.asarray(one).mean((0, 1)) / 255 for one in images])).float()}

    def tokenize(self, captions):
        return [[*caption.encode()[: self.length - 1], 0] for caption in captions]

    def predict(self, inputs, tokens):
        logits = self.head(inputs["colour"]).unflatten(1, (-1, 128))
        kept = torch.cat([own[: len(ids)] for own, ids in zip(logits, tokens)])
        return Prediction(kept, torch.tensor(sum(tokens, [])), torch.tensor([len(ids) for ids in tokens]))

    def generate(self, inputs, decoding):
        best = self.head(inputs["colour"]).unflatten(1, (-1, 128)).argmax(-1).tolist()
        return [Caption(bytes(ids).partition(b"\\0")[0].decode(), 0 not in ids) for ids in best]

class Kind(alcie.ModelSettings):
    length: int = 4

    def build(self):
        return Letters(self.length)
"""


def weights(out, name):
    return (out / "runs" / name / "model.safetensors").read_bytes()


def test_a_users_method_acts_resumes_and_is_plain_training_at_zero(small, tmp_path, monkeypatch):
    (file := tmp_path / "anchoring.py").write_text(METHOD)
    off = {"label": "off", "method": f"{file}:Anchor", "arguments": {"strength": 0}}
    whole = alcie.run(small(tmp_path / "whole", strategies=["none", f"{file}:Anchor", off], **TWO))
    assert weights(whole, "ofa-none-42") == weights(whole, "ofa-off-42") != weights(whole, "ofa-Anchor-42")

    def stop(checkpoint):
        if (checkpoint.state.phase, checkpoint.state.step) == (1, 3):
            checkpoint.save()
            raise AlcieError("stopped")

    parameters = small(tmp_path / "stopped", strategies=[f"{file}:Anchor"], **TWO)
    with monkeypatch.context() as patch, pytest.raises(AlcieError, match="stopped"):
        patch.setattr(Checkpoint, "poll", stop)
        alcie.run(parameters)
    assert weights(alcie.run(parameters), "ofa-Anchor-42") == weights(whole, "ofa-Anchor-42")


def test_state_that_no_checkpoint_would_save_is_refused(small, tmp_path):
    class Leaky(alcie.Method):
        def after_domain(self, run, domain, log):
            self.anchors = [torch.zeros(1)]

    with pytest.raises(AlcieError, match="Leaky.anchors holds tensors"):
        alcie.run(small(tmp_path, strategies=[Leaky], **TWO))


def test_a_wrong_argument_of_a_method_stops_the_study_first(small, tmp_path):
    class Idle(alcie.Method):
        pass

    with pytest.raises(AlcieError, match="refuses the arguments"):
        alcie.run(small(tmp_path / "out", strategies=[{"method": Idle, "arguments": {"strenght": 1}}]))
    assert not (tmp_path / "out").exists()


def test_a_users_kind_takes_a_dict_and_needs_no_cache(small, tmp_path):
    (file := tmp_path / "lettering.py").write_text(KIND)
    models = {name: {"kind": f"{file}:Kind", "length": length} for name, length in (("one", 2), ("three", 4))}
    out = alcie.run(
        small(tmp_path / "out", models=models, strategies=["hybrid"], training__learning_rate=1, **TWO)
    )
    lengths = [
        read_csv(out / f"runs/{name}-hybrid-42/captions.csv")["caption"].str.len().max() for name in models
    ]
    assert lengths[0] == 1 < lengths[1] <= 3


@pytest.mark.parametrize(("replay", "weight"), [({}, 1), ({"weight": 0.5}, 0.5)])
def test_replay_adds_the_gradient_of_the_weighted_replay_loss_4_18(small, tmp_path, replay, weight):
    run = alcie.start(small(tmp_path, replay=replay, models__ofa__dropout=0, training__accumulation=1))
    batch, stored = next(run.batches("bottoms")), np.array([0, 1])
    weights = list(run.weights.values())
    expected = torch.autograd.grad(run.loss(batch) + weight * run.loss(stored), weights, allow_unused=True)
    run.backward(run.loss(batch))
    ExperienceReplay().after_batch(run, TrainingBatch(batch.rows, stored))
    torch.testing.assert_close([own.grad for own in weights], list(expected))
    assert run.log.ids.tolist() == batch.rows.tolist()  # The replayed rows are not logged.


def test_replay_leaves_the_statistics_of_batchnorm_alone(small, tmp_path):
    run = alcie.start(small(tmp_path, models__ofa__freeze_trunk=False))
    batch = next(run.batches("bottoms"))

    def statistics():
        return torch.cat([value for name, value in run.captioner.named_buffers() if "running" in name])

    before = statistics()
    run.loss([0])
    assert torch.equal(statistics(), before)
    run.loss(batch)
    assert not torch.equal(statistics(), before)


def test_an_epoch_sees_each_image_once_with_its_captions_in_turn(small, tmp_path):
    run = alcie.start(small(tmp_path))
    table = run.dataset.table.assign(caption="red\ngreen\nblue")
    run = type(run)(
        run.settings,
        type(run.dataset)(table, run.domains, "colours", True),
        run.device,
        build_method=build_method,
    )
    seen = {}
    for batch in run.batches("bottoms"):
        for row, ids in zip(batch.rows, run.samples.tokens(batch.rows, batch.epoch), strict=True):
            seen.setdefault(row, []).append(ids)
    each = sorted(run.captioner.tokenize(["red", "green", "blue"]))
    assert [sorted(own) for own in seen.values()] == [each] * 14
