"""`alcie forget`: taking products or a domain out of a finished run."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.base.frames import kept_files
from alcie.base.layout import FORMAT
from alcie.base.validation import validate
from alcie.catalogue.additions import as_given
from alcie.catalogue.captioning import Trained
from alcie.config.kernel import KernelSettings
from alcie.config.schema import Parameters
from alcie.data import SPLITS, Dataset, split_references
from alcie.data.cells import clean_cells
from alcie.data.domains import some
from alcie.data.images import unsealed
from alcie.methods import build_method
from alcie.models.features import drop_keys
from alcie.results.approved import read_approved
from alcie.results.folders import require_files
from alcie.results.held import keeps_images, stored_data
from alcie.results.identity import Manifest
from alcie.results.trust import trusted_settings
from alcie.runner.jobs import Job
from alcie.runner.parents import Parent, check_out

_OF_ONE_FOLDER = ("updates", "last_phase", "files", "approved", "declined", "on_trial")


def _is_kernel(trained: Trained) -> bool:
    return isinstance(trained.settings.model, KernelSettings)


def _domain(trained: Trained, name: str) -> str:
    """The run's own spelling of a domain that can be removed."""
    run, domains = trained.folder, trained.manifest["data"]["domains"]
    apart = trained.settings.method == "experts" and trained.settings.selection != "joint"
    if not (apart or _is_kernel(trained)):
        raise AlcieError(
            f"The domains of {run} share one set of weights, so none can be removed. Only the kind kernel and the "
            "strategy experts keep them apart. Train again with the others as data.order"
        )
    spelled = {domain.casefold(): domain for domain in domains}
    if (domain := spelled.get(" ".join(name.split()).casefold())) is None:
        raise AlcieError(f"{run} has no domain '{name}', only {', '.join(domains)}")
    if len(domains) == 1:
        raise AlcieError(f"'{domain}' is the only domain of {run}, so nothing would be left")
    return domain


def _names(rows: pd.DataFrame) -> list[pd.Series]:
    return [rows["product"], rows["id"], as_given(rows, "product"), as_given(rows, "id")]


def _rows_of(products: Sequence[str], rows: pd.DataFrame, run: Path) -> pd.Series:
    """Which rows belong to the products. Each goes by its own name, or by the id of one of its images."""
    names = _names(rows)
    chosen: list[str] = []
    for name in map(str.strip, products):
        found: list[str] = next(
            (rows["product"][own == name].unique().tolist() for own in names if (own == name).any()), []
        )
        if not found:
            examples = some(rows["product"].unique().tolist(), most=3)
            raise AlcieError(f"{run} has no product {name!r}. Its held.csv names them: {examples}")
        if found[1:]:
            raise AlcieError(f"{name!r} stands for several products of {run}. Name one of {some(found)}")
        chosen += found
    filed = rows["domain"] + "/" + as_given(rows, "product")  # Later photographs lack the domain's name.
    return filed.isin(filed[rows["product"].isin(chosen)])


def _left(old: pd.DataFrame, about: Manifest, domain: str | None) -> Dataset:
    domains = tuple(name for name in about["domains"] if name != domain)
    dataset = Dataset(
        old.reset_index(drop=True), domains, about["name"], about["synthetic"], about["split_by"]
    )
    for name, split in ((name, split) for name in domains for split in SPLITS):
        if not len(dataset.rows(name, split)):
            raise AlcieError(
                f"'{name}' would have no {split} image left. Teach it more products first, or remove it with --domain"
            )
    return dataset


def _manifest(stored: Manifest, dataset: Dataset, domain: str | None) -> Manifest:
    """The parent's, for a run that has yet to be written and does not name the domain."""
    settings = dict(stored["data"]["settings"])
    if domain and settings.get("order"):
        settings["order"] = [name for name in settings["order"] if name.casefold() != domain.casefold()]
    if isinstance(settings.get("domains"), dict):
        settings["domains"] = {name: own for name, own in settings["domains"].items() if name != domain}
    data = {"domains": list(dataset.domains), "fingerprint": dataset.fingerprint, "settings": settings}
    kept = {key: value for key, value in stored.items() if key not in _OF_ONE_FOLDER}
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


def _in_the_model(trained: Trained, gone: pd.DataFrame, domain: str | None) -> list[str]:
    """What the new run's model still has of the rows."""
    settings = trained.settings
    if _is_kernel(trained):
        if trained.manifest["capacity"] is None:
            return ["The model is fitted anew, and is that of a run that never saw it."]
        return [
            "The model is fitted anew on the other images that it holds. Its place in the memory stays empty."
        ]
    if domain:
        traces = _traces(trained, domain) or ["No other expert's weights have learned from it."]
        return [
            "Gone too are its expert, its router sums, and the tokens that only its captions had brought.",
            *traces,
        ]
    if not (gone["split"] == "train").any():
        return ["The model was never trained on it."]
    holder = "What the model was fitted to may" if settings.model.fitted else "The trained weights"
    return [f"{holder} still hold what was learned from it, until a run is trained without it."]


