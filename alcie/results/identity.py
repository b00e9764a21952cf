"""What makes a run the run that it is."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from alcie.base.plugins import is_import_path, last_name
from alcie.base.validation import validate
from alcie.config.data import Data
from alcie.config.orders import replicate_name
from alcie.config.runs import MODEL_KEYS, stored_settings

Manifest = dict[str, Any]


def _flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}")
    else:
        yield key, value


def completed(manifest: Manifest) -> Manifest:
    """A manifest with every parameter that exists today. One that it lacks takes its default."""
    return manifest | {"parameters": stored_settings(manifest).parameters()}


def _shared_keys(manifest: Manifest, same_model: bool) -> dict[str, Any]:
    """The dotted keys that the strategies share. A pretrained part stands for its content, not its path."""
    parameters, revisions, model = (
        manifest["parameters"],
        manifest["revisions"],
        f"models.{manifest['model']}",
    )
    groups = {"embedder": parameters["embedder"]}
    if same_model:
        own_kind = {"kind": manifest["kind_source"]} if "kind_source" in manifest else {}
        groups[model] = parameters["model"] | own_kind
        groups |= {key: parameters[key] for key in MODEL_KEYS[1:]}
    keys = {
        key: f"revision {revisions[value]}" if isinstance(value, str) and value in revisions else value
        for name, group in groups.items()
        for key, value in _flat(group, name)
    }
    for key in ("decoding.batch_size", f"{model}.gradient_checkpointing"):
        keys.pop(key, None)  # They trade memory for time, and change no result.
    return keys


def _strategy_keys(manifest: Manifest, by_source: bool) -> dict[str, Any]:
    """The dotted keys of a strategy. A user's own code counts by its source or else its name, wherever it is kept."""
    parameters, own = manifest["parameters"], f"strategies.{manifest['strategy']}"
    selection = parameters["selection"]
    if by_source:
        keys = {f"{own}.source": parameters["source"]}
    else:
        keys = {
            f"{own}.selection": f"your {last_name(selection)}" if is_import_path(selection) else selection
        }
    keys[f"{own}.arguments"] = parameters["arguments"]
    keys[f"{own}.method"] = parameters.get("method_source") or parameters.get("method", "replay")
    if labelling := dict(parameters.get("labelling", {})):
        labelling["acquisition"] = labelling.pop("source") or labelling["acquisition"]
        keys |= _flat(labelling, "labelling")
    return keys | dict([*_flat(parameters["memory"], "memory"), *_flat(parameters["replay"], "replay")])


def _data_keys(manifest: Manifest) -> dict[str, Any]:
    settings = validate(Data, manifest["data"]["settings"], "data")
    return dict(_flat(settings.model_dump(mode="json", exclude={"path", "image_root", "keep_split"}), "data"))


def first_change(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """The first key whose values differ, with both."""
    for key in old | new:
        if old.get(key) != new.get(key):
            return f"{key} = {json.dumps(old.get(key))}, not {json.dumps(new.get(key))}"
    return None


def difference(stored: Manifest, wanted: Manifest) -> str | None:
    """The first key on which two runs cannot stand in one study, with both values."""
    both = completed(stored), completed(wanted)
    if (old := stored["data"]["fingerprint"]) != (new := wanted["data"]["fingerprint"]):
        return first_change(*map(_data_keys, both)) or f"other data: the fingerprint {old}, not {new}"
    change = first_change(*(_shared_keys(one, stored["model"] == wanted["model"]) for one in both))
    if change or stored["strategy"] != wanted["strategy"]:
        return change
    by_source = all(one["parameters"]["source"] for one in both)
    return first_change(*(_strategy_keys(one, by_source) for one in both))


def decoding_of(manifest: Manifest) -> dict[str, Any]:
    """The part of `decoding` that decides captions."""
    return stored_settings(manifest).decoding.model_dump(exclude={"batch_size"})


def first_phase_name(manifest: Manifest) -> str:
    """Equal for all runs whose first phase is the same."""
    keys = [_shared_keys(manifest, same_model=True), manifest["data"]["fingerprint"]]
    if "order" in manifest:  # Earlier releases had one order, which the fingerprint gives.
        keys.append(manifest["data"]["domains"])
    digest = hashlib.sha256(json.dumps([*keys, manifest["device"], manifest["threads"]]).encode())
    return f"{manifest['model']}-{replicate_name(manifest['seed'], manifest.get('order', 1))}-{digest.hexdigest()[:12]}"
