"""Active learning: a run buys its captions, round by round. `Samples` withholds all others from it."""

from functools import partial

import numpy as np
import torch

from alcie.base.timing import timed
from alcie.config.runs import RunSettings
from alcie.memory.acquisitions import Pool, ask
from alcie.models.losses import caption_means, token_entropies
from alcie.training.method import AnyRun
from alcie.training.schedule import Stream, stream
from alcie.training.strategy import acquisition_of


@torch.no_grad()
def uncertainties(run: AnyRun, rows: np.ndarray) -> np.ndarray:
    """Of the model's own captions: one minus its confidence if it gives one, or else the mean token entropy (3.59).

    A model that has read no caption yet is as unsure of one image as of another.
    """
    if not run.state.phases and not run.state.step:
        return np.zeros(len(rows))

    def doubts(some: np.ndarray, places: np.ndarray) -> list[float]:
        inputs = run.samples.inputs(some[places])
        if evidence := run.captioner.evidence(inputs):
            return [1 - own.confidence for own in evidence]
        tokens = run.captioner.tokenize([text for text, _ in run.method.caption(run, inputs)])
        with run.device.autocast():
            logits, _, lengths = run.captioner.predict(inputs, [ids[: run.samples.room] for ids in tokens])
        return caption_means(token_entropies(logits), lengths).tolist()

    run.captioner.eval()
    size, found = 4 * run.settings.training.batch_size, []
    for some in np.split(rows, range(size, len(rows), size)):
        embed = partial(run.samples.embeddings.of_images, some)
        found += run.method.route(run, len(some), embed, partial(doubts, some))
    return np.array(found)


@timed("selection")
def choose(run: AnyRun, domain: str, number: int) -> list[int]:
    """The rows that round `number`, from 0, adds to those of a domain. None if it has been held already."""
    settings: RunSettings = run.settings
    assert settings.labelling
    rows, bought = run.samples.whole.rows(domain, "train"), run.dataset.rows(domain, "train")
    if (k := settings.labelling.bought(len(rows))[number] - len(bought)) <= 0:
        return []
    rng = partial(stream, settings.random_seed, Stream.LABELLING, run.domains.index(domain))
    rows = rng(0).permutation(rows)
    rows = rows[~np.isin(rows, bought)]
    facts, embed = [run.samples.facts[row] for row in rows], run.samples.embeddings.of_images
    pool = Pool(rows, bought, facts, rng(number + 1), embed, partial(uncertainties, run))
    return ask(settings.strategy, *acquisition_of(settings), pool, k)
