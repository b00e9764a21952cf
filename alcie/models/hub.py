"""Finding a pretrained part, in a folder or on the Hugging Face hub."""

import hashlib
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, list_repo_commits, snapshot_download
from huggingface_hub.utils import disable_progress_bars

from alcie.base.errors import AlcieError

_DESCRIPTIONS = ["*.json", "*.txt", "*.model"]
_TEMPLATE = "chat_template.jinja"
_WEIGHTS = ("*.safetensors", "*pytorch_model*.bin")
_pinned: dict[str, str] = {}


def pin(revisions: Mapping[str, str]) -> None:
    """From now on, in this process, these hub models are those of these commits, each given whole or by its start."""
    for name, commit in revisions.items():
        if re.fullmatch("[0-9a-f]{12,40}", commit) and not _pinned.get(name, "").startswith(commit):
            _pinned[name] = commit
            locate.cache_clear()
            revision.cache_clear()


def _commit(name: str) -> str | None:
    """The commit to take: the pinned one, or else the one on disk. None is the hub's newest."""
    start = _pinned.get(name, "")
    if len(start) == 40:
        return start
    with suppress(Exception):  # The hub's client raises its own, httpx's and the system's errors.
        if start:
            snapshots = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
            commits = [path.name for path in snapshots.glob(f"{start}*")]
            commits = commits or [commit.commit_id for commit in list_repo_commits(name)]
            return next(commit for commit in commits if commit.startswith(start))
    with suppress(Exception):
        return Path(snapshot_download(name, allow_patterns=[], local_files_only=True)).name
    return None


@cache
def locate(name: str, weights: bool = True) -> Path:
    """The folder that holds a model, downloaded if need be. Without `weights`, just its config and tokenizer.

    A model that is pinned or already on disk keeps its revision,
    so that an update on the hub cannot change a study half-way.
    The hub's client completes whatever is missing of it, and needs no network if nothing is.
    """
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    reason, known = "it holds no weights", _commit(name)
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
    at = f" at the run's revision {known}" if known and name in _pinned else ""
    raise AlcieError(f"The model '{name}' is not a folder and could not be downloaded{at}: {reason}")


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
