"""Choose what participants see (Section 6.3.3), from a finished study's result files."""

import hashlib
import io
import logging
import random
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base import files as storage
from alcie.base.errors import AlcieError
from alcie.data import open_image
from alcie.ratings import database
from alcie.ratings.database import Trial
from alcie.ratings.ratings import counted
from alcie.results.damage import check_data, check_training
from alcie.results.folders import read_manifest

log = logging.getLogger(__name__)

STRATEGIES = ("random", "diversity", "uncertainty")
IMAGES = (6, 5, 4, 3, 3, 3)
LONGEST_SIDE = 900
CONSENT = """\
You will see images with captions written by computer models, and rate each caption.

Taking part is voluntary, and you may stop at any time. Your ratings, comments, and the age group and gender \
that you choose to give are stored under a number, for research, and may be published in that form. \
Your name and network address are not stored.

A cookie remembers your place, so that you can close this tab and carry on later in the same browser.
"""

Runs = dict[str, tuple[Path, dict[str, Any]]]


def build(
    out: Path,
    model: str | None = None,
    strategies: list[str] | None = None,
    seed: int | None = None,
    images: str | None = None,
    paired: bool = False,
    distinct: bool = False,
) -> str:
    """Make the user study of `out`, and return a description of it. The options are the command's."""
    runs = _find_runs(out, model, list(dict.fromkeys(strategies or STRATEGIES)), seed)
    check_data(out / "data")
    for run in runs.values():
        check_training(*run)
    manifest = next(iter(runs.values()))[1]
    data = manifest["data"]
    domains, last = data["domains"], data["domains"][-1]
    if paired and len(domains) < 2:
        raise AlcieError("--paired needs at least two domains.")
    captions = _captions(runs)
    catalogue = _read(out / "data" / "catalogue.csv").set_index("id")
    rng = random.Random(manifest["seed"])
    trials, files = [], {}
    products: set[str] = set()
    for phase, (domain, count) in enumerate(zip(domains, _counts(images, domains), strict=True), start=1):
        checkpoints = {"early": domain, "late": last} if paired and domain != last else {"late": last}
        written = {name: _written(captions, after, domain, list(runs)) for name, after in checkpoints.items()}
        ids = sorted(set(catalogue.index).intersection(*(table.index for table in written.values())))
        rng.shuffle(ids)
        if distinct:
            ids = list(
                written["late"].loc[ids].nunique(axis=1).sort_values(ascending=False, kind="stable").index
            )
        chosen = _one_a_product(ids, catalogue["product"], count, products)
        if len(chosen) < count:
            shortfall = f"{domain} has {len(chosen)} test products to show, not {count}"
            if images is not None:
                raise AlcieError(f"{shortfall}: lower --images.")
            log.warning("%s.", shortfall)
        for image in chosen:
            content = _jpeg(catalogue.at[image, "image"])
            file = f"{hashlib.sha256(content).hexdigest()[:20]}.jpg"
            files[file] = content
            trials += [
                Trial(image, file, domain, phase, name, after, written[name].loc[image].to_dict())
                for name, after in checkpoints.items()
            ]
    if not trials:
        raise AlcieError("There is no image to show: raise --images.")
    stimuli = (
        f"{manifest['model']}, seed {manifest['seed']}, on {data['name']}"
        f"{' (synthetic)' if data['synthetic'] else ''}, test split by {data['split_by']}"
        f"{', images chosen for differing captions' if distinct else ''}"
    )
    _store(out, stimuli, trials, files)
    return _describe(out, stimuli, trials, distinct)


def _find_runs(out: Path, model: str | None, strategies: list[str], seed: int | None) -> Runs:
    if not 2 <= len(strategies) <= 8:
        raise AlcieError(f"A user study compares 2 to 8 strategies, not {len(strategies)}.")
    finished: dict[tuple[str, int], Runs] = {}
    for file in sorted(out.glob("runs/*/manifest.json")):
        manifest = read_manifest(file)
        if manifest.get("finished") and manifest["order"] == 1:
            group = finished.setdefault((manifest["model"], manifest["seed"]), {})
            group[manifest["strategy"]] = (file.parent, manifest)
    if not finished:
        raise AlcieError(f"{out} has no finished run to take captions from: run `alcie run` first.")
    for key in sorted(finished, key=lambda key: (key[0] != "blip2", key)):
        if model in (None, key[0]) and seed in (None, key[1]) and set(strategies) <= set(finished[key]):
            return {strategy: finished[key][strategy] for strategy in strategies}
    wanted = (
        ", ".join(strategies)
        + (f" for {model}" if model else "")
        + ("" if seed is None else f", seed {seed}")
    )
    have = "; ".join(
        f"{name} seed {number}: {', '.join(group)}" for (name, number), group in finished.items()
    )
    raise AlcieError(
        f"{out} lacks finished runs of {wanted}. Choose with --strategy, --model and --seed from {have}."
    )


