"""The one gate through which a stored run comes back to life. Its folder may be a stranger's.

Reading settings imports nothing, so whatever does not come through here runs no code that a folder names.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError, Damaged
from alcie.base.plugins import import_own, is_import_path
from alcie.base.sources import source_digest
from alcie.config.kinds import import_kind
from alcie.config.runs import RunSettings, stored_settings
from alcie.results.manifests import SCORING_KEYS
from alcie.results.revisions import pin_revisions


def _code_named(settings: RunSettings, manifest: dict[str, Any], also: Collection[str]) -> Iterator[str]:
    names: dict[str, list[Any]] = {"model kind": [settings.model.kind], "method": [settings.method]}
    if "selection" in also:
        names["selection"] = [settings.selection]
    if "metrics" in also:
        names["metric"] = manifest["scoring"]["metrics"]
    if "reader" in also:
        names["reader"] = [manifest["data"]["settings"].get("reader")]
    for what, listed in names.items():
        yield from (f"the {what} {name!r}" for name in listed if is_import_path(name))
    if getattr(settings.model, "trust_remote_code", False):
        yield f"the Python files of the checkpoint {dict(settings.model).get('checkpoint')!r}"


def _imported(name: str, what: str, digest: str | None) -> tuple[Any, str]:
    """A user's code with its digest, which must be `digest` if that is given."""
    found = import_own(name, what)
    if (now := source_digest(found)) != (digest or now):
        raise AlcieError(f"The source of the strategy '{name}' has changed since the run was made")
    return found, now


def trusted_settings(
    folder: Path, manifest: dict[str, Any], trust_code: bool, also: Collection[str] = ()
) -> RunSettings:
    """A stored run's settings, ready to build its model from the pretrained parts that it had.

    Its own kind, method and checkpoint's code need `trust_code`. `also` names what else the caller will run of its
    `selection`, `metrics` and `reader`. A run that is to select again must still have the code that it was made with.
    """
    settings = replace(
        stored_settings(manifest), labelling=None
    )  # Whatever it learns now comes with captions.
    if (
        other := manifest["scoring"].keys() - SCORING_KEYS
    ):  # Callers take these as parameters, which may name code.
        raise Damaged(folder / "manifest.json", f"Its scoring cannot hold '{min(other)}'. Copy it again")
    if not trust_code and (named := list(_code_named(settings, manifest, also))):
        raise AlcieError(
            f"{folder / 'manifest.json'} names code to run: {', '.join(named)}. If you wrote that code or trust "
            "its author, add --trust-code (in Python, trust_code=True)"
        )
    pin_revisions([folder])
    trains = "selection" in also
    settings = replace(settings, model=import_kind(settings.model_name, settings.model))
    if is_import_path(settings.method):
        method, digest = _imported(settings.method, "method", settings.method_source if trains else None)
        settings = replace(settings, method_class=method, method_source=digest)
    if trains and is_import_path(settings.selection):
        function, digest = _imported(settings.selection, "selection", settings.source)
        settings = replace(settings, function=function, source=digest)
    return settings
