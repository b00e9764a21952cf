"""A run that goes on from a finished one. How their datasets differ says what it learns, and what it forgets."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError, Damaged
from alcie.base.layout import CHECKPOINT, UNTRAINED
from alcie.data import Dataset
from alcie.results import approved as approvals
from alcie.results.folders import read_manifest
from alcie.results.held import stored_data
from alcie.results.identity import Manifest, difference
from alcie.results.manifests import refuse
from alcie.results.run_files import FAULTS, read_state
from alcie.training.state import State
from alcie.training.updates import Update

if TYPE_CHECKING:
    from alcie.training.loop import Phase
    from alcie.training.run import Run


def check_out(out: Path, manifest: Manifest | None = None) -> None:
    """`out` must be new, empty, or the run of this `manifest`, cut short or finished."""
    if out.resolve().parent.name == "runs" and (out.resolve().parents[1] / "study.json").is_file():
        raise AlcieError(
            f"{out} is among a study's runs, which all share their data. Name a folder outside it"
        )
    try:
        stored = read_manifest(out / "manifest.json")
    except Damaged:  # It may be another program's.
        stored = {}
    if not stored and (out.is_file() or any(out.glob("[!.]*"))):
        raise AlcieError(f"{out} is not empty. Name a new folder")
    # Images that another run has left would stay in this one.
    if stored and (stored["finished"] or (out / CHECKPOINT).is_file() or (out / "held").is_dir()):
        if "taught" not in stored or (manifest and stored["taught"] != manifest["taught"]):
            raise AlcieError(f"{out} holds another run. Name a new folder")
        if manifest and (change := difference(stored, manifest)):
            raise refuse(out, change)
        if manifest and stored["format"] > 2 and stored.get("approved") != manifest.get("approved"):
            raise refuse(out, "other approved captions")


@dataclass(frozen=True)
class Parent:
    """The finished run, whose folder is only read. Each method takes the dataset of the run that is to be."""

    folder: Path
    manifest: Manifest
    updates: tuple[Update, ...] = ()
    """What is to be learned of its own domains."""
    approved: pd.DataFrame | None = None
    """The approved captions of the run that is to be."""

    @cached_property
    def _stored(self) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        return stored_data(self.folder)

    def lost(self, dataset: Dataset) -> pd.DataFrame:
        """The rows to forget."""
        return self._stored[0][~self._stored[0]["id"].isin(dataset.table["id"])]

    def hand_over(self, run: "Run") -> None:
        """Give the run what this one has learned, less what can be taken out of the rows that it lacks."""
        from alcie.methods.derpp import Derpp
        from alcie.methods.experts import Experts

        run.restore(self.folder, self.manifest)
        if (lost := self.lost(run.dataset)).empty:
            return
        run.captioner.forget(set(lost["id"]))
        if isinstance(run.method, Derpp):
            run.method.follow_dataset(run)
        for domain in self.removed(run.dataset) if isinstance(run.method, Experts) else ():
            run.method.remove(run, domain)

    def neighbours(self, dataset: Dataset) -> dict[str, list[str]]:
        """Its held-out images' nearest training ids, but for those that can or must be found again."""
        table, lost = dataset.table, self.lost(dataset).query("split == 'train'")
        partly_held = table["domain"][(table["split"] == "train") & (table["image"] == "")]
        again = table["domain"].isin(lost["domain"]) & ~table["domain"].isin(partly_held)
        images, gone = set(table["id"][~again]), set(lost["id"])
        known = {image: [one for one in ids if one not in gone] for image, ids in self._stored[1].items()}
        return {image: ids for image, ids in known.items() if ids and image in images}

    def tables(self) -> dict[str, pd.DataFrame]:
        """CSV files for the run's folder."""
        return {} if self.approved is None or self.approved.empty else {approvals.FILE: self.approved}

    @property
    def domains(self) -> list[str]:
        """In the order learned."""
        return list(self.manifest["data"]["domains"])

    def added(self, dataset: Dataset) -> list[str]:
        """The domains that get a phase each, after the updates."""
        return [domain for domain in dataset.domains if domain not in self.domains]

    def removed(self, dataset: Dataset) -> list[str]:
        """The domains to forget."""
        return [domain for domain in self.domains if domain not in dataset.domains]

    def lessons(self, dataset: Dataset) -> list[np.ndarray]:
        """The training rows of each new phase."""
        added = [dataset.rows(domain, "train") for domain in self.added(dataset)]
        return [*(update.rows for update in self.updates), *added]

    def _grown(self, dataset: Dataset) -> dict[str, list[str]]:
        """The domains of each update, old and new."""
        domains = dataset.table["domain"]
        new = {update.name: domains.iloc[update.rows].unique().tolist() for update in self.updates}
        return dict(self.manifest.get("updates", {}) | new)

    def state(self, dataset: Dataset) -> State:
        """The history that the run inherits."""
        state, removed = read_state(self.folder, dataset.table), set(self.removed(dataset))
        updates = [name for name, domains in self._grown(dataset).items() if removed & {*domains}]
        if not (taught := set(self.lost(dataset).query("split == 'train'")["domain"])):
            return state
        return _without(state, {*removed, *updates}, taught, dataset.domains[-1])

    def phases(self, dataset: Dataset, state: State) -> list["Phase"]:
        """Those of `state`, and then the new ones.

        The last old phase captions the held-out images that it has not seen, which gives their scores before learning.
        """
        from alcie.training.loop import Phase

        domains, grown, known = dataset.domains, self._grown(dataset), len(self.domains)
        return [
            *(Phase((phase["after_domain"],), domains) for phase in state.phases),
            *(Phase(tuple(grown[update.name]), domains[:known], update) for update in self.updates),
            *(Phase((name,), domains[: known + at]) for at, name in enumerate(self.added(dataset), 1)),
        ]

    def lineage(self, dataset: Dataset) -> dict[str, Any]:
        """What the run's manifest says of its parent and its updates."""
        parent = {key: self.manifest[key] for key in ("model", "strategy", "seed")}
        record: Manifest = {"taught": parent | {"data": self.manifest["data"]["fingerprint"]}}
        names = [phase["after_domain"] for phase in self.state(dataset).phases]
        names += [*(update.name for update in self.updates), *self.added(dataset)]
        if updates := {name: domains for name, domains in self._grown(dataset).items() if name in names}:
            record |= {"updates": updates, "last_phase": names[-1]}
        for table in self.tables().values():
            record["approved"] = hashlib.sha256(table.to_csv(index=False).encode()).hexdigest()[:16]
        return record


