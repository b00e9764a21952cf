"""Deal groups of rows to train, validation and test. Nothing here opens an image."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

SPLITS = ("train", "validation", "test")
UNUSED = -1
Bounds = tuple[int | None, int | None, int | None]
# Groups that span domains take turns through this list, so that no domain's split depends on another's.
_SHARED_TURNS = np.array([0, 2, 1, 0, 0, 0, 0, 0, 0, 0])
_NAMES = re.compile(r"(?:(train|training|restval)|(val|valid|validation|dev)|(test|testing))(?:[-_ .]?\d.*)?")


def split_named(*names: str) -> str:
    """The split that the first of such names as `val`, `train2017` or `test-00000-of-00002` means; or ""."""
    plain = (unicodedata.normalize("NFKC", name).strip(". ").lower() for name in names)
    found = next(filter(None, map(_NAMES.fullmatch, plain)), None)
    return SPLITS[(found.lastindex or 1) - 1] if found else ""


def lots(ids: Iterable[str], seed: int) -> np.ndarray:
    """A random number for each id, which depends on that id and the seed alone."""
    digests = b"".join(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:8] for name in ids)
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def targets(rows: int, bounds: Bounds) -> list[int]:
    """The size wanted for each split of a domain of `rows` rows."""
    given = [bound for bound in bounds if bound is not None]
    if len(given) == 3:
        if sum(given) <= rows:
            return given
        held = [max(1, round(rows * bound / sum(given))) for bound in given[1:]]
    else:
        held = [min(max(1, round(rows / 10)), bound or rows) for bound in bounds[1:]]
    return [max(1, min(rows - sum(held), bounds[0] or rows)), *held]


def _first_fit(sizes: np.ndarray, free: np.ndarray, room: int) -> np.ndarray:
    """Going through the `free` groups in order, those that still fit."""
    taken = [free[:0]]
    while len(free := free[sizes[free] <= room]):
        count = int(np.searchsorted(sizes[free].cumsum(), room, side="right"))
        taken.append(free[:count])
        room -= sizes[free[:count]].sum()
        free = free[count:]
    return np.concatenate(taken)


def _deal_groups(sizes: np.ndarray, homes: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The split of each of one domain's groups, given in lot order. Some may only go to their `homes`."""
    total = int(sizes.sum())
    wanted = targets(total, bounds)
    spare = total - sum(wanted)
    dealt = np.full(len(sizes), UNUSED)
    for split, room in enumerate(wanted):
        free = np.flatnonzero((dealt == UNUSED) & (homes == UNUSED))
        kept_for_later = sum(later not in homes for later in range(split + 1, 3))
        free = np.union1d(free[: max(0, len(free) - kept_for_later)], np.flatnonzero(homes == split))
        taken = _first_fit(sizes, free, room)
        dealt[taken] = split
        room -= sizes[taken].sum()
        if room and len(free := free[dealt[free] == UNUSED]):
            smallest = free[sizes[free].argmin()]
            if not len(taken) or sizes[smallest] - room <= spare:
                dealt[smallest] = split
                spare -= sizes[smallest] - room
    # What fitted nowhere goes to the split that is furthest short of its target, so that no row is wasted.
    held = [sizes[dealt == split].sum() for split in range(3)]
    for group in np.flatnonzero(dealt == UNUSED):
        open_splits = [s for s in range(3) if held[s] < (bounds[s] or (total if s == 0 else wanted[s]))]
        if not open_splits:
            break
        if allowed := [s for s in open_splits if homes[group] in (UNUSED, s)]:
            dealt[group] = split = min(allowed, key=lambda s: held[s] / wanted[s])
            held[split] += sizes[group]
        elif bounds[homes[group]] is None:
            dealt[group] = homes[group]
    return dealt


def _homes(groups: np.ndarray, domains: np.ndarray, lot: np.ndarray) -> np.ndarray:
    shared = np.unique(groups[domains != domains[groups]])
    homes = np.full(len(groups), UNUSED)
    homes[shared[lot[shared].argsort()]] = np.resize(_SHARED_TURNS, len(shared))
    return homes


def deal(
    groups: np.ndarray, domains: np.ndarray, lot: np.ndarray, usable: np.ndarray, bounds: Bounds
) -> np.ndarray:
    """Each row's position in `SPLITS`, or `UNUSED`. `groups` holds the first row of each row's group."""
    homes = _homes(groups, domains, lot)
    splits = np.full(len(groups), UNUSED)
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((lot[groups[rows]], domains[rows]))]
    for part in np.split(rows, np.flatnonzero(np.diff(domains[rows])) + 1):
        starts = np.flatnonzero(np.diff(groups[part], prepend=-1))
        sizes = np.diff(starts, append=len(part))
        dealt = np.repeat(_deal_groups(sizes, homes[groups[part[starts]]], bounds), sizes)
        for split, bound in enumerate(bounds):
            splits[part[dealt == split][:bound]] = split
    return splits


def keep(
    given: np.ndarray, domains: np.ndarray, lot: np.ndarray, usable: np.ndarray, bounds: Bounds
) -> np.ndarray:
    """As `deal`, for rows whose splits are `given`: each keeps its own, as far as the bounds allow."""
    splits = np.full(len(given), UNUSED)
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((lot[rows], domains[rows]))]
    for part in np.split(rows, np.flatnonzero(np.diff(domains[rows])) + 1):
        for split, bound in enumerate(bounds):
            splits[part[given[part] == split][:bound]] = split
    return splits
