"""`alcie review` from its arguments to its end. torch is imported only once they have been checked."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from alcie.base.errors import AlcieError, explain
from alcie.base.layout import LOCK
from alcie.base.serving import LOOPBACK, listen, serving
from alcie.catalogue.captioning import Trained
from alcie.catalogue.correcting.answers import FILE, Answers
from alcie.catalogue.correcting.finishing import RUN, Ending, last_change
from alcie.catalogue.correcting.photographs import Photograph, digest_of, listed, photographs_of
from alcie.catalogue.correcting.reviewing import Review
from alcie.catalogue.correcting.suggesters import Collector, Suggester
from alcie.catalogue.correcting.web import create_app
from alcie.catalogue.filling import printable
from alcie.catalogue.products import OF_TABLE, find_products
from alcie.config.kernel import KernelSettings
from alcie.config.loading import load_parameters
from alcie.config.runs import run_settings
from alcie.config.schema import Parameters
from alcie.results.approved import read_approved
from alcie.results.folders import require_files
from alcie.results.held import stored_data
from alcie.results.verdict import Verdict, run_verdict

log = logging.getLogger(__name__)
_UNSCORED = Verdict(
    "This model starts from no captions, and learns yours. It is scored when you finish.", False
)
_LINGER = 3.0
"""Seconds for a tab to fetch the outcome."""


def _without_captions(source: Path, overrides: Mapping[str, Any]) -> Parameters:
    """The parameters of a run that is yet to be."""
    try:
        parameters = load_parameters(source)
    except AlcieError as error:
        raise (
            error if source.exists() else AlcieError(f"There is no run's folder {source}, and {error}")
        ) from None
    parameters = load_parameters(parameters, overrides)
    runs = [] if parameters.published else run_settings(parameters)
    if len(runs) != 1 or not isinstance(runs[0].model, KernelSettings):
        raise AlcieError(
            f"Only one run of the kind kernel can start from no captions, as in the profile instant, and {source} "
            "is not that. Name a finished run's folder, or instant"
        )
    return parameters


def _check_out(out: Path, run: Path | None, paths: Sequence[Path]) -> None:
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / FILE).is_file()):
        raise AlcieError(f"{out} is not empty, and holds no review. Name a new folder")
    if run and out.resolve().is_relative_to(run.resolve()):
        raise AlcieError(f"{out} lies in the run {run}, which is only read. Name a folder outside it")
    for given in filter(None, [run, *paths]):
        place = given.resolve()
        if place.is_relative_to(out.resolve() / RUN) or place.with_suffix("") == out.resolve() / "captions":
            raise AlcieError(
                f"{given} is what this review writes. Repeat its first command to go on, or name a new --out"
            )


@contextmanager
def _alone(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK, timeout=0).acquire()
    except Timeout:
        raise AlcieError(f"Another `alcie review` is using {out}. Open its page in a second tab") from None
    with lock:
        yield


def _suggester(
    start: Trained | Parameters, photographs: Sequence[Photograph], claims: Sequence[str], answers: Answers
) -> Suggester:
    if isinstance(start, Trained) and not isinstance(start.settings.model, KernelSettings):
        return Collector(start, claims, answers)
    from alcie.catalogue.correcting.learner import Learner, empty_model

    if isinstance(start, Parameters):
        return Learner(
            empty_model(start), photographs, start.cache, claims=claims, lowercase=start.data.lowercase
        )
    rows = stored_data(start.folder)[0].set_index("id", drop=False).loc[start.model.captioner.ids]
    return Learner(
        start.model,
        photographs,
        start.parameters.cache,
        stored=dict(zip(rows.index, photographs_of(rows), strict=True)),
        reviewer=start.reviewer,
        claims=claims,
        lowercase=start.data.lowercase,
    )


@contextmanager
def opened(
    source: Path,
    paths: Sequence[Path],
    out: Path,
    overrides: Mapping[str, Any],
    claims: Sequence[str] = (),
    trust_code: bool = False,
) -> Iterator[tuple[Review, Ending]]:
    """A review that has yet to be prepared. `source` is a run's folder, or the parameters of a new one."""
    start: Trained | Parameters
    of_table = {key: value for key, value in overrides.items() if key.startswith(OF_TABLE)}
    if source.is_dir():
        start = Trained(source, {key: overrides[key] for key in overrides.keys() - of_table}, trust_code)
        require_files(start.folder, "held.csv", "captions.csv", "buffer.csv", "phases.csv")
        data = load_parameters(start.parameters.model_copy(update={"data": start.data}), of_table).data
        run, root, verdict = start.folder, start.image_root, run_verdict(start.folder)
    else:
        start = _without_captions(source, overrides)
        data, run, root, verdict = start.data, None, None, _UNSCORED
    _check_out(out, run, paths)
    read_at = last_change(paths[0])
    products = find_products(paths, data, root, fixed=of_table)
    passed = {
        key: value for key, value in overrides.items() if key.startswith(("data.columns", "device", "cache"))
    }
    ending = Ending(
        start.folder if isinstance(start, Trained) else start, products, read_at, out, passed, trust_code
    )
    with _alone(out):
        answers = Answers(out / FILE)
        ending.check()
        names = {key: answer.name for key, answer in answers.standing.items()}
        photographs = listed(products, read_approved(run) if run else None, names)
        answered = {digest_of(key) for key, answer in answers.standing.items() if answer.caption}
        if answered and answered.isdisjoint(products.rows["digest"]):  # Its table and run would be replaced.
            raise AlcieError(f"{out} holds a review of other photographs. Name a new folder")
        suggester = _suggester(start, photographs, claims, answers)
        skipped = [problem.encode(errors="replace").decode() for problem in products.skipped.values()]
        review = Review(photographs, suggester, answers, printable(paths[0].resolve().name), verdict, skipped)
        if review.left_out:
            log.warning("%s", review.left_out)
        yield review, ending


def until_finished(review: Review, ending: Ending) -> list[tuple[str, str]]:
    """All the slow work, which stays in the command's thread so that Ctrl-C stops it."""
    review.prepare()
    while True:
        while not review.finishing.wait(0.1):
            review.settle()
        try:
            outcome = ending.write(review)
        except (AlcieError, OSError) as error:
            log.warning("%s", problem := explain(error) or str(error))
            review.end(problem=f"Not finished. {problem}")
        else:
            review.end(outcome)
            return outcome


def serve(
    source: Path,
    paths: Sequence[Path],
    out: Path,
    port: int,
    overrides: Mapping[str, Any],
    claims: Sequence[str],
    trust_code: bool,
) -> int:
    """Print the page's address, and serve it until the person finishes or stops. Returns the unreadable images."""
    with (
        listen(LOOPBACK, port) as listener,
        opened(source, paths, out, overrides, claims, trust_code) as (review, ending),
        serving(create_app(review), listener) as address,
    ):
        print(address, flush=True)
        log.info("Open that address in a browser. Ctrl-C stops, and the same command goes on")
        try:
            outcome = until_finished(review, ending)
            print("\n".join(f"{heading}: {text}" for heading, text in outcome), flush=True)
            review.told.wait(_LINGER)
        except KeyboardInterrupt:
            log.info("Stopped. Your %s caption(s) are saved in %s", f"{len(review.captions()):,}", out / FILE)
    return len(ending.products.skipped)
