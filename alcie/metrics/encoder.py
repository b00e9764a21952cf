"""Token embeddings for BERTScore, kept in memory and on disk. None depends on what else was embedded."""

import hashlib
import platform
import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from tqdm.auto import tqdm

from alcie.base.files import atomic
from alcie.models.devices import choose_device
from alcie.models.hub import loading, locate, refuse_mismatch, revision
from alcie.models.packing import keyed, pack
from alcie.models.sentences import token_states

MEMORY_BYTES = 2**27
DISK_BYTES = 2**32
_FORMAT = 4
_LONGEST = 512


class Embedded(NamedTuple):
    """One sentence."""

    vectors: np.ndarray
    """[tokens, width], each of length 1."""
    words: np.ndarray
    """[tokens], false at the start and end marks."""


def load_tokenizer(model: str) -> Any:
    """A tokenizer that gives bert-score's published values: RoBERTa needs a space before the first word."""
    load = partial(transformers.AutoTokenizer.from_pretrained, locate(model), trust_remote_code=False)
    tokenizer = load()
    if isinstance(tokenizer, transformers.RobertaTokenizer | transformers.GPT2Tokenizer):
        tokenizer = load(add_prefix_space=True)
    tokenizer.model_max_length = min(tokenizer.model_max_length, _LONGEST)
    return tokenizer


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class _Archive:
    """Embeddings on disk. Files are only ever added, whole, so any number of processes may share them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sizes: dict[Path, int] = {}
        self._places: dict[str, Path] = {}

    def read(self, texts: list[str]) -> dict[str, Embedded]:
        present = set(self._folder.glob("[!.]*.safetensors"))
        if self._sizes.keys() - present:  # The cache was cleared.
            self._sizes, self._places = {}, {}
        for path in present - self._sizes.keys():
            self._sizes[path] = path.stat().st_size
            # What a damaged file held is computed again.
            with suppress(SafetensorError), safe_open(path, "numpy") as file:
                self._places.update(dict.fromkeys(file.keys(), path))
        by_file: dict[Path, dict[str, str]] = defaultdict(dict)
        for text in texts:
            if (key := _digest(text)) in self._places:
                by_file[self._places[key]][text] = key
        found = {}
        for path, keys in by_file.items():
            with safe_open(path, "numpy") as file:
                for text, key in keys.items():
                    found[text] = Embedded(file.get_tensor(key), file.get_tensor(f"{key}.words"))
        return found

    def write(self, embedded: dict[str, Embedded]) -> None:
        if embedded and sum(self._sizes.values()) < DISK_BYTES:
            tensors = {_digest(text): one.vectors for text, one in embedded.items()}
            tensors |= {f"{_digest(text)}.words": one.words for text, one in embedded.items()}
            with atomic(self._folder / f"{uuid.uuid4().hex}.safetensors") as scratch:
                save_file(tensors, scratch)


def drop_texts(cache: Path, texts: Iterable[str]) -> None:
    """Delete the cache's files that hold any of these sentences. Their others are embedded again when needed."""
    keys = set(map(_digest, texts))
    for path in list(cache.glob("bertscore/*/[!.]*.safetensors")):
        with suppress(SafetensorError, FileNotFoundError):
            with safe_open(path, "numpy") as file:
                holds = not keys.isdisjoint(file.keys())
            if holds:
                path.unlink()


class TextEncoder:
    """A model's first `layer` layers."""

    def __init__(self, model: str, layer: int, cache: Path | None, device: str = "auto") -> None:
        self._name, self._layer = model, layer
        self._device = choose_device(device).name
        self._held: OrderedDict[str, Embedded] = OrderedDict()
        self._held_bytes = 0
        # On a CPU, all that decides an embedding's last bits.
        processor = (
            f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()} {torch.get_num_threads()}"
        )
        hardware = "cuda" if self._device == "cuda" else processor
        key = f"{_FORMAT} {revision(model)} {layer} {torch.__version__} {transformers.__version__} {hardware}"
        self._shelf = _Archive(cache / "bertscore" / _digest(keyed(key))) if cache else None

    @cached_property
    def _tokenizer(self) -> Any:
        with loading(self._name):
            return load_tokenizer(self._name)

    @cached_property
    def _model(self) -> Any:
        config = transformers.AutoConfig.from_pretrained(locate(self._name), trust_remote_code=False)
        config.num_hidden_layers = self._layer
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # It would list every layer that is left out.
        transformers.logging.disable_progress_bar()
        try:
            # The unused pooler is initialised at random.
            with loading(self._name), torch.random.fork_rng(devices=[]):
                model, report = transformers.AutoModel.from_pretrained(
                    locate(self._name),
                    config=config,
                    dtype=torch.float32,
                    output_loading_info=True,
                    trust_remote_code=False,
                )
        finally:
            transformers.logging.set_verbosity(verbosity)
        refuse_mismatch(self._name, missing=[key for key in report["missing_keys"] if "pooler" not in key])
        pack(model.requires_grad_(False), copy=False)
        return (model.get_encoder() if config.is_encoder_decoder else model).to(self._device).eval()

    def _compute(self, texts: list[str]) -> dict[str, Embedded]:
        if not texts:
            return {}
        tokens = self._tokenizer(texts, truncation=True)["input_ids"]
        marks = (self._tokenizer.cls_token_id, self._tokenizer.sep_token_id)
        states = token_states(self._model, tokens)
        return {
            texts[at]: Embedded(
                torch.nn.functional.normalize(own, dim=-1).cpu().numpy(),
                np.array([token not in marks for token in tokens[at]]),
            )
            for at, own in tqdm(
                states, "BERTScore", len(texts), unit="text", delay=5, leave=False, disable=None
            )
        }

    def embed(self, texts: Iterable[str]) -> dict[str, Embedded]:
        """Each distinct text's embedding: from memory, else from disk, else from the model."""
        wanted = list(dict.fromkeys(texts))
        missing = [text for text in wanted if text not in self._held]
        stored = self._shelf.read(missing) if self._shelf and missing else {}
        fresh = self._compute([text for text in missing if text not in stored])
        if self._shelf:
            self._shelf.write(fresh)
        self._held.update(stored | fresh)
        self._held_bytes += sum(self._held[text].vectors.nbytes for text in missing)
        for text in wanted:
            self._held.move_to_end(text)
        embedded = {text: self._held[text] for text in wanted}
        while self._held_bytes > MEMORY_BYTES:
            self._held_bytes -= self._held.popitem(last=False)[1].vectors.nbytes
        return embedded