def _without(state: State, gone: set[str], taught: set[str], last_domain: str) -> State:
    """A history without some phases, and without the captions that may repeat what the domains `taught` it.

    The last phase that is left stands for the stored weights: it takes the final buffer, and is captioned again.
    """
    names = [UNTRAINED, *(phase["after_domain"] for phase in state.phases)]
    # Joint training has one phase for all domains, which is named after the last.
    left = [phase for phase in state.phases if phase["after_domain"] not in gone]
    *earlier, final = left or [state.phases[-1] | {"after_domain": last_domain}]
    first, last = min(names.index(name) if name in names else 1 for name in taught), final["after_domain"]
    # The untrained model already has the first phase's vocabulary.
    captioned = set(names[:first] if first > 1 else ()) - {last}
    losses = {after: loss for after, loss in state.general.get("losses", {}).items() if after not in gone}
    return replace(
        state,
        phase=len(earlier) + 1,
        phases=[*earlier, {key: value for key, value in final.items() if key not in FAULTS}],
        captions=[entry for entry in state.captions if entry[1] in captioned],
        buffers=[
            *(entry for entry in state.buffers if entry[0] not in {*gone, last}),
            *([last, *entry] for after, *entry in state.buffers if after == names[-1]),
        ],
        general=state.general and state.general | {"losses": losses},
    )
