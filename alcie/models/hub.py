"""Finding a pretrained part, in a folder or on the Hugging Face hub."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

from alcie.base.errors import AlcieError

_DESCRIPTIONS = ["*.json", "*.txt", "*.model"]
_TEMPLATE = "chat_template.jinja"
_WEIGHTS = ("*.safetensors", "*pytorch_model*.bin")


@cache
def locate(name: str, weights: bool = True) -> Path:
    """The folder that holds a model, downloaded if need be. Without `weights`, just its config and tokenizer.

    A model that is already on disk keeps its revision, so that an update on the hub cannot change a study half-way.
    The hub's client completes whatever is missing of it, and needs no network if nothing is.
    """
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    reason, known = "it holds no weights", None
    with suppress(Exception):  # The hub's client raises its own, httpx's and the system's errors.
        known = Path(snapshot_download(name, allow_patterns=[], local_files_only=True)).name
    for pattern in _WEIGHTS if weights else ("*.json",):
        wanted: dict[str, Any] = {
            "allow_patterns": [*_DESCRIPTIONS, _TEMPLATE, pattern],
            "ignore_patterns": ["*/*"],
        }
        try:
            with disable_progress_bars() if known else nullcontext():
                folder = Path(snapshot_download(name, revision=known, **wanted))
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            break
        if any(folder.glob(pattern)):
            return folder
    raise AlcieError(f"The model '{name}' is not a folder and could not be downloaded: {reason}")


@cache
def revision(name: str, weights: bool = True) -> str:
    """A hub model's commit, or a digest of a local model's files."""
    folder = locate(name, weights)
    if folder.parent.name == "snapshots":
        return folder.name
    digest = hashlib.sha256()
    prompted = [_TEMPLATE] if (folder / "processor_config.json").is_file() else []  # Others never read it.
    for pattern in [*_DESCRIPTIONS, *prompted, *(("*.safetensors", "*.bin", "*.pth") if weights else ())]:
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged or foreign model into one line."""
    try:
        yield
    except pickle.UnpicklingError as error:
        raise AlcieError(
            f"The model '{name}' is damaged, or holds code besides tensors, which is never run"
        ) from error
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise AlcieError(f"The model '{name}' cannot be loaded: {reason:.400}") from error


def refuse_mismatch(
    name: str, missing: Iterable[str] = (), unexpected: Iterable[str] = (), misshapen: Iterable[str] = ()
) -> None:
    """Stop if a checkpoint's keys are not the model's."""
    found = {"missing": sorted(missing), "unexpected": sorted(unexpected), "wrong shape": sorted(misshapen)}
    problems = [
        f"{kind}: {', '.join(keys[:5])}" + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")
        for kind, keys in found.items()
        if keys
    ]
    if problems:
        raise AlcieError(f"The checkpoint '{name}' does not fit the model ({'; '.join(problems)})")
