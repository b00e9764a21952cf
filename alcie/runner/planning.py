"""From parameters to the jobs that are left, with every check that can be made before training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.base.files import write_json
from alcie.base.layout import CHECKPOINT, FIRST_PHASES, FORMAT, locked
from alcie.base.targets import check_file
from alcie.config.orders import domain_orders
from alcie.config.runs import Choice, RunSettings, run_settings
from alcie.config.schema import Parameters
from alcie.data import Dataset, load_dataset, log_reading, save
from alcie.data.facts import split_facts
from alcie.memory.acquisitions import try_acquisition
from alcie.memory.selection import try_selection
from alcie.methods import check_method, method_class, shares_first_phase
from alcie.metrics.scoring import is_scored
from alcie.results.damage import cut_data, record_data
from alcie.results.declarations import declaration_to_record
from alcie.results.edits import keeping_edits
from alcie.results.folders import (
    collect_scores,
    damage,
    empty,
    is_finished,
    is_running,
    read_manifest,
    refuse_mixed_scorers,
)
from alcie.results.held import strip_held
from alcie.results.identity import Manifest, first_change
from alcie.results.manifests import decodes_anew, new_manifest, refuse, refuse_mixing, refuse_other_memory
from alcie.results.migration import is_earlier, is_misscored, rename_first_phases, with_former_defaults
from alcie.results.revisions import pin_revisions
from alcie.runner.first_rows import as_listed
from alcie.runner.jobs import Job
from alcie.training.strategy import acquisition_of, selection_of


@dataclass(frozen=True)
class Plan:
    """What is to be done in a study: its data, and a job for each run that is asked for."""

    parameters: Parameters
    dataset: Dataset
    manifests: list[Manifest]
    """Of all its runs, asked for or not."""
    jobs: list[Job]
    redo: bool

    def left(self) -> list[Job]:
        """The jobs with something to train or to score, or with a fault to mend or name."""

        def done(job: Job) -> bool:
            sound = not damage(job.folder) and not (job.folder / "error.txt").exists()
            return (
                sound
                and is_finished(job.folder)
                and is_scored(job.folder, job.scorer)
                and not (job.decodes_anew or is_misscored(job.folder))
            )

        return [job for job in self.jobs if not done(job)]


def _without_paths(parameters: Parameters) -> dict[str, Any]:
    exclude: Any = {
        "out": True,
        "cache": True,
        "device": True,
        "launcher": True,
        "pilot": True,
        "data": {"path", "image_root"},
    }
    return parameters.model_dump(
        mode="json", exclude=exclude, fallback=lambda value: getattr(value, "__name__", "")
    )


def _refuse_other_decoding(plan: Plan) -> None:
    """All of a folder's runs change their decoding together, or their scores could not be compared."""
    models = {manifest["model"]: manifest for manifest in plan.manifests}.values()
    for folder in sorted({*plan.parameters.out.glob("runs/*")} - {job.folder for job in plan.jobs}):
        if (folder / "scoring.json").is_file() and any(decodes_anew(folder, wanted) for wanted in models):
            raise AlcieError(
                f"{folder} was made with another decoding. Caption all of the folder's runs anew, by `alcie run` "
                "with all their strategies and seeds, or use another --out"
            )


def _refuse_other_design(plan: Plan) -> None:
    """An order's number must go on meaning the same domains, and all runs must have had one `labelling` to override."""
    out, wanted = plan.parameters.out, {own["order"]: own["data"]["domains"] for own in plan.manifests}
    had = read_manifest(out / "study.json").get("parameters")
    labelling = _without_paths(plan.parameters)["labelling"]
    for folder, stored in _stored_runs(out).items():
        if not (stored["finished"] or (folder / CHECKPOINT).is_file()):
            continue
        number, domains = stored["order"], stored["data"]["domains"]
        for other, own in wanted.items():
            if (number == other) != (domains == own):
                now = f"[{', '.join(own)}]" if number == other else f"as order {other}"
                raise refuse(folder, f"[{', '.join(domains)}] as order {number}, not {now}")
        if had and (change := first_change({"labelling": had.get("labelling")}, {"labelling": labelling})):
            raise refuse(folder, change)


def refuse_foreign_files(out: Path) -> None:
    """A folder that holds no study yet may have a person's own files under the names that a study writes."""
    names = ("scores.csv", "data/catalogue.csv", "data/samples.csv", "data/summary.json", "data/files.json")
    present = [out / name for name in names if (out / name).exists()]
    if not (read_manifest(out / "study.json") or _stored_runs(out)):
        for file in present:
            check_file(file)


