"""What a run tells its tracker: losses as it trains, captions after each phase, and scores at the end."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import pandas as pd

from alcie.base.files import read_csv, read_json, write_json, write_text
from alcie.base.layout import UNTRAINED, shown_name
from alcie.training.run import Run
from alcie.training.state import State
from alcie.training.trackers import CLIENTS, Client, Entry, Point

log = logging.getLogger(__name__)
_OFTEN = 5.0
"""Seconds between two sendings of the losses."""
_SHOWN = 3
"""Captions for each domain."""


class Tracker:
    """Follows a run. After its client's first failure it warns, and sends no more. With no `kind` it is idle."""

    def __init__(self, kind: str | None, study: Path, folder: Path) -> None:
        self._kind, self._study, self._folder = kind, study, folder
        self._client: Client | None = None
        self._sent, self._captioned, self._when = 0, 0, 0.0
        self._steps: dict[str, int] = {}
        self._record = folder / "tracker" / f"{kind}.json"
        """The steps and phases that have been sent, so that a run that resumes sends none of them again."""

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if client := self._client:
            with self._guard():
                if not error:
                    client.curves(self._scores())
                client.close(finished=not error)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            advice = f"; try `pip install {self._kind}`" if isinstance(error, ImportError) else ""
            name = shown_name(self._folder)
            log.warning(
                "%s: the tracker %s failed, and the run goes on (%r%s)", name, self._kind, error, advice
            )
            client, self._client = self._client, None
            with suppress(Exception):
                if client:
                    client.close(finished=False)

    def follow(self, run: Run, state: State | None = None) -> None:
        """Open the client. `state` is a finished run's, which `run` goes on from."""
        if not self._kind:
            return
        self._run, self._captioned = run, len(state.phases) if state else 0
        with self._guard():
            known = self._folder / "tracker" / f"{self._kind}.txt"
            known.parent.mkdir(exist_ok=True)
            own = {"strategy": run.settings.strategy, "seed": run.settings.seed, **run.settings.parameters()}
            settings = pd.json_normalize(own).to_dict("records")[0]
            known_as = known.read_text() if known.is_file() else None
            if self._record.is_file():
                self._sent, self._captioned = read_json(self._record)
            entry = Entry(self._study.resolve(), shown_name(self._folder), known.parent, settings, known_as)
            self._client = CLIENTS[self._kind](entry)
            write_text(known, self._client.id)
            run.watchers["tracker"] = lambda *_: self.catch_up()

    def let_go(self) -> None:
        """Send the last captions, and drop the run, so that its model is not held while it is scored."""
        if client := self._client:
            names = [UNTRAINED, *(phase["after_domain"] for phase in self._run.state.phases)]
            with self._guard():
                self._steps = dict(zip(names, self._ends(), strict=True))
                self._send_captions(client)
        vars(self).pop("_run", None)

    def catch_up(self) -> None:
        """Send this phase's steps that have not been sent, such as those of a first phase that another run trained."""
        if not (client := self._client):
            return
        state, schedule = self._run.state, self._run.schedule
        if time.monotonic() - self._when < _OFTEN and state.step < len(schedule.steps):
            return
        before, points = self._ends()[-1], list[Point]()
        cuts = [0, *accumulate(sum(map(len, batches)) for batches in schedule.steps[: state.step])]
        for step in range(max(self._sent - before, 0) + 1, state.step + 1):
            points.append(("loss/training", before + step, fmean(state.losses[cuts[step - 1] : cuts[step]])))
            if step % schedule.per_epoch == 0:
                loss = state.validation[step // schedule.per_epoch - 1]
                points.append(("loss/validation", before + step, loss))
        with self._guard():
            self._send_captions(client)
            client.curves(points)
            self._sent = max(self._sent, before + state.step)
            write_json(self._record, [self._sent, self._captioned])
        self._when = time.monotonic()

    def _ends(self) -> list[int]:
        """The optimiser steps at the start, and after each finished phase."""
        return [0, *accumulate(phase["steps"] for phase in self._run.state.phases)]

    def _send_captions(self, client: Client) -> None:
        state = self._run.state
        for number in range(self._captioned, len(state.phases)):
            table = state.caption_table(self._run.dataset.table)
            table = table[table["after_domain"] == state.phases[number]["after_domain"]]
            table = table[
                table["split"] == table["split"].max()
            ]  # Validation images, if they were captioned.
            shown = table.groupby("test_domain").head(_SHOWN).drop(columns="truncated")
            client.captions(self._ends()[number + 1], shown)
            self._captioned = number + 1
            write_json(self._record, [self._sent, self._captioned])

    def _scores(self) -> list[Point]:
        scores = read_csv(self._folder / "scores.csv")
        # MLflow refuses other signs in a name, and a slash would add a level.
        domains = [re.sub(r"[^\w -]", "_", domain) for domain in scores["test_domain"]]
        return [
            (f"{row.split} {row.metric}/{domain}", self._steps[row.after_domain], row.score)
            for row, domain in zip(scores.itertuples(), domains, strict=True)
        ]
