"""The parameters of the kind `kernel`."""

from typing import ClassVar

from alcie.config.models import ModelSettings


class KernelSettings(ModelSettings):
    """The closed-form captioner. It chooses all else by itself, on training images that it holds out."""

    fitted: ClassVar[bool] = True

    tower: str = "google/siglip-base-patch16-224"
    """The frozen model that embeds images, such as SigLIP or CLIP: a hub name or folder."""

    def describe(self) -> str:
        return f"kernel ridge regression on {self.tower}"

    def downloads(self) -> list[tuple[str, bool]]:
        return [(self.tower, True)]
