"""What a model costs, judged from a few samples on whichever device is at hand."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

from alcie.models.encoding import BATCH, encode_few
from alcie.models.features import Features, compact
from alcie.models.weights import trained_weights
from alcie.training.run import Run

_ENOUGH = 1.5
"""Seconds of one pass, after which no larger batch is tried."""


class Fill(NamedTuple):
    """The images that a cache lacks, and the seconds and bytes of each."""

    images: int
    seconds: float
    size: int


class Pace(NamedTuple):
    """A model's seconds for each image, and its bytes."""

    fills: dict[str, Fill]
    """By recipe, since models and the embedder may share one."""
    encoding: float
    """What each use of an image costs besides, if the cache is off."""
    training: float
    captioning: float
    weight_bytes: int
    device_bytes: int
    host_bytes: int


def seconds_each(work: Callable[[int], Any], batch: int, wait: Callable[[], None]) -> float:
    """An image's share of a whole batch's time. `work` gets ever more images, and the last two times are extended."""

    def clocked(count: int) -> tuple[int, float]:
        started = time.perf_counter()
        work(count)
        wait()
        return count, time.perf_counter() - started

    clocked(1)  # The first call pays for set-up.
    (fewer, less), (count, seconds) = (0, 0.0), clocked(1)
    while count < batch and seconds < (
        _ENOUGH if fewer else 4 * _ENOUGH
    ):  # One time cannot tell a fixed cost.
        (fewer, less), (count, seconds) = (count, seconds), clocked(min(batch, 3 * count))
    slope = np.clip((seconds - less) / (count - fewer), 0, seconds / count)
    return float(seconds + slope * (batch - count)) / batch


def _step_bytes(run: Run, rows: np.ndarray) -> int:
    """The weights, the trained ones' gradients and two moments, and all that a batch keeps for its backward pass."""

    def kept(rows: list[int]) -> int:
        alive: dict[int, int] = {}

        def count(tensor: Tensor) -> Tensor:
            alive[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        for tensor in run.captioner.state_dict().values():
            count(tensor)
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            run.loss(rows)
        return sum(alive.values())

    longest = rows[
        np.argmax([len(ids) for ids in run.samples.tokens(rows, 0)])
    ]  # The others are padded to it.
    one, two = kept([longest]), kept([longest] * 2)
    return one + (two - one) * (len(rows) - 1) + 3 * sum(weight.nbytes for weight in run.weights.values())


def _fill(run: Run, features: Features, encode: Callable[[list[str]], np.ndarray]) -> tuple[Fill, np.ndarray]:
    """What filling a cache costs, and a few images' features. A cache that is full loads no model."""
    images = run.dataset.table["image"]
    rows = np.flatnonzero(images != "")
    if not (lacking := features.lacking(rows)):
        return Fill(0, 0, 0), features[rows[:BATCH]]
    made, few = [], images.iloc[np.resize(rows, BATCH)].tolist()
    seconds = seconds_each(lambda count: made.append(encode(few[:count])), BATCH, run.device.wait)
    return Fill(lacking, seconds, compact(made[-1])[0].nbytes), made[-1]


def measure_pace(run: Run, rows: np.ndarray) -> Pace:
    """Time each kind of work on a few of some training rows. Nothing is written. The run is spoiled."""
    captioner, samples, device, fills, encoding = run.captioner, run.samples, run.device, {}, 0.0
    captioner.extend_vocabulary(samples.all_tokens(rows))
    if own := samples.features:
        fills[own.recipe], few = _fill(
            run, own, lambda some: encode_few(some, captioner, captioner.encode, device)
        )
        encoding = fills[own.recipe].seconds
        samples.features = Features([], own.recipe, lambda asked: few[asked % len(few)], None)
    if (embedded := samples.embeddings.images).recipe not in fills:
        fills[embedded.recipe] = _fill(run, embedded, samples.embeddings.encode)[0]

    def train(count: int) -> None:
        if (loss := run.loss(rows[:count])).requires_grad:
            loss.backward()

    rows = rows[: run.settings.training.batch_size]
    captioner.fit(lambda: samples.examples(rows))
    batch = min(run.decoding.batch_size, max(1, len(samples.rows(run.domains, "test"))))
    captioning = seconds_each(
        lambda count: run.generate(samples.inputs(np.resize(rows, count))), batch, device.wait
    )
    captioner.train()
    training, step = seconds_each(train, len(rows), device.wait), _step_bytes(run, rows)
    weights = sum(tensor.nbytes for tensor in trained_weights(captioner, copy=False).values())
    loaded = sum(weight.nbytes for weight in captioner.parameters())
    host = psutil.Process().memory_info().rss + (step - loaded if device.kind == "cpu" else 0)
    return Pace(fills, encoding, training, captioning, weights, step, host)
