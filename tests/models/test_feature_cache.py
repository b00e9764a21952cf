"""The cache gives what computing afresh would, and computes it once."""

import multiprocessing
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_checkpoints import edit_json, edit_tensors

from alcie.base.errors import AlcieError
from alcie.data.images import inspect
from alcie.models import features
from alcie.models.devices import Device
from alcie.models.encoding import encode_images, image_features
from alcie.models.features import SHARD, Features
from alcie.models.towers import small_tower

ROWS = np.arange(3 * SHARD + 5)
KEYS = [str(row) for row in ROWS]


def values(rows):
    return np.stack([rows, -rows], 1).astype(np.float32)[:, None]


def counted(cache, keys=KEYS, recipe="recipe"):
    """A fresh view of the cache, and the rows that it computes."""
    computed = []
    return Features(keys, recipe, lambda rows: computed.extend(rows) or values(rows), cache), computed


@given(st.lists(st.lists(st.integers(0, 11), min_size=1, max_size=8), min_size=1, max_size=4))
def test_any_requests_give_the_plain_values_and_compute_each_once(tmp_path_factory, requests):
    cache, computed = tmp_path_factory.mktemp("features"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features, "SHARD", 3)
        for rows in map(np.array, requests):
            view, more = counted(cache)
            np.testing.assert_array_equal(view[rows], values(rows), strict=True)
            computed += more
    assert sorted(computed) == sorted(set(sum(requests, [])))


def test_bfloat16_takes_half_the_room_and_comes_back_exactly(tmp_path):
    exact = torch.randn(4, 2, 3, generator=torch.Generator().manual_seed(0))
    for size, wanted in ((4, exact.numpy()), (2, exact.bfloat16().float().numpy())):
        Features(KEYS, "recipe", wanted.__getitem__, cache := tmp_path / str(size)).fill(ROWS[:4])
        np.testing.assert_array_equal(counted(cache)[0][ROWS[:4]], wanted, strict=True)
        assert [path.stat().st_size for path in cache.rglob("*.bin")] == [size * wanted.size]


@pytest.mark.parametrize("count", [1, 3, 4, 7])
def test_images_that_are_decoded_ahead_keep_their_order(pictures, monkeypatch, count):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    found = encode_images(pictures[:count], lambda one: torch.tensor(np.array(one)), torch.clone, Device(), 3)
    np.testing.assert_array_equal(found, np.array(pictures[:count]), strict=True)


def test_off_keeps_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view, computed = counted(None)
    view.fill(ROWS)
    assert np.array_equal(view[ROWS[:2]], view[ROWS[:2]]) and computed == [0, 1, 0, 1]
    assert not any(tmp_path.iterdir())


def test_an_interruption_loses_one_shard_at_most(tmp_path):
    def interrupted(rows):
        if 2 * SHARD + 1 in rows:
            raise KeyboardInterrupt
        return values(rows)

    with pytest.raises(KeyboardInterrupt):
        Features(KEYS, "recipe", interrupted, tmp_path).fill(ROWS)
    view, computed = counted(tmp_path)
    assert np.array_equal(view[ROWS], values(ROWS)) and computed == list(ROWS[2 * SHARD :])


@pytest.mark.parametrize("suffix", ["bin", "json"])
@pytest.mark.parametrize("absent", [False, True])
def test_a_broken_shard_is_computed_again(tmp_path, suffix, absent):
    counted(tmp_path)[0].fill(ROWS)
    path = max(tmp_path.rglob(f"*.{suffix}"), key=lambda path: path.stat().st_size)
    path.unlink() if absent else path.write_bytes(path.read_bytes()[:-9])
    view, computed = counted(tmp_path)
    assert np.array_equal(view[ROWS], values(ROWS)) and len(computed) == SHARD


