"""Taking a domain out of a finished run of `experts`."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.catalogue.captioning import Trained
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.metrics.captions import Scorer
from alcie.results.held import stored_data
from alcie.results.manifests import Manifest
from alcie.results.run_files import read_state
from alcie.runner.jobs import score, start_run
from alcie.training.state import State


def _domain(trained: Trained, name: str) -> str:
    """The run's own spelling of a domain that can be removed."""
    run, domains = trained.folder, trained.manifest["data"]["domains"]
    if trained.settings.method != "experts" or trained.settings.selection == "joint":
        raise AlcieError(
            f"The domains of {run} share one set of weights, so none can be removed. Only the strategy experts "
            "keeps them apart. Train again with the others as data.order"
        )
    spelled = {domain.casefold(): domain for domain in domains}
    if (domain := spelled.get(" ".join(name.split()).casefold())) is None:
        raise AlcieError(f"{run} has no domain '{name}', only {', '.join(domains)}")
    if len(domains) == 1:
        raise AlcieError(f"'{domain}' is the only domain of {run}, so nothing would be left")
    return domain


def _without(state: State, phases: set[str], rows: pd.Index) -> State:
    """A history with only `rows`, numbered anew, and without `phases`. Its last phase is left to be captioned."""
    place = {row: at for at, row in enumerate(rows)}
    left = [phase for phase in state.phases if phase["after_domain"] not in phases]
    dropped = phases | {left[-1]["after_domain"]}
    losses = {after: loss for after, loss in state.general.get("losses", {}).items() if after not in phases}
    return replace(
        state,
        phase=len(left),
        phases=left,
        captions=[
            [split, after, place[row], *rest]
            for split, after, row, *rest in state.captions
            if row in place and after not in dropped
        ],
        buffers=[
            [after, place[row], *rest]
            for after, row, *rest in state.buffers
            if row in place and after not in phases
        ],
        general=state.general and state.general | {"losses": losses},
    )


def _manifest(stored: Manifest, dataset: Dataset, state: State) -> Manifest:
    phases = [phase["after_domain"] for phase in state.phases]
    manifest = {key: value for key, value in stored.items() if key not in ("updates", "last_phase")}
    if updates := {name: grown for name, grown in stored.get("updates", {}).items() if name in phases}:
        manifest |= {"updates": updates, "last_phase": phases[-1]}
    parent = {key: stored[key] for key in ("model", "strategy", "seed")}
    return manifest | {
        "data": stored["data"] | {"domains": list(dataset.domains), "fingerprint": dataset.fingerprint},
        "taught": parent | {"data": stored["data"]["fingerprint"]},
    }


def forget(run: str | Path, domain: str, out: str | Path, overrides: Mapping[str, Any] | None = None) -> Path:
    """Make the new folder `out` a copy of the run without a domain's expert, router sums, rows and images.

    The other domains are captioned and scored again. `overrides` may set `device` and `cache`.
    """
    if other := (overrides or {}).keys() - {"device", "cache"}:
        raise AlcieError(f"'{min(other)}' is the run's own; only device and cache can be set")
    trained, out = Trained(run, overrides), Path(out)
    domain, run, stored = _domain(trained, domain), trained.folder, trained.manifest
    if out.exists() or (out.resolve().parent.parent / "study.json").is_file():
        raise AlcieError(f"{out} exists, or is among a study's runs. Name a new folder outside them")
    given = validate(Parameters, dict(trained.parameters) | stored["scoring"])
    (scorer := Scorer(given.metrics, given.bertscore, given.cache, given.device, given.clipscore)).check()
    (old, neighbours), about = stored_data(run), stored["data"]
    table, domains = old[old["domain"] != domain], tuple(name for name in about["domains"] if name != domain)
    dataset = Dataset(
        table.reset_index(drop=True), domains, about["name"], about["synthetic"], about["split_by"]
    )
    updates = {name for name, grown in stored.get("updates", {}).items() if domain in grown}
    state = _without(read_state(run, old), {domain, *updates}, table.index)

    from alcie.methods.experts import Experts
    from alcie.models.weights import set_weights
    from alcie.runner.finishing import finish
    from alcie.training.checkpoints import Checkpoint

    model = start_run(given, trained.settings, dataset)
    model.restore(run, stored)
    assert isinstance(model.method, Experts)
    model.method.remove(domain)
    set_weights(
        model.captioner, model.method.expert(domains[-1]), "of an expert"
    )  # It may hold the removed one.
    model.decoding = model.decoding.model_copy(update={"max_new_tokens": stored["max_new_tokens"]})
    model.resume(Checkpoint(None, model, state=state))
    model.samples.prepare(texts=False)
    model.caption(state.phases[-1]["after_domain"], domains)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".forget", dir=out.parent) as scratch:
        (folder := Path(scratch) / "run").mkdir()
        finish(model, folder, _manifest(stored, dataset, state), neighbours, folder / "held")
        score(folder, scorer)
        folder.rename(out)
    return out
