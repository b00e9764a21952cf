"""The architectures whose frozen tower gives every image features of one shape, which can be cached."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from PIL import Image
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from alcie.models.hf.captioner import Hf, tower_of

TILED = ("idefics3", "smolvlm")
_CACHED = (*TILED, "llava", "paligemma", "blip", "blip-2", "git")
_PROBES = ((48, 48), (30, 90), (700, 400))


def can_cache(plain: Hf) -> bool:
    """Whether the tower is frozen, and images of any size and shape give it, and the prompt, one shape."""
    model, images = plain.model, plain.processor.image_processor
    if model.config.model_type not in _CACHED or getattr(images, "do_image_splitting", False):
        return False
    if any(weight.requires_grad for weight in tower_of(model).parameters()):
        return False
    probes = [plain.process([Image.new("RGB", size)]) for size in _PROBES]
    shapes = {(probe["pixel_values"].shape, probe["input_ids"].shape) for probe in probes}
    return len(shapes) == 1 and isinstance(getattr(model.config, "vision_feature_layer", -1), int)


class CachedHf(Hf):
    """The model's own passes, with stored features in its tower's place."""

    def preprocess(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = self.process(images)["pixel_values"]
        return pixels.flatten(0, -4)  # SmolVLM's come as one tile an image.

    def encode(self, pixels: Tensor) -> Tensor:
        tower: Any = tower_of(self.model)
        pixels = pixels.to(next(tower.parameters()).dtype)
        if (layer := getattr(self.model.config, "vision_feature_layer", None)) is not None:
            return tower(pixels, output_hidden_states=True).hidden_states[layer]
        return tower(pixels).last_hidden_state

    @contextmanager
    def _seeing(self, features: Tensor) -> Iterator[dict[str, Any]]:
        """Inputs for as many blank images, while the tower answers with `features`."""
        tower: Any = tower_of(self.model)
        features = features.to(next(tower.parameters()).dtype)

        def stored(pixel_values: Tensor, *_: Any, **__: Any) -> BaseModelOutputWithPooling:
            states = features.repeat_interleave(len(pixel_values) // len(features), 0)  # One for each beam.
            layers = (states,) * (1 + tower.config.num_hidden_layers)
            return BaseModelOutputWithPooling(last_hidden_state=states, hidden_states=layers)

        blank = self._placed(self.process([Image.new("RGB", _PROBES[0])]))
        tower.forward = stored
        try:
            yield {key: part.expand(len(features), *part.shape[1:]) for key, part in blank.items()}
        finally:
            del tower.forward
