"""Finding a pretrained part, in a folder or on the Hugging Face hub."""

import hashlib
import logging
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, list_repo_commits, list_repo_tree, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.utils import disable_progress_bars
from tqdm import tqdm

from alcie.base.errors import AlcieError

log = logging.getLogger(__name__)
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


def _wanted(pattern: str) -> dict[str, Any]:
    return {"allow_patterns": [*_DESCRIPTIONS, _TEMPLATE, pattern], "ignore_patterns": ["*/*"]}


def _is_here(name: str, weights: bool) -> bool:
    for pattern in _WEIGHTS if weights else ("*.json",):
        with suppress(Exception):
            folder = snapshot_download(
                name, revision=_commit(name), local_files_only=True, **_wanted(pattern)
            )
            if any(Path(folder).glob(pattern)):
                return True
    return False


def bytes_to_download(name: str, weights: bool = True) -> int:
    """The size of the files that `locate` needs, or 0 if it has them all. Only in the first case is the hub asked."""
    if Path(name).expanduser().is_dir() or _is_here(name, weights):
        return 0
    sizes = {file.path: getattr(file, "size", 0) for file in list_repo_tree(name, revision=_commit(name))}
    held = [pattern for pattern in _WEIGHTS if weights and any(fnmatch(path, pattern) for path in sizes)]
    patterns = [*_DESCRIPTIONS, _TEMPLATE, *held[:1]]
    return sum(size for path, size in sizes.items() if any(fnmatch(path, pattern) for pattern in patterns))


def _announce(name: str, weights: bool) -> bool:
    """Name a download before it starts, unless the hub's client is to be silent. Returns whether there is one."""
    with suppress(Exception):  # The download itself will say what is wrong.
        if not constants.HF_HUB_DISABLE_PROGRESS_BARS and (count := bytes_to_download(name, weights)):
            what = name if weights else f"the settings and vocabulary of {name}"
            log.info("Downloading %s (%s)", what, tqdm.format_sizeof(count, "B"))
            return True
    return False


def _reason(name: str, error: Exception) -> str:
    """The hub answers 401 both for a gated model and for one that does not exist."""
    if isinstance(error, GatedRepoError):
        return (
            f"it is gated. Accept its terms at {constants.ENDPOINT}/{name}, and then log in with `hf auth login` "
            "or set HF_TOKEN"
        )
    if isinstance(error, RepositoryNotFoundError):
        return "the hub knows no such model. Check its name or, if it is private, log in with `hf auth login`"
    return str(error).strip().partition("\n")[0]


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
    shown = _announce(name, weights) and weights
    for pattern in _WEIGHTS if weights else ("*.json",):
        try:
            with nullcontext() if shown else disable_progress_bars():
                folder = Path(snapshot_download(name, revision=known, **_wanted(pattern)))
        except Exception as error:
            reason = _reason(name, error)
            break
        if any(folder.glob(pattern)):
            return folder
    at = f" at the run's revision {known}" if known and name in _pinned else ""
    raise AlcieError(f"The model '{name}' is not a folder and could not be downloaded{at}: {reason}")


@cache
def revision(name: str, weights: bool = True) -> str:
    """A hub model's commit, or a digest of a local model's files, with or without its `weights`. Downloads none."""
    folder = locate(name, weights=False)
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
