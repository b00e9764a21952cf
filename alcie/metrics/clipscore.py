"""CLIPScore (Hessel et al., 2021): how well a caption fits its image, by a model that embeds both."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.metrics.captions import Metric, model_identity
from alcie.metrics.seam import Images, References
from alcie.models.hub import loading, locate

if TYPE_CHECKING:
    from alcie.metrics.joint import JointEncoder

WEIGHT = 2.5


class ClipScoreMetric(Metric):
    """2.5 times the cosine, or 0 if that is negative. It reads no reference. Making one loads no torch."""

    costly = True

    @property
    def identity(self) -> str:
        """The model and its revision; and for SigLIP 2, whose tokenizer leaves it to us, that texts are lower-cased."""
        name = self.scorer.clipscore.model
        file = locate(name, weights=False) / "tokenizer_config.json"
        tokenizer = read_json(file) if file.is_file() else {}
        lowered = tokenizer.get("do_lower_case") and "Gemma" in tokenizer.get("tokenizer_class", "")
        return model_identity(name) + (", in lower case" if lowered else "")

    @cached_property
    def _encoder(self) -> "JointEncoder":
        from alcie.metrics.joint import JointEncoder

        return JointEncoder(self.scorer.clipscore.model, self.scorer.cache, self.scorer.device)

    def fetch(self) -> list[str]:
        """Find or download the model."""
        name = self.scorer.clipscore.model
        if not (locate(name) / "open_clip_config.json").is_file():
            with loading(name):
                config = read_json(locate(name) / "config.json")
            if not {"text_config", "vision_config"} <= config.keys():
                raise AlcieError(f"clipscore.model must embed both images and texts, and '{name}' does not")
        return [name]

    def prepare(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Embed the candidates now."""
        self._encoder.texts([candidate for candidate, _ in pairs])

    def __call__(self, candidates: Sequence[str], _: References, images: Images) -> list[float]:
        cosines = map(np.dot, self._encoder.texts(candidates), self._encoder.images(images))
        return [
            WEIGHT * max(cosine, 0) if text.strip() else 0
            for text, cosine in zip(candidates, cosines, strict=True)
        ]