def test_two_processes_share_out_the_work(tmp_path):
    context = multiprocessing.get_context("fork")
    both_busy, results = context.Barrier(2), context.Queue()

    def work():
        computed = []

        def compute(rows):
            if not computed:
                both_busy.wait(60)
            computed.extend(rows.tolist())
            return values(rows)

        results.put(
            (np.array_equal(Features(KEYS, "recipe", compute, tmp_path)[ROWS], values(ROWS)), computed)
        )

    processes = [context.Process(target=work) for _ in range(2)]
    for process in processes:
        process.start()
    (right, first), (also_right, second) = (results.get(timeout=90) for _ in processes)
    for process in processes:
        process.join()
    assert right and also_right and first and second
    assert sorted(first + second) == ROWS.tolist()


@pytest.fixture
def files(tmp_path, pictures):
    paths = [tmp_path / f"{number}.png" for number in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    return paths


def of_files(paths, folder, cache, size=(28, 28), precision="fp32"):
    """The files' features, and the batches that have gone through the tower."""
    table = pd.DataFrame({"image": map(str, paths), "digest": [inspect(str(path)).digest for path in paths]})
    tower, batches = small_tower(str(folder), size), []
    tower.register_forward_hook(lambda _, inputs, __: batches.append(inputs[0].shape))
    return image_features(table, tower.key, tower.preprocess, tower, Device("cpu", precision), cache), batches


def test_an_image_is_known_by_its_content(tiny, files, tmp_path):
    cache, first = tmp_path / "cache", np.array([0])
    before = of_files(files, tiny["dinov2"], cache)[0][np.arange(2)]
    moved = shutil.copytree(tiny["dinov2"], tmp_path / "moved")
    view, batches = of_files([shutil.copy(files[0], tmp_path / "renamed.png")], moved, cache)
    assert np.array_equal(view[first], before[:1]) and not batches

    shutil.copy(files[2], files[0])
    changed = of_files(files, tiny["dinov2"], cache)[0][first]
    assert np.array_equal(changed, of_files(files[2:], tiny["dinov2"], None)[0][first])
    assert not np.allclose(changed, before[:1])


def test_an_image_that_changes_while_queued_is_not_filed_under_its_old_digest(tiny, files, tmp_path):
    view, _ = of_files(files, tiny["dinov2"], tmp_path / "cache")
    shutil.copy(files[1], files[0])
    with pytest.raises(AlcieError, match="0.png has changed"):
        view.fill(np.arange(3))
    assert not list(tmp_path.rglob("*.bin"))


@pytest.mark.parametrize("change", ["weights", "colours", "size", "precision"])
def test_another_model_or_preprocessing_is_never_served_old_features(tiny, files, tmp_path, change):
    rows, folder = np.arange(2), shutil.copytree(tiny["dinov2"], tmp_path / "model")
    old = of_files(files, tiny["dinov2"], tmp_path)[0][rows]
    if change == "weights":
        edit_tensors(folder / "model.safetensors", lambda tensors: tensors["layernorm.bias"].add_(1))
    if change == "colours":
        edit_json(folder / "preprocessor_config.json", lambda stored: stored.update(image_mean=[0, 0, 0]))
    options = {"size": {"size": (14, 28)}, "precision": {"precision": "fp16"}}.get(change, {})
    new, fresh = (of_files(files, folder, cache, **options)[0][rows] for cache in (tmp_path, None))
    assert np.array_equal(new, fresh) and not np.array_equal(new, old)


def test_features_are_the_same_bytes_whatever_was_cached(tiny, files, tmp_path):
    rows = np.arange(len(files))
    plain, batches = of_files(files, tiny["dinov2"], None)
    view, more = of_files(files, tiny["dinov2"], tmp_path)
    view.fill(np.array([5]))
    view.fill(np.array([7, 0, 3]))
    assert view[rows].tobytes() == plain[rows].tobytes()
    # Some kernels round by the batch's size, even if this machine's do not.
    assert len(more) == 3 and len({*batches, *more}) == 1


def test_all_gpus_share_their_features_and_a_cpu_has_its_own():
    table = pd.DataFrame(columns=["image", "digest"])
    recipes = [
        image_features(table, "key", None, None, Device(name), None).recipe for name in ("cuda", "cpu")
    ]
    assert recipes == ["key cuda fp32", "key cpu fp32"]