def _refuse_conflicts(plan: Plan) -> None:
    refuse_foreign_files(out := plan.parameters.out)
    if read_manifest(out / "study.json").get("published"):
        raise AlcieError(f"{out} holds the published numbers. Give measured results a folder of their own")
    refuse_mixing(out, plan.manifests, [job.settings.name for job in plan.jobs if plan.redo])
    _refuse_other_decoding(plan)
    _refuse_other_design(plan)
    refuse_other_memory(out, _without_paths(plan.parameters))
    declaration_to_record(out, plan.parameters.declared)
    if plan.jobs:
        others = {path.parent for path in out.glob("runs/*/scoring.json")} - {job.folder for job in plan.jobs}
        refuse_mixed_scorers(sorted(others), plan.jobs[0].scorer.description)
    for job in plan.jobs if plan.redo else ():
        if is_running(job.folder):
            raise AlcieError(f"{job.folder} is running, so it cannot be redone now")


def _siblings(settings: RunSettings, planned: list[RunSettings]) -> tuple[str, ...]:
    key = attrgetter("model_name", "seed", "order")
    same = [other for other in planned if key(other) == key(settings)]
    return tuple(other.name for other in same if other is not settings and shares_first_phase(other))


def _stored_runs(*studies: Path | None) -> dict[Path, Manifest]:
    paths = [path for study in studies if study for path in sorted(study.glob("runs/*/manifest.json"))]
    return {path.parent: manifest for path in paths if (manifest := read_manifest(path))}


def as_begun(parameters: Parameters, parent: Path | None = None) -> tuple[Parameters, list[RunSettings]]:
    """Parameters and their runs, as a study that has begun goes on: with its split, arguments and pretrained parts.

    A sweep takes from its `parent`'s folder what it has not settled itself.
    """
    stored = _stored_runs(parameters.out, parent)
    pin_revisions(reversed(stored))
    if manifests := list(stored.values()):
        data = parameters.data.model_copy(update={"keep_split": manifests[0]["data"]["fingerprint"]})
        parameters = parameters.model_copy(update={"data": data})
    manifests = [
        own for folder, own in stored.items() if folder.parents[1] == parameters.out or is_earlier(own)
    ]
    return parameters, [with_former_defaults(settings, manifests) for settings in run_settings(parameters)]


def study_data(parameters: Parameters, parent: Path | None = None) -> Dataset:
    """The data of parameters that `as_begun` has given."""
    dataset = load_dataset(parameters.data)
    for folder, manifest in _stored_runs(parameters.out, parent).items():
        if manifest["format"] == 1 and manifest["data"]["fingerprint"] != dataset.fingerprint:
            return as_listed(folder.parents[1], manifest, parameters.data) or dataset
    return dataset


def _has_begun(model: str, out: Path, parent: Path | None) -> bool:
    """Whether a study, or the earlier one that it is a sweep of, holds work of this model."""
    folders = [*out.glob(f"runs/{model}-*"), *out.glob(f"{FIRST_PHASES}/{model}-*")]
    folders += [
        folder for folder, own in _stored_runs(parent).items() if own["model"] == model and is_earlier(own)
    ]
    return any((folder / name).is_file() for folder in folders for name in (CHECKPOINT, "model.safetensors"))


def _try_strategy(settings: RunSettings, dataset: Dataset) -> bool:
    """Refuse a method, acquisition or selection that cannot work. Returns whether the selection reads embeddings."""
    check_method(settings)
    train = dataset.rows(dataset.domains[0], "train")
    if settings.labelling:
        facts = list(map(split_facts, dataset.table["facts"].iloc[train]))
        try_acquisition(settings.strategy, *acquisition_of(settings), facts)
    if not settings.has_memory:
        return False
    method = object if settings.method == "replay" else method_class(settings)  # It would import torch.
    sizes = [len(dataset.rows(domain, "train")) for domain in dataset.domains]
    return "embedding" in try_selection(
        settings.strategy,
        *selection_of(settings, method),
        settings.memory,
        settings.training.batch_size,
        [settings.labelling.bought(size)[-1] for size in sizes] if settings.labelling else sizes,
        lambda ids: dataset.columns(train[ids % len(train)]),
        settings.training.epochs,
    )


def in_each_order(dataset: Dataset, parameters: Parameters) -> dict[int, Dataset]:
    """The data for each of a study's orders. All have the one table, and so share their rows and controls."""
    orders = domain_orders(parameters.orders, dataset.domains)
    return {number: replace(dataset, domains=order) for number, order in orders.items()}


def _manifests(planned: list[RunSettings], dataset: Dataset, parameters: Parameters) -> list[Manifest]:
    """A manifest takes a while to make, and those of a model and strategy differ only in their seed and order."""
    series = {(own.model_name, own.strategy): own for own in planned}
    made = {key: new_manifest(own, dataset, parameters) for key, own in series.items()}
    orders = domain_orders(parameters.orders, dataset.domains)
    manifests: list[Manifest] = [
        made[own.model_name, own.strategy] | {"seed": own.seed, "order": own.order} for own in planned
    ]
    return [own | {"data": own["data"] | {"domains": list(orders[own["order"]])}} for own in manifests]


