"""What builds each kind of captioner from its settings."""

import pkgutil

from alcie.config.blip2 import Blip2Settings
from alcie.config.hf import HfSettings
from alcie.config.kernel import KernelSettings
from alcie.config.models import ModelSettings
from alcie.config.ofa import OfaSettings
from alcie.models.captioner import Captioner

# By name, since each takes seconds to import its part of transformers.
BUILDERS: dict[type[ModelSettings], str] = {
    Blip2Settings: "alcie.models.blip2.loading:build",
    HfSettings: "alcie.models.hf.loading:build",
    KernelSettings: "alcie.models.kernel.captioner:KernelCaptioner",
    OfaSettings: "alcie.models.ofa.captioner:build",
}


def build(settings: ModelSettings) -> Captioner:
    """The captioner, on the CPU. New weights draw on torch's global generator. A user's own kind builds itself."""
    if hasattr(settings, "build"):
        return settings.build()
    return pkgutil.resolve_name(BUILDERS[type(settings)])(settings)
