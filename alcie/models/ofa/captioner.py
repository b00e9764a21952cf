"""OFA behind the captioner interface, from a checkpoint or in its compact form."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from PIL.Image import Image, Resampling
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor
from torch.nn import functional

from alcie.base.errors import AlcieError
from alcie.config.models import Decoding
from alcie.config.ofa import OfaSettings
from alcie.models.captioner import Caption, Captioner, Prediction, pad_tokens
from alcie.models.hub import locate, revision
from alcie.models.ofa.checkpoint import (
    Normalisation,
    TrunkConfig,
    load_network,
    load_trunk,
    read_config,
    read_tokenizer,
)
from alcie.models.ofa.config import END, PAD, START, UNKNOWN, OfaConfig
from alcie.models.ofa.generation import search
from alcie.models.ofa.network import STRIDE, Context, Ofa

PROMPT = " what does the image describe?"
_COMPACT_POSITIONS = 256


class OfaCaptioner(Captioner):
    """Captions an image by answering `PROMPT`."""

    def __init__(
        self, settings: OfaSettings, network: Ofa, tokenizer: ByteLevelBPETokenizer, colours: Normalisation
    ) -> None:
        super().__init__()
        self.settings, self.network, self.tokenizer = settings, network, tokenizer
        self.positions = network.config.max_position_embeddings
        prompt = [START, *tokenizer.encode(PROMPT).ids, END]
        self.register_buffer("prompt", torch.tensor([prompt]), persistent=False)
        self.register_buffer("mean", torch.tensor(colours.mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(colours.std)[:, None, None], persistent=False)
        network.encoder.embed_images.requires_grad_(not settings.freeze_trunk)
        self.revisions = {name: revision(name, weights) for name, weights in settings.downloads()}
        source = self.revisions[settings.checkpoint or settings.trunk] if settings.freeze_trunk else "pixels"
        self.feature_key = f"ofa-{source}-{settings.image_size}"
        network.encoder.checkpointing = network.decoder.checkpointing = settings.gradient_checkpointing
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.settings.freeze_trunk:
            self.network.encoder.embed_images.eval()
        return self

    def preprocess(self, images: Sequence[Image]) -> Tensor:
        return _pixels(images, self.settings.image_size)

    def encode(self, pixels: Tensor) -> Tensor:
        return self._see(pixels) if self.settings.freeze_trunk else pixels

    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        return [[*self.tokenizer.encode(f" {caption}").ids, END] for caption in captions]

    def predict(self, features: Tensor, tokens: Sequence[Sequence[int]]) -> Prediction:
        targets, real, lengths = pad_tokens(tokens, PAD, features.device)
        inputs = functional.pad(targets[:, :-1], (1, 0), value=START)
        states, _ = self.network.decode(inputs, self._read(features))
        logits = self.network.logits(states.flatten(0, 1).index_select(0, real))
        return Prediction(logits, targets.flatten()[real], lengths)

    @torch.no_grad()
    def generate(self, features: Tensor, decoding: Decoding) -> list[Caption]:
        _check_length("decoding.max_new_tokens", decoding.max_new_tokens or 0, self.network.config)
        rows = search(self.network, self._read(features), decoding)
        return [Caption(text, END not in ids) for text, ids in zip(self.detokenize(rows), rows, strict=True)]

    def detokenize(self, tokens: Sequence[Sequence[int]]) -> list[str]:
        return [self.tokenizer.decode([token for token in ids if token > UNKNOWN]).strip() for ids in tokens]

    def _see(self, pixels: Tensor) -> Tensor:
        return self.network.see((pixels.float() / 255 - self.mean) / self.std)

    def _read(self, features: Tensor) -> Context:
        grid = features.float() if self.settings.freeze_trunk else self._see(features)
        return self.network.read(grid, self.prompt)


class TwoSizes(OfaCaptioner):
    """Trains at one image size and captions at another, so it takes the images themselves."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.feature_key = None

    def preprocess(self, images: Sequence[Image]) -> Any:
        return {"images": list(images)}

    def _features(self, inputs: Any, size: int | None) -> Tensor:
        return self.encode(_pixels(inputs["images"], size or self.settings.image_size).to(self.mean.device))

    def predict(self, features: Any, tokens: Sequence[Sequence[int]]) -> Prediction:
        return super().predict(self._features(features, None), tokens)

    def generate(self, features: Any, decoding: Decoding) -> list[Caption]:
        return super().generate(self._features(features, self.settings.caption_size), decoding)


def _pixels(images: Sequence[Image], side: int) -> Tensor:
    pixels = np.stack([np.asarray(image.resize((side, side), Resampling.BICUBIC)) for image in images])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()


def _check_length(setting: str, tokens: int, config: OfaConfig) -> None:
    if tokens > config.max_position_embeddings:
        raise AlcieError(
            f"{setting} is {tokens}, but this OFA has {config.max_position_embeddings} positions"
        )


def _pretrained(settings: OfaSettings, name: str) -> OfaCaptioner:
    config = read_config(name, OfaConfig)
    _check_length("max_tokens", settings.max_tokens, config)
    for key in ("image_size", "caption_size"):
        if (side := getattr(settings, key) or 0) > (largest := STRIDE * config.image_bucket_size):
            raise AlcieError(f"{key} is {side}, but '{name}' takes at most {largest}")
    tokenizer = read_tokenizer(locate(name))
    if (pieces := tokenizer.get_vocab_size()) > config.vocab_size:
        raise AlcieError(f"The tokenizer of '{name}' has {pieces} tokens, but its model {config.vocab_size}")
    return (TwoSizes if settings.caption_size else OfaCaptioner)(
        settings, load_network(name, config), tokenizer, Normalisation()
    )


def _compact(settings: OfaSettings) -> OfaCaptioner:
    trunk = read_config(settings.trunk, TrunkConfig)
    tokenizer = read_tokenizer(locate(settings.tokenizer, False), settings.merges)
    config = OfaConfig(
        d_model=settings.width,
        encoder_ffn_dim=2 * settings.width,
        decoder_ffn_dim=2 * settings.width,
        encoder_attention_heads=settings.heads,
        decoder_attention_heads=settings.heads,
        encoder_layers=settings.encoder_layers,
        decoder_layers=settings.decoder_layers,
        resnet_type=trunk.architecture,
        vocab_size=tokenizer.get_vocab_size(),
        max_position_embeddings=max(_COMPACT_POSITIONS, settings.max_tokens),
        image_bucket_size=max(settings.image_size, settings.caption_size or 0) // STRIDE,
        dropout=settings.dropout,
    )
    network = Ofa(config)
    load_trunk(settings.trunk, network.encoder.embed_images)
    return (TwoSizes if settings.caption_size else OfaCaptioner)(
        settings, network, tokenizer, trunk.pretrained_cfg
    )


def build(settings: OfaSettings) -> Captioner:
    """The captioner, on the CPU. New weights are drawn from torch's global generator."""
    return _pretrained(settings, settings.checkpoint) if settings.checkpoint else _compact(settings)
