"""What a score is worth: the scores of five captioners that have learned nothing about captioning."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from alcie.data.cells import split_references
from alcie.metrics.captions import Scorer
from alcie.metrics.seam import Images, Targets, extras, joined
from alcie.metrics.text import most_agreed, words

CONSENSUS = (1, 3, 5, 10, 20)
"""The numbers of neighbours tried for the consensus. A run stores the last."""
DRAWS = 3
"""Seeded draws behind each wrong-domain and shuffled score."""
SEARCH_PAIRS = 30_000
"""A domain's constant caption is sought among all its training captions if that takes no more pairs."""
SHORTLIST = 100
"""The fewest captions tried otherwise."""
COSTLY_SHORTLIST = 32
"""The captions tried for a metric that runs a model or reads the images."""

Neighbours = Mapping[str, Sequence[str]]
"""Each held-out id's nearest training ids, the nearest first."""


class Cell(NamedTuple):
    """Captions for one domain's images in one split. Several draws of them are averaged."""

    split: str
    control: str
    after_domain: str
    test_domain: str
    draws: list[list[str]]
    targets: Targets


class Scored(NamedTuple):
    """One metric's scores of some controls."""

    domains: list[tuple]
    """Rows of controls.csv."""
    whole: list[tuple]
    """Rows of whole.csv."""


class Retrieval(NamedTuple):
    """The nearest neighbour and the consensus, on one metric."""

    scored: Scored
    items: dict[tuple, float]
    """Each image's score, by split, control, domain, id and product."""
    k: int | None


def mean_scores(scorer: Scorer, metric: str, cells: Sequence[Cell]) -> list[float]:
    """Each cell's corpus score, as the mean of its draws."""
    draws = [(draw, cell.targets.references) for cell in cells for draw in cell.draws]
    scorer.prepare(metric, (pair for draw in draws for pair in zip(*draw, strict=True)))
    return [fmean(scorer.measure(metric, draw, cell.targets)[0] for draw in cell.draws) for cell in cells]


def control_rows(scorer: Scorer, metric: str, cells: Sequence[Cell], wholes: Sequence[Cell]) -> Scored:
    """The scores of `cells`, which are domains, and of `wholes`, which are `pooled`."""
    domains = zip(cells, mean_scores(scorer, metric, cells), strict=True)
    splits = zip(wholes, mean_scores(scorer, metric, wholes), strict=True)
    return Scored(
        [
            (split, metric, control, after, domain, score)
            for (split, control, after, domain, *_), score in domains
        ],
        [(cell.split, metric, cell.control, score) for cell, score in splits],
    )


def pooled(cells: Sequence[Cell], domains: int) -> list[Cell]:
    """Each control's cells in a split as one corpus, if it has a cell for each of the domains."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.split, cell.control].append(cell)
    return [
        Cell(
            split,
            control,
            "",
            "",
            [list(chain(*parts)) for parts in zip(*(cell.draws for cell in own), strict=True)],
            joined([cell.targets for cell in own]),
        )
        for (split, control), own in groups.items()
        if len(own) == domains
    ]


def _captions(rows: pd.DataFrame) -> list[str]:
    return [caption for cell in rows["caption"] for caption in split_references(cell)]


def shuffled(captions: Sequence[str]) -> list[list[str]]:
    """Seeded rearrangements, in each of which no image keeps its own caption."""
    generator, draws = np.random.default_rng(0), []
    for _ in range(DRAWS):
        cycle = generator.permutation(len(captions))
        draws.append([captions[source] for source in np.roll(cycle, 1)[np.argsort(cycle)]])
    return draws


def wrong_domain(others: Sequence[Sequence[str]], count: int) -> list[list[str]]:
    """Seeded draws of `count` captions, from each of the other domains in turn."""
    generator = np.random.default_rng(0)
    pools = [others[turn % len(others)] for turn in range(DRAWS * count)]
    picks = [pool[int(generator.integers(len(pool)))] for pool in pools]
    return [picks[start : start + count] for start in range(0, len(picks), count)]


def most_typical(captions: Sequence[str], references: Sequence[str]) -> list[str]:
    """Distinct captions, the most like the references first: by words and by n-gram TF-IDF in turn."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    distinct, rankings = sorted(set(captions)), []
    for longest, weighted in ((1, False), (4, True)):
        vectorizer = TfidfVectorizer(
            tokenizer=lambda text: words(text) or [""],
            token_pattern=None,
            ngram_range=(1, longest),
            use_idf=weighted,
        )
        vectors = vectorizer.fit_transform([*distinct, *references])
        centre = np.asarray(vectors[len(distinct) :].mean(axis=0)).ravel()
        rankings.append(np.argsort(-(vectors[: len(distinct)] @ centre), kind="stable"))
    return list(dict.fromkeys(distinct[row] for rows in zip(*rankings, strict=True) for row in rows))


