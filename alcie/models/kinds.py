"""The kinds of captioner. Each is named by the class of its settings, which builds it."""

from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.plugins import find, send_by_value
from alcie.base.validation import validate
from alcie.config.models import ModelSettings

KINDS = {
    "blip2": "alcie.config.blip2:Blip2Settings",
    "hf": "alcie.config.hf:HfSettings",
    "ofa": "alcie.config.ofa:OfaSettings",
}


def model_settings(label: str, given: Any) -> ModelSettings:
    """The entry `models.<label>`, checked against its kind."""
    if not isinstance(given, dict | ModelSettings):
        raise AlcieError(f"models.{label} must hold `key: value` lines; {{}} takes the defaults")
    values = dict(given)
    kind = str(values.get("kind") or label)
    found = find(kind, KINDS, f"kind of models.{label}")
    if not (isinstance(found, type) and issubclass(found, ModelSettings)):
        raise AlcieError(f"models.{label}.kind: '{kind}' must be a subclass of alcie.ModelSettings")
    send_by_value(found)
    return validate(found, values | {"kind": None if kind == label else kind}, f"models.{label}")
