"""What makes a run the run that it is, and the refusal to mix runs that differ."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.plugins import DIGEST, source_digest
from alcie.config.runs import MODEL_KEYS, RunSettings, stored_settings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.models.hub import revision
from alcie.results.folders import CHECKPOINT, FORMAT, is_running, read_manifest

Manifest = dict[str, Any]
AS_TRAINED = "as_trained"
"""In a run that was captioned anew, the folder that has the captions made in training."""
_LIBRARIES = ("alcie", "torch", "torchvision", "transformers", "open_clip_torch", "numpy", "scipy", "pillow")


def new_manifest(settings: RunSettings, dataset: Dataset, parameters: Parameters) -> Manifest:
    """The manifest of a run yet to start. Downloads its pretrained parts, since it names their revisions."""
    parts = [*settings.model.downloads(), *settings.embedder.downloads()]
    manifest: Manifest = {
        "format": FORMAT,
        "model": settings.model_name,
        "strategy": settings.strategy,
        "seed": settings.seed,
        "parameters": settings.parameters(),
        "data": {
            "name": dataset.name,
            "synthetic": dataset.synthetic,
            "fingerprint": dataset.fingerprint,
            "split_by": dataset.split_by,
            "domains": dataset.domains,
            "settings": parameters.data.model_dump(mode="json", exclude={"path", "image_root"}),
        },
        "scoring": parameters.model_dump(mode="json", include={"metrics", "bertscore", "clipscore"}),
        "capacity": settings.capacity(dataset) if settings.has_memory else None,
        "description": settings.model.describe(),
        "revisions": {name: revision(name, weights) for name, weights in parts},
        "versions": {name: metadata.version(name) for name in _LIBRARIES},
        "finished": False,
    }
    if not type(settings.model).__module__.startswith("alcie."):  # A user's own kind of captioner.
        manifest["kind_source"] = source_digest(type(settings.model))
    try:
        return dict(json.loads(json.dumps(manifest, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise AlcieError(f"strategies.{settings.strategy}.arguments must be plain values: {error}") from None


def _flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}")
    else:
        yield key, value


def _identity(manifest: Manifest, same_model: bool, same_strategy: bool) -> dict[str, Any]:
    """The dotted keys that two runs must agree on. A pretrained part stands for its content, not its path."""
    parameters = stored_settings(manifest).parameters()
    groups = {"embedder": parameters["embedder"]}
    if same_model:
        groups[f"models.{manifest['model']}"] = parameters["model"]
        groups |= {key: parameters[key] for key in MODEL_KEYS[1:]}
        if "kind_source" in manifest:
            groups[f"models.{manifest['model']}"] |= {"kind": manifest["kind_source"]}
    revisions = manifest["revisions"]
    keys = {
        key: f"revision {revisions[value]}" if isinstance(value, str) and value in revisions else value
        for name, group in groups.items()
        for key, value in _flat(group, name)
    }
    for key in ("decoding.batch_size", f"models.{manifest['model']}.gradient_checkpointing"):
        keys.pop(key, None)  # They trade memory for time, and change no result.
    if same_strategy:
        own = f"strategies.{manifest['strategy']}"
        # A user's selection is its source, wherever that is kept.
        keys |= {f"{own}.source": parameters["source"], f"{own}.arguments": parameters["arguments"]}
        keys[f"{own}.selection"] = None if parameters["source"] else parameters["selection"]
        keys[f"{own}.method"] = parameters.get("method_source") or parameters.get("method", "replay")
        keys |= dict([*_flat(parameters["memory"], "memory"), *_flat(parameters["replay"], "replay")])
    return keys


def _changed(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    for key in old | new:
        if old.get(key) != new.get(key):
            return f"{key} = {json.dumps(old.get(key))}, not {json.dumps(new.get(key))}"
    return None


def difference(stored: Manifest, wanted: Manifest) -> str | None:
    """The first key on which two runs cannot stand in one study, with both values."""
    if (old := stored["data"])["fingerprint"] != (new := wanted["data"])["fingerprint"]:
        setting = _changed(*(dict(_flat(data["settings"], "data")) for data in (old, new)))
        return setting or f"other data: the fingerprint {old['fingerprint']}, not {new['fingerprint']}"
    shared = stored["model"] == wanted["model"], stored["strategy"] == wanted["strategy"]
    before, after = stored["parameters"], wanted["parameters"]
    if shared[1] and before["source"] and after["source"] and not before["source"].startswith(DIGEST):
        # Format 1 digested a selection in a way that is gone, so only its name can be compared.
        names = {re.split("[.:]", one["selection"])[-1] for one in (before, after)}
        wanted = wanted | {"parameters": after | {"source": before["source"]}} if len(names) == 1 else wanted
    return _changed(_identity(stored, *shared), _identity(wanted, *shared))


def decoding_of(manifest: Manifest) -> dict[str, Any]:
    """The part of `decoding` that decides captions."""
    return stored_settings(manifest).decoding.model_dump(exclude={"batch_size"})


def decodes_anew(folder: Path, wanted: Manifest) -> bool:
    """Whether a finished run of the wanted model has another decoding, and the weights to caption anew."""
    stored = read_manifest(folder / "manifest.json")
    if not (
        stored.get("finished")
        and stored["model"] == wanted["model"]
        and (folder / "model.safetensors").is_file()
    ):
        return False
    return stored.get("captioned_anew") == "begun" or decoding_of(stored) != decoding_of(wanted)


def first_phase_name(manifest: Manifest) -> str:
    """Equal for all runs whose first phase is the same."""
    keys = [_identity(manifest, same_model=True, same_strategy=False), manifest["data"]["fingerprint"]]
    digest = hashlib.sha256(json.dumps([*keys, manifest["device"], manifest["threads"]]).encode())
    return f"{manifest['model']}-{manifest['seed']}-{digest.hexdigest()[:12]}"


def refuse(folder: Path, change: str) -> AlcieError:
    """The error for a change that would mix results."""
    return AlcieError(f"{folder} was made with {change}. Use another --out, or delete the runs that differ")


def refuse_mixing(out: Path, wanted: list[Manifest], redone: Collection[str] = ()) -> None:
    """Stop if a run in `out` differs from a wanted one. An unfinished run that is `redone` has nothing to keep.

    A finished run may differ in decoding, since it can be captioned anew.
    """
    distinct = {(manifest["model"], manifest["strategy"]): manifest for manifest in wanted}.values()
    for path in sorted(out.glob("runs/*/manifest.json")):
        stored, folder = read_manifest(path), path.parent
        started = (folder / CHECKPOINT).is_file() and folder.name not in redone
        if stored and (stored["finished"] or started or is_running(folder)):
            for manifest in distinct:
                anew = (
                    {"decoding": stored["parameters"]["decoding"]} if decodes_anew(folder, manifest) else {}
                )
                if change := difference(stored, manifest | {"parameters": manifest["parameters"] | anew}):
                    raise refuse(folder, change)


def refuse_other_memory(out: Path, parameters: dict[str, Any]) -> None:
    """Stop if `memory` or `replay` has changed since a finished run used it, even one that is not asked for now."""
    stored = read_manifest(out / "study.json").get("parameters", {})
    for path in sorted(out.glob("runs/*/manifest.json")):
        manifest = read_manifest(path)
        for group in ("memory", "replay") if manifest.get("finished") else ():
            used, old = manifest["parameters"][group] or {}, stored.get(group, {})
            inherited = {key: value for key, value in used.items() if key in old and old[key] == value}
            if change := _changed(inherited, {key: parameters[group][key] for key in inherited}):
                raise refuse(path.parent, f"{group}.{change}")
