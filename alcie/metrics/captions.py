"""One scorer for all the caption metrics, built in or a user's own."""

import inspect
import logging
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.plugins import import_own
from alcie.base.sources import send_by_value, source_digest
from alcie.config.metrics import BUILT_IN, BertScore, ClipScore, listed, metric_name
from alcie.data.cells import split_references
from alcie.metrics.seam import EXTRAS, Scores, Targets, as_scores, extras
from alcie.models.hub import revision

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    """A metric as it is now. A user's own carries its code, so that a worker need not look for it."""

    name: str
    description: str
    code: Any = field(compare=False)


def find_metric(metric: Any) -> Found:
    """An entry of `metrics`: a name, `file.py:name` or a function."""
    if isinstance(metric, Found):
        return metric
    try:
        name = metric_name(listed(metric))
    except ValueError as error:
        raise AlcieError(str(error)) from None
    if name in BUILT_IN:
        return Found(name, BUILT_IN[name][1], None)
    code = metric if callable(metric) else import_own(metric, "metric")
    send_by_value(code)
    return Found(name, f"your {name} (source {source_digest(code)})", code)


def still_found(metrics: Iterable[str]) -> list[str]:
    """A stored run's metrics, less any of the user's own that is out of reach from here."""
    found = []
    for metric in metrics:
        try:
            find_metric(metric)
            found.append(metric)
        except AlcieError as error:
            log.warning("%s. It is left out", error)
    return found or ["rouge_l"]


class Metric:
    """The base of a metric that holds a model or a corpus. A scorer makes one of each, and calls it."""

    costly = False
    """Whether the search for the constant caption must be kept short."""

    def __init__(self, scorer: "Scorer") -> None:
        self.scorer = scorer

    @property
    def identity(self) -> str:
        """Its model, which fills the braces in its description."""
        return ""

    def fetch(self) -> list[str]:
        """Download what it needs, and name that. Loads no model."""
        return []

    def prepare(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Hear the (candidate, reference) pairs of calls to come, so that they can fill whole batches."""


def model_identity(model: str) -> str:
    """A model and its revision. A folder goes by its last name, so that it may move."""
    name = Path(model).name if Path(model).expanduser().is_dir() else model
    return f"{name} (revision {revision(model)[:12]})"


class Scorer:
    """Scores captions against their references. Make one for a whole study.

    `cache` is a folder where embeddings are shared with other processes. They are made on `device`.
    """

    def __init__(
        self,
        metrics: Iterable[Any],
        bertscore: BertScore,
        cache: Path | None = None,
        device: str = "auto",
        clipscore: ClipScore | None = None,
    ) -> None:
        self._found = {found.name: found for found in map(find_metric, metrics)}
        self.metrics = tuple(self._found)
        self.bertscore, self.cache, self.device = bertscore, cache, device
        self.clipscore = clipscore or ClipScore()
        self._made: dict[str, Callable[..., Any]] = {}

    def __getitem__(self, metric: str) -> Any:
        """What computes a metric."""
        if metric not in self._made:
            built_in = BUILT_IN.get(metric)
            code = (
                pkgutil.resolve_name(f"alcie.metrics.{built_in[0]}") if built_in else self._found[metric].code
            )
            if inspect.isclass(code):
                code = code(self) if issubclass(code, Metric) else code()
            self._made[metric] = code
        return self._made[metric]

    def check_calls(self) -> None:
        """Refuse a metric that cannot be called as one."""
        for metric in self.metrics:
            try:
                inspect.signature(self[metric]).bind([], [], **dict.fromkeys(extras(self[metric])))
            except TypeError as error:
                raise AlcieError(
                    f"The metric '{metric}' must take (candidates, references), and may add "
                    f"{', '.join(EXTRAS)}: {error}"
                ) from None

    def check(self) -> list[str]:
        """Download what the metrics need, and name it; or say what is wrong. Loads no model."""
        self.check_calls()
        holders = [self[metric] for metric in self.metrics if isinstance(self[metric], Metric)]
        return list(dict.fromkeys(name for holder in holders for name in holder.fetch()))

    def describe(self, metric: str) -> str:
        """What a stored score must have been computed by, to be kept."""
        description = (self._found.get(metric) or find_metric(metric)).description
        return description.format(self[metric].identity) if "{}" in description else description

    @cached_property
    def description(self) -> dict[str, str]:
        """That of each of this scorer's metrics."""
        return {metric: self.describe(metric) for metric in self.metrics}

    def prepare(self, metric: str, pairs: Iterable[tuple[str, Sequence[str]]]) -> None:
        """Announce the candidates of calls to come, each with its references."""
        if isinstance(holder := self[metric], Metric):
            holder.prepare((ours, theirs) for ours, references in pairs for theirs in references)

    def measure(self, metric: str, candidates: Sequence[str], targets: Targets) -> Scores:
        """One metric's corpus score and item scores."""
        given = {name: getattr(targets, name) for name in extras(self[metric])}
        if lacking := [name for name, value in given.items() if value is None]:
            raise AlcieError(f"{metric} cannot score bare captions: it needs a study's {lacking[0]}")
        try:
            result = self[metric](list(candidates), [list(own) for own in targets.references], **given)
            return as_scores(result, len(candidates))
        except Exception as error:
            if metric in BUILT_IN:
                raise
            raise AlcieError(f"The metric '{metric}' failed: {error!r}") from error

    def score(
        self, candidates: Iterable[str], references: Iterable[str | Sequence[str]]
    ) -> tuple[dict[str, float], pd.DataFrame]:
        """The corpus score of each metric, and a table with a row a caption and a column a metric.

        An image's references are a list, or one text with a line each.
        """
        ours, theirs = (
            list(candidates),
            [split_references(own.strip()) if isinstance(own, str) else own for own in references],
        )
        if len(ours) != len(theirs):
            raise AlcieError(f"There are {len(ours)} captions but {len(theirs)} references")
        if not ours:
            raise AlcieError("There are no captions to score")
        scores = {metric: self.measure(metric, ours, Targets(theirs)) for metric in self.metrics}
        items = pd.DataFrame({metric: each for metric, (_, each) in scores.items()})
        return {metric: corpus for metric, (corpus, _) in scores.items()}, items
