"""`alcie forget`: taking a domain out of a finished run of `experts`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.base.layout import FORMAT
from alcie.base.validation import validate
from alcie.catalogue.captioning import Trained
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.methods import build_method
from alcie.results.held import stored_data
from alcie.results.identity import Manifest
from alcie.results.trust import trusted_settings
from alcie.runner.jobs import Job
from alcie.runner.parents import Parent, check_out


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


def _manifest(stored: Manifest, dataset: Dataset, domain: str) -> Manifest:
    """The parent's, for a run that has yet to be written and does not name the domain."""
    settings = dict(stored["data"]["settings"])
    if settings.get("order"):
        settings["order"] = [name for name in settings["order"] if name.casefold() != domain.casefold()]
    if isinstance(settings.get("domains"), dict):
        settings["domains"] = {name: own for name, own in settings["domains"].items() if name != domain}
    data = {"domains": list(dataset.domains), "fingerprint": dataset.fingerprint, "settings": settings}
    kept = {key: value for key, value in stored.items() if key not in ("updates", "last_phase", "files")}
    return kept | {"format": FORMAT, "data": stored["data"] | data, "finished": False}


def _traces(trained: Trained, domain: str) -> list[str]:
    """A sentence for each way in which other experts' weights have learned from the domain."""
    from alcie.methods.experts import Experts
    from alcie.models.weights import read_tensors

    method, updates = build_method(trained.settings), trained.manifest.get("updates", {})
    assert isinstance(method, Experts)
    method.restore(read_tensors(trained.folder / "method.safetensors"), "cpu")
    phases = read_csv(trained.folder / "phases.csv")["after_domain"].tolist()
    since = phases[phases.index(domain) + 1 :]
    started = [name for name in since if name not in updates and method.start != "fresh"]
    replayed = [own for name in since for own in updates.get(name, [name]) if own != domain]
    ways = {
        "started from its weights": [name for name in started if domain in method.origins(name)],
        "may have started from its weights": [name for name in started if not method.origins(name)],
        "replayed its stored samples": replayed if trained.settings.has_memory else [],
    }
    return [
        f"The expert(s) of {', '.join(map(repr, dict.fromkeys(names)))} {how}. What they learned that way stays, "
        "until a run is trained without the domain."
        for how, names in ways.items()
        if names
    ]


def forget(
    run: str | Path,
    domain: str,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    trust_code: bool = False,
) -> str:
    """Make `out` a copy of the run without a domain, and say what is gone and what stays.

    The other domains are captioned and scored again. `overrides` may set `device` and `cache`.
    """
    if other := (overrides or {}).keys() - {"device", "cache"}:
        raise AlcieError(f"'{min(other)}' is the run's own; only device and cache can be set")
    trained, out = Trained(run, overrides, trust_code), Path(out)
    domain, stored = _domain(trained, domain), trained.manifest
    settings = trusted_settings(trained.folder, stored, trust_code, ["metrics"])
    decoding = settings.decoding.model_copy(update={"max_new_tokens": stored["max_new_tokens"]})
    old, about = stored_data(trained.folder)[0], stored["data"]
    table = old[old["domain"] != domain].reset_index(drop=True)
    domains = tuple(name for name in about["domains"] if name != domain)
    dataset = Dataset(table, domains, about["name"], about["synthetic"], about["split_by"])
    parent = Parent(trained.folder, stored)
    check_out(out, manifest := _manifest(stored, dataset, domain) | parent.lineage(dataset))
    parameters = validate(Parameters, dict(trained.parameters) | stored["scoring"] | {"out": out})
    job = Job(parameters, dataset, replace(settings, decoding=decoding), manifest, parent=parent)
    job.scorer.check()
    job.carry_out()
    return "\n".join(
        [
            f"{out} is the run without '{domain}'. Gone are its expert, its router sums, its {len(old) - len(table):,} "
            "rows and their images, the tokens that only its captions had brought, and the captions written since.",
            *(_traces(trained, domain) or ["No other expert's weights have learned from it."]),
            f"{trained.folder} still holds all of it, as does any export of that run. The cache keeps its features.",
        ]
    )