def constant_caption(scorer: Scorer, metric: str, ranked: Sequence[str], validation: Targets) -> str:
    """The caption that scores best when given to every validation image. Ties go to the more typical."""
    count, pairs = len(validation.references), sum(map(len, validation.references))
    costly = getattr(scorer[metric], "costly", "images" in extras(scorer[metric]))
    tried = ranked[: COSTLY_SHORTLIST if costly else max(SHORTLIST, SEARCH_PAIRS // pairs)]
    scorer.prepare(metric, ((caption, own) for caption in tried for own in validation.references))
    return max(tried, key=lambda caption: scorer.measure(metric, [caption] * count, validation)[0])


@dataclass(eq=False)
class Controls:
    """The controls that do not depend on a model. Each is scored once, for all the runs of a study."""

    table: pd.DataFrame
    """Indexed by id."""
    images: pd.DataFrame
    """Each id's `image` and `digest`, in the run that is being scored."""
    _baselines: dict[str, Scored] = field(default_factory=dict)
    _retrievals: dict[tuple[str, frozenset], Retrieval] = field(default_factory=dict)

    @cached_property
    def _training(self) -> pd.DataFrame:
        rows = self.table.astype({"category": "category"})
        rows = rows.loc[rows["split"] == "train", ["caption", "category"]]
        return rows.assign(caption=rows["caption"].map(split_references)).explode("caption")

    def targets(self, rows: pd.DataFrame, references: str = "caption") -> Targets:
        """What the captions of these rows' images are scored against. The rows are indexed by id."""
        images = Images(*self.images.loc[rows.index].to_numpy().T.tolist())
        return Targets(
            list(map(split_references, rows[references])), images, rows["category"].tolist(), self._training
        )

    @cached_property
    def _held_out(self) -> dict[tuple[str, str], pd.DataFrame]:
        rows = self.table[self.table["split"].isin(["validation", "test"])]
        return dict(iter(rows.groupby(["split", "domain"], sort=False)))

    @cached_property
    def _ranked(self) -> dict[str, list[str]]:
        train = self.table[self.table["split"] == "train"]
        return {
            domain: most_typical(_captions(rows), _captions(self._held_out["validation", domain]))
            for domain, rows in train.groupby("domain", sort=False)
            if ("validation", domain) in self._held_out
        }

    def _scored(self, scorer: Scorer, metric: str, cells: list[Cell]) -> Scored:
        return control_rows(scorer, metric, cells, pooled(cells, self.table["domain"].nunique()))

    def baselines(self, scorer: Scorer, metric: str) -> Scored:
        """The wrong-domain floor and the constant caption, which depend on the data alone."""
        if metric not in self._baselines:
            self._baselines[metric] = self._scored(scorer, metric, list(self._baseline_cells(scorer, metric)))
        return self._baselines[metric]

    def _baseline_cells(self, scorer: Scorer, metric: str) -> Iterator[Cell]:
        shortlists = [text for ranked in self._ranked.values() for text in ranked[:COSTLY_SHORTLIST]]
        scorer.prepare(metric, ((text, [text]) for text in shortlists))  # Together, they fill batches.
        constants = {
            domain: constant_caption(
                scorer, metric, ranked, self.targets(self._held_out["validation", domain])
            )
            for domain, ranked in self._ranked.items()
        }
        for (split, domain), rows in self._held_out.items():
            others = [
                _captions(other)
                for (its_split, its_domain), other in self._held_out.items()
                if its_split == split and its_domain != domain
            ]
            targets = self.targets(rows)
            if others:
                yield Cell(split, "wrong_domain", "", domain, wrong_domain(others, len(rows)), targets)
            if domain in constants:
                yield Cell(split, "constant", "", domain, [[constants[domain]] * len(rows)], targets)

    def retrieval(self, scorer: Scorer, metric: str, neighbours: Neighbours) -> Retrieval:
        """The two controls that look at the image. Runs with the same neighbours share them."""
        key = metric, frozenset((image, tuple(ids)) for image, ids in neighbours.items())
        if key not in self._retrievals:
            k, agreed = self._consensus(scorer, metric, neighbours)
            cells = [*self._retrieved("nearest_neighbour", neighbours, 1), *agreed]
            scored = self._scored(scorer, metric, cells)
            self._retrievals[key] = Retrieval(scored, self._items(scorer, metric, cells), k)
        return self._retrievals[key]

    def _retrieved(self, control: str, neighbours: Neighbours, k: int, fewest: int = 1) -> Iterator[Cell]:
        """Each image's consensus among its k nearest training images, in the domains where `fewest` are known."""
        for (split, domain), rows in self._held_out.items():
            if all(len(neighbours.get(image, ())) >= fewest for image in rows.index):
                captions = [self._agreed(tuple(neighbours[image][:k])) for image in rows.index]
                yield Cell(split, control, "", domain, [captions], self.targets(rows))

    @cached_property
    def _agreed(self) -> Callable[[tuple[str, ...]], str]:
        cells = self.table["caption"].to_dict()
        return cache(lambda ids: most_agreed([text for one in ids for text in split_references(cells[one])]))

    def _items(self, scorer: Scorer, metric: str, cells: Sequence[Cell]) -> dict[tuple, float]:
        return {
            (split, control, domain, image, product): score
            for split, control, _, domain, (captions,), targets in cells
            for (image, product), score in zip(
                self._held_out[split, domain]["product"].items(),
                scorer.measure(metric, captions, targets)[1],
                strict=True,
            )
        }

    def _consensus(
        self, scorer: Scorer, metric: str, neighbours: Neighbours
    ) -> tuple[int | None, list[Cell]]:
        """The k with the best mean over the domains' validation images, and its cells. Ties go to the smaller."""
        tried = {k: list(self._retrieved("consensus", neighbours, k, fewest=2)) for k in CONSENSUS}
        scores = {
            k: mean_scores(scorer, metric, [cell for cell in cells if cell.split == "validation"])
            for k, cells in tried.items()
        }
        best = max(filter(scores.get, scores), key=lambda k: fmean(scores[k]), default=None)
        return best, tried[best] if best else []
