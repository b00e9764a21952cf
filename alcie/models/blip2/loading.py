"""Assembling BLIP-2 from a real checkpoint, or from small pretrained parts."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    Blip2ForConditionalGeneration,
    Blip2Processor,
    Blip2QFormerConfig,
    Blip2QFormerModel,
)

from alcie.base.errors import AlcieError
from alcie.config.blip2 import Blip2Settings
from alcie.models.blip2.captioner import Blip2, Bridge
from alcie.models.hub import revision
from alcie.models.packing import pack
from alcie.models.towers import Tower, load_part, load_strictly, load_tokenizer, small_tower


def build(settings: Blip2Settings) -> Blip2:
    """The captioner that the settings name. New weights draw on torch's global generator."""
    parts = _real(settings.checkpoint) if settings.checkpoint else _compact(settings)
    model = Blip2(*parts, settings, {name: revision(name) for name, _ in settings.downloads()})
    if not settings.checkpoint:  # Two more copies of a full-size language model would not fit in memory.
        pack(model.language)
    return model


def _real(name: str) -> tuple[Tower, Bridge, Any, Any]:
    # transformers would fill another model's config with BLIP-2's defaults, and build all of that first.
    if (kind := load_part(AutoConfig, name).model_type) != "blip-2":
        raise AlcieError(f"The checkpoint '{name}' is of the kind '{kind}', not BLIP-2")
    tokenizer, processor = load_tokenizer(name), load_part(Blip2Processor, name)
    model = load_strictly(Blip2ForConditionalGeneration, name)

    def preprocess(images: Sequence[Image]) -> Tensor:
        return processor.image_processor(list(images), return_tensors="pt").pixel_values

    tower = Tower(model.vision_model, preprocess, f"blip2 {revision(name)}")
    bridge = Bridge(model.query_tokens, model.qformer, model.language_projection)
    return tower, bridge, model.language_model, tokenizer


def _compact(settings: Blip2Settings) -> tuple[Tower, Bridge, Any, Any]:
    tower = small_tower(settings.vision, settings.image_size)
    language = _language(settings)
    qformer = Blip2QFormerModel(
        Blip2QFormerConfig(
            hidden_size=settings.width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.width // 32,
            intermediate_size=2 * settings.width,
            cross_attention_frequency=1,
            encoder_hidden_size=tower.model.config.hidden_size,
            hidden_dropout_prob=settings.dropout,
            attention_probs_dropout_prob=settings.dropout,
        )
    )
    queries = nn.Parameter(torch.randn(1, settings.queries, settings.width) * 0.02)
    embeddings = language.get_input_embeddings().weight
    # The language model expects vectors as large as its own embeddings, which in T5 are far from unit size.
    scale = embeddings[:4096].std().item()
    bridge = Bridge(queries, qformer, nn.Linear(settings.width, embeddings.shape[1]), scale)
    return tower, bridge, language, load_tokenizer(settings.language)


def _language(settings: Blip2Settings) -> Any:
    if not load_part(AutoConfig, settings.language).is_encoder_decoder:
        if settings.encoder_layers is not None or settings.decoder_layers is not None:
            raise AlcieError(f"encoder_layers and decoder_layers must be null for '{settings.language}'")
        return load_strictly(AutoModelForCausalLM, settings.language)
    language = load_strictly(AutoModelForSeq2SeqLM, settings.language)
    language.encoder.block = language.encoder.block[: settings.encoder_layers]
    language.decoder.block = language.decoder.block[: settings.decoder_layers]
    return language
