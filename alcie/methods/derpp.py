"""Dark experience replay, DER++ (Buzzega et al. 2020)."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from alcie.base.timing import timed
from alcie.memory.selection import Log
from alcie.methods.passes import column_ids, draw_stored
from alcie.methods.replay import ExperienceReplay
from alcie.models.weights import evaluating
from alcie.training.method import count, number
from alcie.training.run import Run
from alcie.training.schedule import TrainingBatch


def logit_error(logits: Tensor, columns: Tensor, stored: Tensor, tokens: Tensor) -> Tensor:
    """The mean squared error of the `stored` logits of `tokens`, where `logits` has the tokens `columns`."""
    return (logits.gather(1, torch.searchsorted(columns, tokens.long())).float() - stored).square().mean()


def _name(run: Run, row: int) -> str:
    """An image with one caption. A row's number would not do, since `alcie learn` may correct its caption."""
    content = run.dataset.table["digest"].iat[row], run.samples.tokens(np.array([row]), 0)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


class Derpp(ExperienceReplay):
    """L = L(batch) + strength * |z - h(x')|^2 + replay.weight * L(x''), for two draws x', x'' from the memory.

    The paper's alpha and beta are `strength` and `replay.weight`, at 0.3 and 0.5. As in Avalanche, the logits z are
    taken when a domain ends. Only each token's `top` logits are kept (null: all), since a vocabulary is far larger
    than the paper's 200 classes at most.
    """

    def __init__(self, strength: float = 0.3, top: int | None = 200) -> None:
        super().__init__()
        self.strength, self.top = number("strength", strength), top if top is None else count("top", top)

    def after_batch(self, run: Run, batch: TrainingBatch) -> None:
        super().after_batch(run, batch)
        if not (self.strength and len(batch.replayed)):
            return
        with timed("replay"):
            rows = draw_stored(run, len(batch.replayed), batch.rng)
            names = [_name(run, row) for row in rows]
            if any(
                f"logits/{name}" not in self.kept for name in names
            ):  # They were stored for a cut caption.
                self._follow_buffer(run)
            prediction = run.predict(rows, epoch=0)
            columns, own = column_ids(run, prediction), prediction.logits.split(prediction.lengths.tolist())
            errors = [
                logit_error(logits, columns, self.kept[f"logits/{name}"], self.kept[f"logits/{name}/tokens"])
                for logits, name in zip(own, names, strict=True)
            ]
            run.backward(torch.stack(errors).mean(), self.strength)

    def before_domain(self, run: Run, domain: str) -> None:
        self._follow_buffer(run)

    def after_domain(self, run: Run, domain: str, log: Log) -> None:
        self._follow_buffer(run)

    def follow_dataset(self, run: Run) -> None:
        """Drop the logits of rows that `alcie forget` has removed."""
        names = {_name(run, row) for row in range(len(run.dataset.table))}
        self.kept = {key: value for key, value in self.kept.items() if key.split("/")[1] in names}

    @torch.no_grad()
    def _follow_buffer(self, run: Run) -> None:
        """Drop the logits of what has left the buffer, and take those of what has entered it."""
        rows = {_name(run, row): row for row, *_ in run.buffer}
        self.kept = {key: value for key, value in self.kept.items() if key.split("/")[1] in rows}
        new = [name for name in rows if f"logits/{name}" not in self.kept]
        size = run.settings.training.batch_size
        with evaluating(run.captioner):
            for names in (new[start : start + size] for start in range(0, len(new), size)):
                prediction = run.predict([rows[name] for name in names], epoch=0)
                columns = column_ids(run, prediction)
                for name, logits in zip(
                    names, prediction.logits.split(prediction.lengths.tolist()), strict=True
                ):
                    values, places = logits.topk(min(self.top or len(columns), len(columns)))
                    self.kept[f"logits/{name}"] = values.half()
                    self.kept[f"logits/{name}/tokens"] = columns[places].int()
