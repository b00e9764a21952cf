"""A run's manifest, and the refusal to mix runs that differ."""

import json
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.layout import CHECKPOINT, FORMAT
from alcie.base.plugins import is_import_path
from alcie.base.sources import source_digest
from alcie.config.runs import RunSettings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.models.hub import revision
from alcie.results.folders import is_running, read_manifest
from alcie.results.identity import Manifest, decoding_of, difference, first_change

AS_TRAINED = "as_trained"
"""In a run that was captioned anew, the folder that has the captions made in training."""
SCORING_KEYS = {"metrics", "bertscore", "clipscore"}
_JUDGED = ("model", "strategy", "parameters", "revisions", "kind_source", "finished", "captioned_anew")
_LIBRARIES = ("alcie", "torch", "torchvision", "transformers", "open_clip_torch", "numpy", "scipy", "pillow")


def new_manifest(settings: RunSettings, dataset: Dataset, parameters: Parameters) -> Manifest:
    """The manifest of a run yet to start. Downloads its pretrained parts, since it names their revisions."""
    parts = [*settings.model.downloads(), *settings.embedder.downloads()]
    manifest: Manifest = {
        "format": FORMAT,
        "model": settings.model_name,
        "strategy": settings.strategy,
        "seed": settings.seed,
        "order": settings.order,
        "parameters": settings.parameters(),
        "data": {
            "name": dataset.name,
            "synthetic": dataset.synthetic,
            "fingerprint": dataset.fingerprint,
            "split_by": dataset.split_by,
            "domains": dataset.domains,
            "settings": parameters.data.model_dump(mode="json", exclude={"path", "image_root"}),
        },
        "scoring": parameters.model_dump(mode="json", include=SCORING_KEYS),
        "capacity": settings.capacity(dataset.table) if settings.has_memory else None,
        "description": settings.model.describe(),
        "revisions": {name: revision(name, weights) for name, weights in parts},
        "versions": {name: metadata.version(name) for name in _LIBRARIES},
        "finished": False,
    }
    if is_import_path(settings.model.kind):
        manifest["kind_source"] = source_digest(type(settings.model))
    try:
        return dict(json.loads(json.dumps(manifest, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise AlcieError(f"strategies.{settings.strategy}.arguments must be plain values: {error}") from None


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


def refuse(folder: Path, change: str) -> AlcieError:
    """The error for a change that would mix results."""
    return AlcieError(f"{folder} was made with {change}. Use another --out, or delete the runs that differ")


def refuse_mixing(out: Path, wanted: list[Manifest], redone: Collection[str] = ()) -> None:
    """Stop if a run in `out` differs from a wanted one. An unfinished run that is `redone` has nothing to keep.

    A finished run may differ in decoding, since it can be captioned anew.
    """
    distinct = {(manifest["model"], manifest["strategy"]): manifest for manifest in wanted}.values()
    judged: list[Any] = []
    for path in sorted(out.glob("runs/*/manifest.json")):
        stored, folder = read_manifest(path), path.parent
        started = (folder / CHECKPOINT).is_file() and folder.name not in redone
        if stored and (stored["finished"] or started or is_running(folder)):
            # Hundreds of runs may differ in their seed and order alone.
            kind = [stored.get(key) for key in _JUDGED], stored["data"] | {"domains": None}
            if (own := (kind, (folder / "model.safetensors").is_file())) in judged:
                continue
            judged.append(own)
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
            if change := first_change(inherited, {key: parameters[group][key] for key in inherited}):
                raise refuse(path.parent, f"{group}.{change}")
