"""The measurements of the speed notebook. Each returns a table."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from alcie.base.files import read_csv, read_json
from alcie.benchmark.plain import PlainRun, check_plain
from alcie.benchmark.upkeep import upkeep_seconds
from alcie.config.loading import load_parameters
from alcie.config.runs import run_settings
from alcie.config.schema import Parameters
from alcie.data import load_dataset
from alcie.data.references import split_references
from alcie.metrics.captions import Scorer
from alcie.metrics.plain import score_plainly
from alcie.models.devices import choose_device
from alcie.models.packing import pack, unpack
from alcie.runner.local import this_machine, thread_count
from alcie.runner.study import run
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch

SELECTION = ["entropy", "embedding", "clustering", "selection"]


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _threads(parameters: Parameters) -> Any:
    return thread_count(this_machine(parameters.launcher, parameters.device).threads)


@dataclass(frozen=True)
class Race:
    """One model's study, made both ways."""

    seconds: pd.DataFrame
    """The plain loop's and the library's seconds, and their ratio."""
    parts: pd.DataFrame
    """The library's seconds by part, a row a strategy."""
    same_captions: float
    """The share of captions that both made alike."""
    score_difference: float
    """The largest difference between the two ways of scoring."""


def _score_both_ways(parameters: Parameters, captions: pd.DataFrame) -> tuple[float, float, float]:
    metrics = [
        metric for metric in parameters.metrics if isinstance(metric, str) and metric != "product_kind"
    ]
    by_cell = captions.groupby(["run", "split", "after_domain", "test_domain"], sort=False)
    cells = [(rows["caption"].tolist(), rows["reference"].tolist()) for _, rows in by_cell]

    def ours() -> list[dict[str, float]]:
        scorer = Scorer(metrics, parameters.bertscore)
        for _, rows in captions.groupby("run", sort=False):
            for metric in scorer.metrics:
                references = map(split_references, rows["reference"])
                scorer.prepare(metric, zip(rows["caption"], references, strict=True))
        return [scorer.score(*cell)[0] for cell in cells]

    # Neither side pays for imports, and only ours for loading the model.
    Scorer(metrics, parameters.bertscore).score(["a dress"], ["a frock"])
    score_plainly(metrics, parameters.bertscore, ["a dress"], ["a frock"])
    fast, scores = _timed(ours)
    slow, plain = _timed(lambda: [score_plainly(metrics, parameters.bertscore, *cell)[0] for cell in cells])
    return slow, fast, float((pd.DataFrame(scores) - pd.DataFrame(plain)).abs().max(axis=None))


def _cold(parameters: Parameters, scratch: str) -> Parameters:
    """The study in an empty folder with an empty cache, one run at a time on this process's threads."""
    places = {"out": Path(scratch) / "study", "cache": Path(scratch) / "cache"}
    launcher = {"launcher.workers": 1, "launcher.threads": torch.get_num_threads()}
    return load_parameters(parameters, {**places, **launcher, "metrics": ["rouge_l"]})


def _parts(study: Parameters, model: str) -> pd.DataFrame:
    own = [settings for settings in run_settings(study) if settings.model_name == model]
    parts = pd.DataFrame([read_json(study.out / "runs" / settings.name / "timings.json") for settings in own])
    return parts.drop(columns="metrics").groupby([settings.strategy for settings in own], sort=False).mean()


def race(parameters: Parameters, model: str) -> Race:
    """Run a model's study through the library, with empty caches, and then through the plain loop.

    Both take one run at a time, on the same threads.
    """
    for settings in run_settings(parameters):
        check_plain(settings)
    with tempfile.TemporaryDirectory() as scratch, _threads(parameters):
        study, device = _cold(parameters, scratch), choose_device(parameters.device)
        own = [settings for settings in run_settings(study) if settings.model_name == model]
        PlainRun(own[0], load_dataset(study.data), device)  # Neither side pays for imports or downloads.
        fast, _ = _timed(lambda: run(study, models=[model]))
        slow, (dataset, outcomes) = _timed(
            lambda: (
                (data := load_dataset(study.data)),
                [PlainRun(settings, data, device)() for settings in own],
            )
        )
        folders = [study.out / "runs" / settings.name for settings in own]
        captions = pd.concat(read_csv(path / "captions.csv").assign(run=path.name) for path in folders)
        parts = _parts(study, model)
        slow_scoring, fast_scoring, difference = _score_both_ways(parameters, captions)
    ids = dataset.table["id"].tolist()
    plain = {
        (settings.name, after, ids[row]): text
        for settings, outcome in zip(own, outcomes, strict=True)
        for (after, row), text in outcome.captions.items()
    }
    same = [plain[row.run, row.after_domain, row.id] == row.caption for row in captions.itertuples()]
    seconds = pd.DataFrame(
        {"plain": [slow, slow_scoring], "alcie": [fast, fast_scoring]}, ["training and captioning", "scoring"]
    )
    seconds.loc["whole study"] = seconds.sum()
    return Race(seconds.eval("ratio = plain / alcie"), parts, float(np.mean(same)), difference)


