"""The peak device memory of the thesis's two models, from fake tensors: no GPU, no weights and no arithmetic.

python scripts/device_memory.py

It follows two optimiser steps at the profile's batch size, and counts the tensors that are alive at once. A real GPU
adds its context, workspaces and fragmentation, commonly 1 to 3 GB. Captioning is not covered.
"""

import weakref

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import Blip2Config, Blip2ForConditionalGeneration

import alcie
from alcie.config.runs import run_settings
from alcie.models.blip2.captioner import Blip2, Bridge
from alcie.models.hub import locate
from alcie.models.losses import token_entropies, token_losses
from alcie.models.ofa.captioner import OfaCaptioner
from alcie.models.ofa.checkpoint import Normalisation, read_tokenizer
from alcie.models.ofa.config import OfaConfig
from alcie.models.ofa.network import Ofa
from alcie.models.towers import Tower, load_tokenizer
from alcie.models.weights import halve_frozen

TOKENIZER = "FacebookAI/roberta-base"
"""Both models have its pieces."""


class Peak(TorchDispatchMode):
    """The most bytes that were alive at once."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        super().__init__()
        self.alive: dict[int, int] = {}
        self.total = self.most = 0
        self.count(tensors)

    def count(self, values: object) -> None:
        for storage in (own.untyped_storage() for own in tree_leaves(values) if torch.is_tensor(own)):
            if id(storage) not in self.alive:
                self.alive[id(storage)] = storage.nbytes()
                self.total += storage.nbytes()
                weakref.finalize(storage, self.free, id(storage))
        self.most = max(self.most, self.total)

    def free(self, key: int) -> None:
        self.total -= self.alive.pop(key)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count(result := operation(*arguments, **(options or {})))
        return result


def blip2(settings):
    opt = {"hidden_size": 2560, "ffn_dim": 10240, "num_hidden_layers": 32, "num_attention_heads": 32}
    config = Blip2Config(
        text_config={"model_type": "opt", "vocab_size": 50304, "word_embed_proj_dim": 2560, **opt}
    )
    model = Blip2ForConditionalGeneration(config)
    bridge = Bridge(model.query_tokens, model.qformer, model.language_projection)
    parts = Tower(model.vision_model, list, ""), bridge, model.language_model, load_tokenizer(TOKENIZER)
    return Blip2(*parts, settings, {}), (257, 1408)


def ofa(settings):
    sizes = {"ffn_dim": 4096, "attention_heads": 16, "layers": 12}
    halves = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
    network = Ofa(OfaConfig(d_model=1024, resnet_type="resnet152", **halves))
    own = settings.model_copy(update={"checkpoint": None})
    return OfaCaptioner(own, network, read_tokenizer(locate(TOKENIZER, False)), Normalisation()), (
        3,
        224,
        224,
    )


def peak(settings, length: int, saving: bool) -> float:
    """Gigabytes, with every caption of this many tokens."""
    model = settings.model.model_copy(update={} if saving else {"gradient_checkpointing": False})
    size = settings.training.batch_size
    with torch.device("meta"):
        captioner, shape = {"blip2": blip2, "ofa": ofa}[settings.model_name](model)
    with FakeTensorMode(allow_non_fake_inputs=True):
        captioner.to_empty(device="cpu").train()
        if saving:
            halve_frozen(captioner, torch.float16)
        trained = [weight for weight in captioner.parameters() if weight.requires_grad]
        moments = [torch.zeros_like(weight) for weight in trained * 2]
        images = torch.zeros(size, *shape)
    with Peak([*captioner.parameters(), *moments]) as counter:
        for _ in range(2):  # The second meets the first's gradients, as under accumulation or replay.
            with torch.autocast("cpu", torch.float16):
                prediction = captioner.predict(images, [[5] * length] * size)
            loss = token_losses(prediction).mean()
            token_entropies(prediction.logits)
            loss.backward()
            del prediction, loss
    return counter.most / 1e9


if __name__ == "__main__":
    for settings in run_settings(alcie.load_parameters("thesis"))[:2]:
        for length, saving in ((40, False), (40, True), (128, True)):
            how = "as configured" if saving else "float32 weights, no checkpointing"
            print(f"{settings.model_name}, {length} tokens, {how}: {peak(settings, length, saving):.1f} GB")
