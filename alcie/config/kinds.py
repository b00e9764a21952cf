"""The kinds of captioner, each with the class of its settings. `alcie/models/kinds.py` builds them."""

from typing import Any

from pydantic import ConfigDict

from alcie.base.errors import AlcieError
from alcie.base.plugins import import_own, is_import_path
from alcie.base.sources import send_by_value
from alcie.base.validation import validate
from alcie.config.blip2 import Blip2Settings
from alcie.config.hf import HfSettings
from alcie.config.kernel import KernelSettings
from alcie.config.models import ModelSettings
from alcie.config.ofa import OfaSettings

KINDS: dict[str, type[ModelSettings]] = {
    "blip2": Blip2Settings,
    "hf": HfSettings,
    "kernel": KernelSettings,
    "ofa": OfaSettings,
}


class OwnKind(ModelSettings):
    """The entry of a user's own kind, as it was written. Its keys are checked once its class is imported."""

    model_config = ConfigDict(extra="allow")


def model_settings(label: str, given: Any) -> ModelSettings:
    """The entry `models.<label>`, checked against its kind. No code of a user's is imported."""
    if not isinstance(given, dict | ModelSettings):
        raise AlcieError(f"models.{label} must hold `key: value` lines; {{}} takes the defaults")
    values = dict(given)
    kind = str(values.get("kind") or label)
    if is_import_path(kind):
        return given if isinstance(given, ModelSettings) else validate(OwnKind, values, f"models.{label}")
    if kind.lower() not in KINDS:
        raise AlcieError(
            f"Unknown kind of models.{label}, '{kind}'. Use {', '.join(KINDS)}, or your own as file.py:Name"
        )
    return validate(
        KINDS[kind.lower()], values | {"kind": None if kind == label else kind}, f"models.{label}"
    )


def import_kind(label: str, settings: ModelSettings) -> ModelSettings:
    """An entry of a user's own kind as an instance of their class, whose file this runs. Others stay as they are."""
    if not (settings.kind and is_import_path(settings.kind)):
        return settings
    found = import_own(settings.kind, f"kind of models.{label}")
    if not (isinstance(found, type) and issubclass(found, ModelSettings) and hasattr(found, "build")):
        raise AlcieError(
            f"models.{label}.kind: '{settings.kind}' must be a subclass of alcie.ModelSettings that defines build()"
        )
    send_by_value(found)
    written = {key: value for key, value in settings if key in settings.model_fields_set}
    return validate(found, written, f"models.{label}")
