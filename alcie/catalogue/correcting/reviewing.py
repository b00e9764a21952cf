"""One review: which photograph is next, and what has been answered. Every tab shares it."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from alcie.base.bars import counted
from alcie.base.errors import AlcieError
from alcie.catalogue.correcting.answers import Answers, Suggestion
from alcie.catalogue.correcting.photographs import Photograph, digest_of
from alcie.catalogue.correcting.suggesters import Suggester
from alcie.catalogue.doubts import in_plain_words
from alcie.data.cells import LONGEST_CAPTION, split_references, tidy_text
from alcie.data.images import inspect
from alcie.results.verdict import Verdict

State = dict[str, Any]
"""All that a tab shows, as JSON."""
BATCH = 16
PATIENCE = 5.0
"""Seconds. If all photographs can be prepared this quickly, the first one is chosen among all."""
_UPCOMING, _LISTED = 3, 50


class Conflict(AlcieError):
    """A tab acted on what is no longer so."""

    def __init__(self, message: str, state: State) -> None:
        super().__init__(message)
        self.state = state


def _batches(photographs: Sequence[Photograph]) -> list[Sequence[Photograph]]:
    return [photographs[at : at + BATCH] for at in range(0, len(photographs), BATCH)]


def _item(photograph: Photograph, caption: str, note: str = "") -> dict[str, str]:
    return {"key": photograph.key, "name": photograph.name, "caption": caption, "note": note}


class Review:
    """The command's thread calls `prepare`, `settle`, `suggestions` and `end`. The server's threads call the rest."""

    def __init__(
        self,
        photographs: Sequence[Photograph],
        suggester: Suggester,
        answers: Answers,
        title: str,
        verdict: Verdict,
        unreadable: Sequence[str] = (),
    ) -> None:
        self._photographs, self._suggester = {one.key: one for one in photographs}, suggester
        self._answers, self._lock = answers, threading.RLock()
        self._approved = {one.key: one.approved for one in photographs if one.approved}
        self._strays = {
            digest_of(key): answer.caption
            for key, answer in answers.standing.items()
            if answer.caption and key not in self._photographs
        }
        """By digest, the captions of photographs that are no longer listed, or have other facts now."""
        self._frame = {
            "title": title,
            "verdict": verdict._asdict(),
            "learns": suggester.learns,
            "unreadable": {"count": len(unreadable), "first": list(unreadable[:_LISTED])},
        }
        self._ready: set[str] = set()
        self._order: list[Photograph] = []
        self._problem, self._outcome = "", list[tuple[str, str]]()
        self.finishing, self.told = threading.Event(), threading.Event()
        """Set once the person has asked to finish, and once a tab has been told the outcome."""

    @property
    def left_out(self) -> str:
        """What to say of captions whose photographs have gone, if any have."""
        gone = self._strays.keys() - set(map(digest_of, self._photographs))
        words = f"{len(gone):,} saved caption(s) belong to photographs that are no longer listed."
        return f"{words} They stay in {self._answers.file}, but are not learned." if gone else ""

    def _caption(self, key: str) -> str:
        answer = self._answers.standing.get(key)
        return (answer and answer.caption) or self._approved.get(key, "")

    def _is_waiting(self, key: str) -> bool:
        return key not in self._answers.standing and key not in self._approved

    def _teach(self, keys: Sequence[str]) -> None:
        self._suggester.teach(
            [(self._photographs[key], self._caption(key)) for key in keys if key in self._ready]
        )

    def _admit(self, photographs: Sequence[Photograph]) -> None:
        with self._lock:
            self._ready.update(one.key for one in photographs)
            self._teach([one.key for one in photographs if self._caption(one.key)])
        self.settle()

    def _reorder(self) -> None:
        with self._lock:
            ready = [one for key, one in self._photographs.items() if key in self._ready]
            waiting = [one for one in ready if self._is_waiting(one.key)]
            answered = [one for one in ready if not self._is_waiting(one.key)]
        self._order = [*(self._suggester.order(waiting, answered) if waiting else ()), *answered]

    def prepare(self) -> None:
        """Have the model look at every photograph, those with a caption first. Answering can begin before the end."""
        with self._lock:
            done = [one for key, one in self._photographs.items() if self._caption(key)]
            rest = [one for key, one in self._photographs.items() if not self._caption(key)]
        for batch in counted(_batches(done), "approved photographs", len(done)):
            self._suggester.prepare(batch)
        self._admit(done)
        started, due = time.monotonic(), self._suggester.enough
        for batch in counted(_batches(rest), "photographs to look at", len(rest)):
            self._suggester.prepare(batch)
            self._admit(batch)
            if (count := len(self._ready) - len(done)) >= due and time.monotonic() - started > PATIENCE:
                self._reorder()
                due = 2 * count
            elif self._order:
                self._order.extend(batch)
        self._reorder()

    def settle(self) -> None:
        """Let the model do what can wait."""
        with self._lock:
            self._suggester.settle()

    def captions(self) -> dict[str, str]:
        """Each approved caption, by key."""
        with self._lock:
            keys = (self._answers.standing.keys() & self._photographs.keys()) | self._approved.keys()
            return {key: caption for key in keys if (caption := self._caption(key))}

    def suggestions(self) -> dict[str, Suggestion]:
        """By key: what the person saw when they answered, or else what the model suggests now."""
        found = {key: Suggestion(caption, 1.0, "") for key, caption in self._approved.items()}
        found |= {key: answer.suggestion for key, answer in self._answers.standing.items() if answer.caption}
        rest = [one for key, one in self._photographs.items() if key not in found]
        for batch in counted(_batches(rest), "suggestions for the table", len(rest)):
            with self._lock:
                offers = self._suggester.offer(batch)
            found |= {one.key: offer.suggestion for one, offer in zip(batch, offers, strict=True)}
        return found

    def by_row(self, by_key: Mapping[str, Any]) -> dict[int, Any]:
        """The same for each of the products, in their order."""
        keys = {row: key for key, one in self._photographs.items() for row in one.rows if key in by_key}
        return {row: by_key[keys[row]] for row in sorted(keys)}

    def end(self, outcome: Sequence[tuple[str, str]] = (), problem: str = "") -> None:
        """Say what finishing has made. After a problem, the review goes on."""
        with self._lock:
            self._outcome, self._problem = list(outcome), problem
            if problem:
                self.finishing.clear()

    def locator(self, key: str) -> str:
        """Where a listed photograph is, or one that the run holds. A file that has been replaced is neither."""
        one = self._photographs.get(key) or self._suggester.stored.get(key)
        if not (one and one.image):
            raise AlcieError("This review has no such photograph.")
        if digest_of(key) not in (inspect(one.image).digest, one.image[-64:]):
            raise AlcieError(f"{one.name} has changed since the review started. Repeat the command.")
        return one.image

    def _waiting(self) -> Iterator[Photograph]:
        return (one for one in self._order if self._is_waiting(one.key))

    def _card(self, one: Photograph) -> State:
        (suggestion, drew_on), answer = self._suggester.offer([one])[0], self._answers.standing.get(one.key)
        if answer and answer.caption:  # The model has been told since.
            suggestion = answer.suggestion
        return {
            **_item(one, self._caption(one.key)),
            "earlier": self._strays.get(digest_of(one.key)) or one.caption,
            "facts": list(one.facts.items()),
            "seen": answer.number if answer else 0,
            "suggested": suggestion.text,
            "confidence": suggestion.confidence,
            "review": suggestion.review,
            "doubts": in_plain_words(suggestion.review),
            "similar": [
                _item(own, split_references(own.caption)[0]) for own in drew_on if own.key != one.key
            ],
        }

    def _last(self) -> State | None:
        for answer in reversed(self._answers.history):
            if one := self._photographs.get(answer.key):
                return _item(one, answer.caption) | {"seen": answer.number}
        return None

    def _skipped(self) -> list[str]:
        return [key for key in self._answers.standing if key in self._photographs and not self._caption(key)]

    def state(self, key: str = "") -> State:
        """With the card of that photograph, or else of the next one."""
        with self._lock:
            counts = {"total": len(self._photographs), "ready": len(self._ready)}
            counts |= {"approved": len(self.captions()), "skipped": len(self._skipped())}
            one = self._photographs[key] if key in self._ready else next(self._waiting(), None)
            if self.finishing.is_set():
                stage, one = "finished" if self._outcome else "finishing", None
            elif one:
                stage = "reviewing"
            else:
                stage = (
                    "answered" if counts["approved"] + counts["skipped"] == counts["total"] else "preparing"
                )
            if stage == "finished":
                self.told.set()
            state = {"stage": stage, "counts": counts, "card": one and self._card(one), "last": self._last()}
            return self._frame | state | {"problem": self._problem, "outcome": self._outcome}

    def upcoming(self, after: str) -> list[dict[str, str]]:
        """The next few photographs besides that one, with their suggestions as they stand."""
        with self._lock:
            some = list(islice((one for one in self._waiting() if one.key != after), _UPCOMING))
            offers = self._suggester.offer(some)
            return [_item(one, offer.suggestion.text) for one, offer in zip(some, offers, strict=True)]

    def search(self, text: str) -> State:
        """The answers whose caption or name has this text, the latest first."""
        with self._lock:
            keys = [*(answer.key for answer in reversed(self._answers.history)), *self._approved]
            words, photographs = tidy_text(text).casefold(), self._photographs
            pairs = [
                (photographs[key], self._caption(key)) for key in dict.fromkeys(keys) if key in photographs
            ]
        found = [
            _item(one, caption, "" if caption else "Skipped")
            for one, caption in pairs
            if words in f"{one.name} {caption}".casefold()
        ]
        return {"count": len(found), "latest": found[:_LISTED]}

    def _begin_change(self) -> None:
        if self.finishing.is_set():
            raise Conflict("The review is being finished.", self.state())
        self._problem = ""

    def answer(self, key: str, seen: int, caption: str, shown: Suggestion) -> State:
        """Store a caption, or with none a skip, and then learn it. It replaces only what the tab has `seen`."""
        if key not in self._photographs:
            raise AlcieError("This review has no such photograph. Reload the page.")
        if len(caption := tidy_text(caption)) > LONGEST_CAPTION:
            raise AlcieError(f"A caption has at most {LONGEST_CAPTION:,} characters.")
        with self._lock:
            self._begin_change()
            standing = self._answers.standing.get(key)
            if caption != self._caption(key) if caption else self._is_waiting(key):
                if standing and standing.caption and standing.number != seen:
                    message = (
                        f"Another tab has saved “{standing.caption}” for it. Save again to replace that."
                    )
                    raise Conflict(message, self.state(key))
                self._answers.add(key, self._photographs[key].name, caption, shown)
                self._teach([key] if caption else [])
            return self.state()

    def undo(self, key: str, seen: int) -> State:
        """Take back the latest answer, if it is the one that the tab has seen, and show its photograph again."""
        with self._lock:
            self._begin_change()
            if not (last := self._last()) or (last["key"], last["seen"]) != (key, seen):
                raise Conflict("Another tab has changed the latest answer.", self.state())
            self._answers.undo([self._answers.standing[key]])
            self._teach([key])
            return self.state(key)

    def again(self) -> State:
        """Put the skipped photographs back in line."""
        with self._lock:
            self._begin_change()
            self._answers.undo([self._answers.standing[key] for key in self._skipped()])
            return self.state()

    def ask_to_finish(self) -> State:
        """No answer changes from here on."""
        with self._lock:
            self._problem = ""
            self.finishing.set()
            return self.state()