def _counts(images: str | None, domains: list[str]) -> list[int]:
    if images is None:
        return [IMAGES[min(index, len(IMAGES) - 1)] for index in range(len(domains))]
    parts = [part.strip() for part in images.split(",")]
    if len(parts) not in (1, len(domains)) or not all(part.isdecimal() for part in parts):
        raise AlcieError(
            f"--images takes one count, or one for each of {', '.join(domains)}; got {images!r}."
        )
    return [int(part) for part in parts] * (len(domains) // len(parts))


def _read(file: Path) -> pd.DataFrame:
    if not file.is_file():
        raise AlcieError(f"{file} is missing; a user study is built from it.")
    return storage.read_csv(file)


def _captions(runs: Runs) -> pd.DataFrame:
    table = pd.concat(_read(run / "captions.csv").assign(strategy=name) for name, (run, _) in runs.items())
    # A browser collapses white space, so captions that differ only in it are the same to a reader.
    table["caption"] = table["caption"].map(lambda text: " ".join(text.split()))
    return table[table["split"] == "test"]


def _written(captions: pd.DataFrame, after: str, domain: str, strategies: list[str]) -> pd.DataFrame:
    """A row an image and a column a strategy."""
    rows = captions[(captions["after_domain"] == after) & (captions["test_domain"] == domain)]
    if missing := [name for name in strategies if name not in set(rows["strategy"])]:
        raise AlcieError(f"The run of {missing[0]} has no test captions of {domain} after learning {after}.")
    return rows.pivot(index="id", columns="strategy", values="caption")[strategies].dropna()


def _one_a_product(ids: list[str], product_of: pd.Series, count: int, used: set[str]) -> list[str]:
    """The first `count` images of products not in `used`, which gains them."""
    chosen: list[str] = []
    for image in ids:
        product = product_of[image] or image
        if len(chosen) < count and product not in used:
            used.add(product)
            chosen.append(image)
    return chosen


def _jpeg(locator: str) -> bytes:
    image = open_image(locator)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=92, comment=b"")
    return content.getvalue()


def _store(out: Path, stimuli: str, trials: list[Trial], files: dict[str, bytes]) -> None:
    folder = database.folder(out)
    folder.mkdir(exist_ok=True)
    with database.connect(out, create=True) as db:
        if database.trials(db) != trials:
            if people := db.execute("SELECT count(*) FROM participants").fetchone()[0]:
                raise AlcieError(
                    f"{folder} holds other stimuli, and the answers of {counted(people, 'participant')}. "
                    "Nothing was changed. To start a new user study, rename that folder."
                )
            database.store_trials(db, stimuli, trials)
        for name, content in files.items():
            with storage.atomic(folder / "images" / name) as scratch:
                scratch.write_bytes(content)
    if not (folder / "consent.txt").exists():
        storage.write_text(folder / "consent.txt", CONSENT)


def _describe(out: Path, stimuli: str, trials: list[Trial], distinct: bool) -> str:
    images = pd.Series({trial.image: trial.domain for trial in trials}).value_counts(sort=False)
    counts = ", ".join(f"{domain} {count}" for domain, count in images.items())
    lines = [
        f"{len(trials)} pages from {images.sum()} images ({counts}).",
        f"Captions of {', '.join(trials[0].captions)}: {stimuli}.",
    ]
    if merged := sum(len(trial.texts) < len(trial.captions) for trial in trials):
        single = sum(len(trial.texts) == 1 for trial in trials)
        lines.append(
            f"On {merged} pages strategies share a caption, shown once; {single} offer no choice."
            + ("" if distinct else " --distinct prefers images where they differ.")
        )
    lines.append(f"Review {database.folder(out) / 'consent.txt'}, then run: alcie study serve {out}")
    return "\n".join(lines)
