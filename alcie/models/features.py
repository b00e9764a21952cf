"""Vectors that are computed once, kept on disk, and read a batch at a time."""

import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from alcie.base.bars import counted
from alcie.base.files import atomic, read_json, write_json
from alcie.base.timing import timed

FORMAT = 1
SHARD = 128
"""Rows in a file: the most that a killed process loses."""


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def compact(values: np.ndarray) -> np.ndarray:
    """Values as they are stored. NumPy has no bfloat16, so such come as float32, of which the upper half is kept."""
    if values.dtype != np.float32 or (values.view(np.uint32) & 0xFFFF).any():
        return values
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def drop_keys(cache: Path, keys: Collection[str]) -> None:
    """Take these keys' vectors out of the cache, whichever model made them. The other rows stay."""
    for description in list(cache.glob(f"features-{FORMAT}/*/[!.]*.json")):
        path = description.with_suffix(".bin")
        with suppress(FileNotFoundError, ValueError):  # A damaged shard is never served.
            shard = read_json(description)
            kept = [at for at, key in enumerate(shard["keys"]) if key not in keys]
            if len(kept) == len(shard["keys"]):
                continue
            rows = np.fromfile(path, np.uint8).reshape(len(shard["keys"]), -1)[kept]
            left = {"keys": [shard["keys"][at] for at in kept], "bytes": rows.nbytes}
            if kept:
                _store(
                    path.parent,
                    rows,
                    shard | left | {"seconds": shard["seconds"] * len(kept) / len(shard["keys"])},
                )
            description.unlink()
            path.unlink()


def _store(folder: Path, values: np.ndarray, shard: dict) -> Path:
    path = folder / f"{_digest(*shard['keys'])}.bin"
    with atomic(path) as scratch:
        scratch.write_bytes(values.tobytes())
    write_json(path.with_suffix(".json"), shard)  # Last, since it is what makes the shard visible.
    return path


class Features:
    """`features[rows]` equals `compute(rows)`, but each distinct key is computed once for all runs.

    `keys` names each row's content and `recipe` names the model and preprocessing, so a stale vector has no
    name under which it could be served. Without a `cache` folder, nothing is kept.
    """

    def __init__(
        self,
        keys: Sequence[str],
        recipe: str,
        compute: Callable[[np.ndarray], np.ndarray],
        cache: Path | None,
    ) -> None:
        self._keys, self.recipe, self._compute = list(keys), recipe, compute
        self._folder = cache and cache / f"features-{FORMAT}" / _digest(recipe)
        self._index: dict[str, tuple[Path, int]] = {}
        self._shards: dict[Path, dict] = {}

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self._folder is None:
            return self._compute(rows)
        if any(self._keys[row] not in self._index for row in rows):
            self.fill(rows)
        return np.stack([self._read(*self._index[self._keys[row]]) for row in rows])

    @timed(None)  # `seconds` charges this work to every run that needs it, not to whichever came first.
    def fill(self, rows: np.ndarray, title: str | None = None) -> None:
        """Compute what the cache lacks. Processes that fill the same rows share out the work."""
        if self._folder is None:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        self._look()
        distinct = np.array(list({self._keys[row]: row for row in rows}.values()))
        chunks = [distinct[start : start + SHARD] for start in range(0, len(distinct), SHARD)]
        chunks = [chunk for chunk in chunks if self._missing(chunk).size]
        missing = list(map(self._missing, chunks))
        steps = counted(missing, title, sum(map(len, missing))) if title and chunks else missing
        # The first pass leaves alone what another process is working on; the second waits for it.
        for _, chunk in zip(steps, chunks, strict=True):
            self._fill_chunk(self._folder, chunk, wait=False)
        for chunk in chunks:
            self._fill_chunk(self._folder, chunk, wait=True)

    def lacking(self, rows: np.ndarray) -> int:
        """How many distinct ones of these rows `fill` would compute. Nothing is written."""
        self._look()
        return len({self._keys[row] for row in rows} - self._index.keys())

    def seconds(self, rows: np.ndarray) -> float:
        """What these rows cost to compute, whichever run paid."""
        shards = [
            self._shards[self._index[key][0]] for key in {self._keys[r] for r in rows} & self._index.keys()
        ]
        return sum(shard["seconds"] / len(shard["keys"]) for shard in shards)

    def _look(self) -> None:
        for description in sorted(self._folder.glob("[!.]*.json")) if self._folder else ():
            self._open(description)

    def _missing(self, rows: np.ndarray) -> np.ndarray:
        return rows[[self._keys[row] not in self._index for row in rows]]

    def _fill_chunk(self, folder: Path, chunk: np.ndarray, wait: bool) -> None:
        name = _digest(*(self._keys[row] for row in chunk))
        try:
            with FileLock(folder / f"{name}.lock", timeout=-1 if wait else 0):
                # Whoever held the lock will have written just the shard that is missing.
                self._open(folder / f"{_digest(*(self._keys[row] for row in self._missing(chunk)))}.json")
                if (rows := self._missing(chunk)).size:
                    self._write(folder, rows)
        except Timeout:
            pass

    def _write(self, folder: Path, rows: np.ndarray) -> None:
        started = time.perf_counter()
        values = compact(computed := self._compute(rows))
        keys = [self._keys[row] for row in rows]
        shard = {
            "keys": keys,
            "dtype": values.dtype.name if values is computed else "bfloat16",
            "shape": values.shape[1:],
            "bytes": values.nbytes,
            "seconds": time.perf_counter() - started,
        }
        self._add(_store(folder, values, shard), shard)

    def _open(self, description: Path) -> None:
        path = description.with_suffix(".bin")
        if path not in self._shards and description.is_file() and path.is_file():
            with suppress(ValueError):  # A shard with either file cut short is computed again.
                shard = read_json(description)
                if path.stat().st_size == shard["bytes"]:
                    self._add(path, shard)

    def _add(self, path: Path, shard: dict) -> None:
        self._shards[path] = shard
        self._index.update((key, (path, position)) for position, key in enumerate(shard["keys"]))

    def _read(self, path: Path, position: int) -> np.ndarray:
        # A plain read, not a memory map: as fast for rows this large, and the process does not grow.
        shard = self._shards[path]
        size = shard["bytes"] // len(shard["keys"])
        row = np.fromfile(path, np.uint8, count=size, offset=position * size)
        if shard["dtype"] == "bfloat16":
            return (row.view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shard["shape"])
        return row.view(shard["dtype"]).reshape(shard["shape"])
