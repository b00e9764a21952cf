"""From settings to a captioner: the checkpoint, its adapters, and cached features where its architecture allows."""

import hashlib
import json
from typing import Any

import torch
from huggingface_hub import snapshot_download
from PIL import Image
from torch import nn
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, GenerationConfig

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.config.hf import HfSettings, Lora
from alcie.models.hf.cached import TILED, CachedHf, can_cache
from alcie.models.hf.captioner import Hf, head_of, tower_of
from alcie.models.hub import loading, locate, revision
from alcie.models.packing import keyed, pack
from alcie.models.towers import check_tokenizer, load_part, load_strictly


def build(settings: HfSettings) -> Hf:
    """The captioner, on the CPU. New adapters draw on torch's global generator."""
    model, processor = load(settings)
    tower_of(model).requires_grad_(not settings.freeze_tower)
    network = _adapt(model, settings.lora) if settings.lora else model
    pack(network, copy=False)
    captioner = Hf(settings, network, processor)
    with loading(settings.checkpoint):
        captioner.process(
            [Image.new("RGB", (48, 48))]
        )  # A processor that takes no such prompt fails here, by name.
        cached = can_cache(captioner)
    if cached:
        captioner = CachedHf(settings, network, processor)
        pixels = hashlib.sha256(processor.image_processor.to_json_string().encode()).hexdigest()
        captioner.feature_key = keyed(
            f"hf {revision(settings.checkpoint)} {pixels} {settings.frozen_precision}"
        )
    return captioner.train()


def load(settings: HfSettings) -> tuple[Any, Any]:
    """The checkpoint's model and processor, as they were published but for the settings."""
    name, trust = settings.checkpoint, {"trust_remote_code": settings.trust_remote_code}
    _refuse_foreign(name)
    if settings.trust_remote_code and locate(name).parent.name == "snapshots":
        with loading(name):
            snapshot_download(name, revision=revision(name), allow_patterns=["*.py"])
    dtype = torch.bfloat16 if settings.frozen_precision == "bf16" else torch.float32
    try:
        config = load_part(AutoConfig, name, **trust)
        processor = load_part(AutoProcessor, name, **trust)
        if not (hasattr(processor, "image_processor") and hasattr(processor, "tokenizer")):
            raise AlcieError(
                f"The checkpoint '{name}' has no processor for images and text, so it cannot caption"
            )
        check_tokenizer(processor.tokenizer, name)
        _set_images(processor, config, settings)
        model = load_strictly(AutoModelForImageTextToText, name, dtype=dtype, **trust)
    except AlcieError as error:
        if settings.trust_remote_code or "trust_remote_code" not in str(error.__cause__):
            raise
        raise AlcieError(
            f"The checkpoint '{name}' needs its own Python code, which is not run unless you ask. "
            "If you trust its authors, give the model `trust_remote_code: true`"
        ) from error
    if config.model_type == "blip-2":  # Older files lack these, and the image would be ignored in silence.
        processor.num_query_tokens = config.num_query_tokens
        if model.config.image_token_index is None:
            raise AlcieError(
                f"The checkpoint '{name}' has no image token. Use the kind blip2, which needs none"
            )
    processor.tokenizer.padding_side = "left"
    for module in model.modules():  # Their own settings would otherwise fill in whatever ours leave unset.
        if getattr(module, "generation_config", None):
            module.generation_config = GenerationConfig()
    return model, processor


def _refuse_foreign(name: str) -> None:
    """What transformers would load, or fail on with a message that points elsewhere."""
    folder = locate(name, weights=False)
    if not (folder / "config.json").is_file():
        if any(next(folder.glob(f"{place}adapter_config.json"), None) for place in ("", "experts/0/")):
            raise AlcieError(
                f"The checkpoint '{name}' is a LoRA adapter, not a whole model. To teach its run more, use "
                "`alcie learn RUN`. Or merge it into its base model with peft's merge_and_unload, and name that folder"
            )
        return
    with loading(name):
        kind = read_json(folder / "config.json").get("model_type")
    if kind == "florence2":
        raise AlcieError(
            f"The checkpoint '{name}' is a Florence-2, which ALCIE does not support. The kind `hf` takes SmolVLM, "
            "LLaVA, PaliGemma, Qwen2.5-VL, BLIP, BLIP-2, GIT and their like"
        )


def _set_images(processor: Any, config: Any, settings: HfSettings) -> None:
    """Change the processor itself, so that an export of it needs no options."""
    images, options, name = processor.image_processor, dict(settings.processor), settings.checkpoint
    if size := settings.image_size:
        if config.model_type not in TILED:
            raise AlcieError(
                f"image_size is for SmolVLM and Idefics3, and '{name}' is a {config.model_type}. "
                "Make it null, and put the image processor's own settings under `processor`"
            )
        token = config.vision_config.patch_size * config.scale_factor
        if size % token or size > config.vision_config.image_size:
            raise AlcieError(
                f"image_size must be a multiple of {token}, up to {config.vision_config.image_size}, for '{name}'"
            )
        edge = {"longest_edge": size}
        options = {"do_image_splitting": False, "size": edge, "max_image_size": edge} | options
        processor.image_seq_len = (size // token) ** 2
    own = json.loads(images.to_json_string())
    if unknown := sorted(options.keys() - own.keys()):
        raise AlcieError(f"The image processor of '{name}' has no '{unknown[0]}'. It has {', '.join(own)}")
    if options:
        with loading(name):
            processor.image_processor = type(images).from_dict(own | options)


def _adapt(model: Any, lora: Lora) -> Any:
    import peft

    fixed = {*tower_of(model).modules(), head_of(model)}
    names = [
        name for name, part in model.named_modules() if isinstance(part, nn.Linear) and part not in fixed
    ]
    for target in lora.targets or ():
        if not any(f".{name}".endswith(f".{target}") for name in names):
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
            raise AlcieError(
                f"lora.targets: no linear layer outside the tower is '{target}'. There are {known}"
            )
    ends = tuple(f".{target}" for target in lora.targets or names)
    chosen = [name for name in names if f".{name}".endswith(ends)]
    config = peft.LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=chosen)  # type: ignore[arg-type]
    return peft.get_peft_model(model, config)
