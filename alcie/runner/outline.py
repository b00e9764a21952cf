"""The first lines of a dry run. They open no image, import no torch and download nothing."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from tqdm import tqdm

from alcie.config.loading import sweep_studies
from alcie.config.metrics import BERTSCORES
from alcie.config.runs import Choice, RunSettings, run_settings
from alcie.config.schema import Parameters
from alcie.data.readers import read_source
from alcie.models.hub import bytes_to_download
from alcie.results.revisions import pin_revisions

_PATIENCE = 3.0
"""Seconds for the hub to tell the sizes."""


def size(count: float) -> str:
    """Bytes, such as `88.2MB`."""
    return str(tqdm.format_sizeof(count, "B"))


def _parts(studies: list[Parameters], runs: list[RunSettings]) -> dict[str, bool]:
    """Each pretrained part, and whether anything needs its weights."""
    parts = [part for run in runs for part in (*run.model.downloads(), *run.embedder.downloads())]
    for study in studies:
        scorers = dict.fromkeys(BERTSCORES, study.bertscore.model) | {"clipscore": study.clipscore.model}
        parts += [(model, True) for metric, model in scorers.items() if metric in study.metrics]
    return {name: (name, True) in parts for name, _ in parts}


def _downloads(parts: dict[str, bool]) -> list[str]:
    threads = ThreadPoolExecutor(max(1, len(parts)))
    asked: dict[str, Future[int]] = {
        name: threads.submit(bytes_to_download, name, parts[name]) for name in parts
    }
    answered = wait(asked.values(), _PATIENCE).done
    threads.shutdown(wait=False)
    sizes = {name: own.result() for name, own in asked.items() if own in answered and not own.exception()}
    lines = [f"  {name}: {size(count)}" for name, count in sizes.items() if count]
    lines += [
        f"  {name}: its size is unknown, since the hub did not tell" for name in parts if name not in sizes
    ]
    if not lines:
        return ["Downloads: no model, since all are on this machine"]
    total = size(sum(sizes.values())) if any(sizes.values()) else "an unknown amount"
    least = "at least " if any(sizes.values()) and len(sizes) < len(parts) else ""
    return [
        f"Downloads: {least}{total}. A dry run takes only the weights that it times, and no metric's",
        *lines,
    ]


def outline(parameters: Parameters, choice: Choice) -> Iterator[str]:
    """What a study would download, and how large it is."""
    pin_revisions(parameters.out.glob("runs/*"))
    studies = [parameters, *(sweep_studies(parameters) if choice == Choice() else ())]
    runs = [run for study in studies for run in run_settings(study) if choice.holds(run)]
    yield from _downloads(_parts(studies, runs))
    epochs = sorted(Counter(run.training.epochs for run in runs).items())
    limit = parameters.data.train_per_domain
    yield (
        f"Study: {' and '.join(f'{count:,} run(s) of {passes} epoch(s)' for passes, count in epochs) or 'no run'}, "
        f"on a source of {len(read_source(parameters.data).rows):,} rows"
        + (f", of which at most {limit:,} a domain are trained on" if limit else "")
    )