def _shared(gone: pd.DataFrame, left: pd.DataFrame, out: Path) -> list[str]:
    """What a search of `out` would still find."""
    texts = set(gone["caption"].map(split_references).explode())
    alike = left["digest"].isin(gone["digest"]) | ~left["caption"].map(split_references).map(
        texts.isdisjoint
    ).astype(bool)
    said = []
    if others := left["product"][alike].unique().tolist():
        said.append(f"Other products have the same photograph or caption, and keep it: {some(others)}.")
    elif written := read_csv(out / "captions.csv")["caption"].isin(texts).sum():
        said.append(f"In captions.csv, the model writes the same words for {written:,} other image(s).")
    if (
        namesakes := left["product"][as_given(left, "product").isin(as_given(gone, "product"))]
        .unique()
        .tolist()
    ):
        said.append(f"Other domains have products of the same name, which stay: {some(namesakes)}.")
    return said


def _keys(rows: pd.DataFrame) -> set[str]:
    """What the cache files the rows' images and texts under."""
    return {*rows["digest"], *rows["caption"], *rows["caption"].map(split_references).explode()}


def _texts(cell: Any) -> Iterator[str]:
    if isinstance(cell, str):
        yield cell
    for inner in cell.values() if isinstance(cell, dict) else cell if isinstance(cell, list) else ():
        yield from _texts(inner)


def _folded(cells: Iterable[str]) -> set[str]:
    return {text.casefold() for cell in cells for text in split_references(cell)} - {""}


def _drop_frames(cache: Path, gone: pd.DataFrame, left: pd.DataFrame) -> None:
    """Delete the copies of DataFrames that list the rows, and of their images. Giving a frame again copies it anew.

    An id counts only in a table that has some of the run's captions, since another shop may number its rows alike.
    """
    tables, images = kept_files(cache)
    digests = set(gone["digest"]) - set(left["digest"])
    images = [file for file in images if unsealed(file.read_bytes())[1] in digests]
    names = _folded(name for own in _names(gone) for name in own)
    captions = _folded(gone["caption"])
    others, files = _folded(left["caption"]), _folded(map(str, images))
    for file in tables:
        rows = list(map(json.loads, file.read_bytes().splitlines()))
        written = set(_texts(rows))
        cells = _folded([*written, *clean_cells(written)[0]])
        if cells & (captions | files) or (cells & names and cells & others):
            shutil.rmtree(file.parent)
    for file in images:
        file.unlink()


def _clear_cache(cache: Path, gone: pd.DataFrame, left: pd.DataFrame) -> None:
    from alcie.metrics.encoder import drop_texts

    keys = _keys(gone) - _keys(left)
    _drop_frames(cache, gone, left)
    drop_keys(cache, keys)
    drop_texts(cache, keys)


def forget(
    run: str | Path,
    domain: str | None,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    products: Sequence[str] = (),
    trust_code: bool = False,
) -> str:
    """Make `out` a copy of the run without a domain or some products, and say what is gone and what stays.

    The rest is captioned and scored again. `overrides` may set `device` and `cache`.
    """
    if other := (overrides or {}).keys() - {"device", "cache"}:
        raise AlcieError(f"'{min(other)}' is the run's own; only device and cache can be set")
    if (domain is None) == (not products):
        raise AlcieError("Say what to remove, with either --product ID or --domain NAME")
    trained, out = Trained(run, overrides, trust_code), Path(out)
    domain, stored = None if domain is None else _domain(trained, domain), trained.manifest
    settings = trusted_settings(trained.folder, stored, trust_code, ["metrics"])
    require_files(trained.folder, "held.csv", "captions.csv", "buffer.csv", "phases.csv")
    old, approved = stored_data(trained.folder)[0], read_approved(trained.folder)
    rows = pd.concat([old, approved], keys=["held", "approved"])
    removed = rows["domain"] == domain if domain else _rows_of(products, rows, trained.folder)
    held, others = removed.to_numpy()[: len(old)], removed.to_numpy()[len(old) :]
    dataset = _left(old[~held], stored["data"], domain)
    parent = Parent(trained.folder, stored, approved=approved[~others])
    check_out(out, manifest := _manifest(stored, dataset, domain) | parent.lineage(dataset))
    own = {"out": out, "keep_images": keeps_images(trained.folder)}
    parameters = validate(Parameters, dict(trained.parameters) | stored["scoring"] | own)
    decoding = settings.decoding.model_copy(update={"max_new_tokens": stored["max_new_tokens"]})
    job = Job(
        parameters, dataset, replace(settings, decoding=decoding, labelling=None), manifest, parent=parent
    )
    job.scorer.check()
    job.carry_out()
    gone, left = rows[removed], rows[~removed]
    if parameters.cache:
        _clear_cache(parameters.cache, gone, left)
    what = f"'{domain}'" if domain else some(gone["product"].unique().tolist())
    return "\n".join(
        [
            f"{out} is the run without {what}. Gone are {gone['digest'].nunique():,} photograph(s) with their captions "
            "and facts, their embeddings and copies in the cache, and earlier captions that could have repeated them.",
            *_in_the_model(trained, gone, domain),
            *_shared(gone, left, out),
            f"{trained.folder} still holds all of it, as do its study's folder, the runs before it and any export, "
            "review or filled table. Delete those to finish.",
        ]
    )
