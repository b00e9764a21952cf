"""The parameters of the kind `kernel`."""

from typing import ClassVar

from alcie.config.models import ModelSettings, TowerPrecision


class KernelSettings(ModelSettings):
    """The closed-form captioner. It chooses all else by itself, on training images that it holds out."""

    fitted: ClassVar[bool] = True

    tower: str = "google/siglip-base-patch16-224"
    """The frozen model that embeds images, such as SigLIP or CLIP: a hub name or folder."""
    precision: TowerPrecision = "fp32"
    """As `embedder.precision`. Give both the same, so that each image is embedded once."""

    def describe(self) -> str:
        return f"kernel ridge regression on {self.tower}" + (" in int8" if self.precision == "int8" else "")

    def downloads(self) -> list[tuple[str, bool]]:
        return [(self.tower, True)]