def plan_runs(
    parameters: Parameters,
    wanted: Choice,
    redo: bool = False,
    earlier: Sequence[Plan] = (),
    parent: Path | None = None,
) -> Plan:
    """Read the data, find every model's revision, and try each strategy. Nothing is written to the study's folder.

    A sweep names its `parent`'s folder, and takes the data of an `earlier` plan that has the same.
    """
    parameters, planned = as_begun(parameters, parent)
    dataset = next((plan.dataset for plan in earlier if plan.parameters.data == parameters.data), None)
    if dataset is None:
        log_reading(dataset := study_data(parameters, parent))
    strategies = {settings.strategy: settings for settings in planned if wanted.holds(settings)}
    embeds = {label: _try_strategy(settings, dataset) for label, settings in strategies.items()}
    manifests, ordered = _manifests(planned, dataset, parameters), in_each_order(dataset, parameters)
    begun = {model: _has_begun(model, parameters.out, parent) for model in parameters.models.chosen()}
    jobs = [
        Job(
            parameters,
            ordered[settings.order],
            settings,
            manifest,
            embeds[settings.strategy],
            _siblings(settings, planned),
            begun[settings.model_name],
        )
        for settings, manifest in zip(planned, manifests, strict=True)
        if wanted.holds(settings)
    ]
    if jobs:
        jobs[0].scorer.check_calls()
    plan = Plan(parameters, dataset, manifests, jobs, redo)
    _refuse_conflicts(plan)
    return plan


def open_study(plan: Plan) -> None:
    """Write the study's own files, and clear the runs that are to be redone."""
    parameters, out = plan.parameters, plan.parameters.out
    with locked(out):
        _refuse_conflicts(plan)
        rename_first_phases(out)
        strip_held(out)
        recorded = _without_paths(parameters) | declaration_to_record(out, parameters.declared)
        earlier = read_manifest(out / "study.json").get("parameters", {}).get("sweeps", {})
        recorded["sweeps"] = earlier | recorded["sweeps"]
        runs = [settings.name for settings in run_settings(parameters)]
        write_json(
            out / "study.json",
            {"format": FORMAT, "name": parameters.name, "parameters": recorded, "runs": runs},
        )
        for path in cut_data(out / "data"):
            path.unlink()
        with keeping_edits(out, "data/*.csv"):
            save(plan.dataset, out / "data")
        record_data(out / "data")
    for job in plan.jobs:
        # Until it is scored again, it must not be compared with those that are.
        if job.decodes_anew or (not damage(job.folder) and is_misscored(job.folder)):
            (job.folder / "scoring.json").unlink(missing_ok=True)
    if plan.redo:
        for job in plan.jobs:
            with locked(job.folder):
                empty(job.folder)
            for first in job.stored_first_phases():
                with locked(first):
                    (first / CHECKPOINT).unlink(missing_ok=True)
    collect_scores(out)


def finished_duplicates(plans: list[Plan], out: Path) -> dict[Path, Path]:
    """For each unfinished run of a sweep that the study in `out` or another sweep has finished: where that is.

    The study itself takes none, so that a run of it that was deleted or cleared is trained again.
    """
    places = [out, *sorted(out.glob("sweeps/*/*"))]
    found: dict[Path, Path] = {}
    for job in (job for plan in plans if not plan.redo and plan.parameters.out != out for job in plan.jobs):
        for place in () if is_finished(job.folder) else places:
            source = place / "runs" / job.settings.name
            if is_finished(source) and job.is_like(read_manifest(source / "manifest.json")):
                found.setdefault(job.folder, source)
    return found


def copy_finished(plans: list[Plan], out: Path) -> None:
    """Take those finished runs in place of training them again."""
    sources = finished_duplicates(plans, out)
    for plan in plans:
        wanting = [job for job in plan.jobs if job.folder in sources and not is_running(job.folder)]
        for job in wanting:
            with locked(job.folder):
                job.take(sources[job.folder])
        if wanting:
            collect_scores(plan.parameters.out)


def merge_duplicates(jobs: list[Job]) -> list[Job]:
    """One job for each distinct run, with the others as its duplicates. One that was begun is the one to train."""
    groups: list[list[Job]] = []
    for job in jobs:
        group = next((group for group in groups if job.is_like(group[0].manifest)), None)
        if group is None:
            groups.append([job])
        else:
            group.append(job)
    for group in groups:
        group.sort(key=lambda job: not (job.folder / CHECKPOINT).is_file())
    copies = {job.folder for group in groups for job in group[1:]}
    return [
        replace(
            job,
            duplicates=tuple(duplicates),
            siblings=tuple(name for name in job.siblings if job.folder.with_name(name) not in copies),
        )
        for job, *duplicates in groups
    ]


def first_phases_first(jobs: list[Job]) -> list[Job]:
    """Put one job of each first phase ahead, so that workers do not wait for a phase that another is training."""
    leaders = {job.first_phase: job.folder for job in reversed(jobs)}
    return sorted(jobs, key=lambda job: leaders[job.first_phase] != job.folder)