def first_domain(parameters: Parameters, model: str) -> pd.DataFrame:
    """The library's seconds by part on the first domain alone, with empty caches, a row a strategy.

    The strategies share that domain's training, so many epochs can be afforded.
    """
    first = load_parameters(parameters, {"data.order": list(load_dataset(parameters.data).domains[:1])})
    with tempfile.TemporaryDirectory() as scratch, _threads(parameters):
        run(study := _cold(first, scratch), models=[model])
        return _parts(study, model)


def selection_shares(parts: pd.DataFrame) -> pd.DataFrame:
    """What selection adds to each strategy's training steps, in per cent."""
    shares = 100 * parts[SELECTION].div(parts["training"] + parts["replay"], axis=0)
    return shares.assign(total=shares.sum(axis=1))


def _multiply_peak(device: Any) -> float:
    """The best FLOP/s among square products of several sizes, by `torch.mm` or with packed weights."""

    def rate(size: int, packed: bool) -> float:
        left, right, result = (torch.randn(size, size, device=device.name) for _ in range(3))
        pack(layer := torch.nn.Linear(size, size, bias=False, device=device.name).requires_grad_(False))
        multiply = partial(layer, left) if packed else partial(torch.mm, left, right, out=result)
        multiply()
        repeats = max(1, 2**31 // size**3)
        seconds, _ = _timed(lambda: ([multiply().shape for _ in range(repeats)], device.wait()))
        return 2 * size**3 * repeats / seconds

    return max(rate(size, packed) for size in (256, 512, 1024) for packed in (False, True) for _ in range(3))


def utilisation(parameters: Parameters, steps: int = 10) -> pd.DataFrame:
    """Each model's training step, from cached features to the optimiser, against the matrix-multiply peak."""
    dataset, device, rows = load_dataset(parameters.data), choose_device(parameters.device), {}

    def step(run: Run, batch: TrainingBatch) -> None:
        run.backward(run.loss(batch))
        run.step()
        device.wait()

    with tempfile.TemporaryDirectory() as cache, _threads(parameters):
        peak = _multiply_peak(device)
        for name, settings in {
            settings.model_name: settings for settings in run_settings(parameters)
        }.items():
            started = Run(settings, dataset, device, Path(cache))
            started.extend_vocabulary(dataset.domains)
            once = partial(step, started, next(started.batches(dataset.domains[0])))
            once()
            seconds = np.median([_timed(once)[0] for _ in range(steps)])
            unpack(started.captioner)  # The counter knows only torch's own products.
            with FlopCounterMode(display=False) as counter:
                once()
            rate = counter.get_total_flops() / seconds
            rows[name] = {
                "step GFLOP/s": rate / 1e9,
                "peak GFLOP/s": peak / 1e9,
                "per cent": 100 * rate / peak,
            }
    return pd.DataFrame(rows).T


def _least_upkeep(strategy: str, scale: int) -> float:
    """The best of up to five tries, while they have taken under five seconds: short timings are noisy."""
    tries: list[float] = []
    while len(tries) < 5 and sum(tries) < 5:
        tries.append(upkeep_seconds(strategy, scale))
    return min(tries)


def scaling(strategies: list[str], scale: int = 10) -> pd.DataFrame:
    """The seconds of selection and buffer upkeep on simulated logs, at the thesis's size and at `scale` times it."""
    seconds = {name: [_least_upkeep(name, size) for size in (1, scale)] for name in strategies}
    return pd.DataFrame(seconds, ["thesis", "scaled"]).T.eval("ratio = scaled / thesis")
