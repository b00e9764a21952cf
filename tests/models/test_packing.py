"""Packed linear layers and sentences laid end to end, against torch and transformers as they come."""

import copy
import pickle

import pytest
import torch
import transformers
from torch import nn

from alcie.models import packing, sentences

ONEDNN = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")


@pytest.fixture
def layers(monkeypatch):
    """Frozen layers, plain and packed, whatever the processor."""
    monkeypatch.setattr(packing, "available", lambda: True)
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(24, 70), nn.Tanh(), nn.Linear(70, 9, bias=False)).requires_grad_(False)
    packing.pack(packed := copy.deepcopy(plain))
    return plain, packed


@ONEDNN
@pytest.mark.parametrize("shape", [(1,), (300,), (5, 1), (3, 7), (0,)])
def test_values_and_gradients_are_those_of_a_plain_layer(layers, shape):
    plain, packed = layers
    inputs = torch.randn(*shape, 48)[..., ::2].requires_grad_()
    with torch.inference_mode():
        torch.testing.assert_close(packed(inputs), plain(inputs))
    torch.testing.assert_close(*(torch.autograd.grad(each(inputs).sum(), inputs) for each in layers))
    assert ("backwards" in vars(packed[0])) == bool(inputs.numel())
    assert packed.state_dict().keys() == plain.state_dict().keys()


@ONEDNN
@pytest.mark.parametrize("shape", [(1,), (300,), (3, 7)])
def test_layers_with_no_copy_agree_with_plain_ones_after_their_weights_change(layers, shape):
    plain, inputs = layers[0], torch.randn(*shape, 24, requires_grad=True)
    packing.pack(direct := copy.deepcopy(plain), copy=False)
    direct(inputs).sum().backward()
    plain[0].weight.mul_(2)
    direct.load_state_dict(plain.state_dict())
    assert type(direct[0]) is packing.DirectLinear
    torch.testing.assert_close(direct(inputs), plain(inputs))
    torch.testing.assert_close(*(torch.autograd.grad(each(inputs).sum(), inputs) for each in (direct, plain)))


@ONEDNN
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layers: pickle.loads(pickle.dumps(layers))])
def test_layers_that_have_been_used_can_be_copied(layers, duplicate):
    packed, inputs = layers[1], torch.randn(4, 24, requires_grad=True)
    (gradient,) = torch.autograd.grad(packed(inputs).sum(), inputs)
    twin = duplicate(packed)
    assert torch.equal(twin(inputs), packed(inputs))
    assert torch.equal(torch.autograd.grad(twin(inputs).sum(), inputs)[0], gradient)


def test_other_precisions_and_trained_layers_take_the_plain_product(layers, monkeypatch):
    monkeypatch.setattr(packing, "_multiply", None)
    inputs = torch.randn(4, 24)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(*(each(inputs) for each in layers))
    assert torch.equal(*(each.double()(inputs.double()) for each in layers))
    for each in layers:
        each.float().requires_grad_()(inputs).sum().backward()
    assert torch.equal(*(each[0].weight.grad for each in layers))


def test_other_processors_leave_plain_layers(layers, monkeypatch):
    monkeypatch.setattr(packing, "available", lambda: False)
    packing.pack(layers[0])
    assert type(layers[0][0]) is nn.Linear


@pytest.mark.parametrize("kind", ["bert", "roberta", "electra"])
@torch.no_grad()
def test_a_sentences_states_are_its_own_in_any_company(kind, monkeypatch):
    monkeypatch.setitem(sentences.BATCH_TOKENS, "cpu", 32)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=50, initializer_range=0.2, **sizes)
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    tokens = [torch.randint(50, (length,)).tolist() for length in (5, 3, 40, 5, 32, 9, 2, 5, 9, 9, 9, 40, 17)]
    expected = [model(torch.tensor([ids])).last_hidden_state[0] for ids in tokens]
    packing.pack(model)
    together = dict(sentences.token_states(model, tokens))
    torch.testing.assert_close([together[at] for at in range(len(tokens))], expected, atol=1e-5, rtol=0)
    for at, ids in enumerate(tokens):
        assert torch.equal(dict(sentences.token_states(model, [ids]))[0], together[at])


@pytest.mark.parametrize("fault", [AttributeError, RuntimeError])
def test_a_torch_without_the_private_operators_takes_the_plain_product(monkeypatch, fault):
    def gone(weight):
        raise fault

    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(packing, "_reorder", gone)
    assert not packing.available.__wrapped__()
