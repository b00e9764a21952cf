"""Measure `alcie caption --to` and learning from corrections: the figures of docs/catalogue.md.

python scripts/measure_review.py flags RUN AERIAL        RUN: a run of the profile `cpu`; AERIAL: UCM-Captions' images
python scripts/measure_review.py corrections RUN PRODUCTS SCRATCH          PRODUCTS: Fashion Product Images
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image
from scipy import stats

import alcie
from alcie.base.files import write_csv
from alcie.catalogue.sheets import doubtful_first
from alcie.config.metrics import BertScore
from alcie.data import Data, load_dataset
from alcie.data.groups import normalise
from alcie.metrics.captions import Scorer
from alcie.results.held import stored_data

app = typer.Typer()
POOL, OFFERED, CORRECTED, SEEDS = 600, 200, 20, range(5)
METRICS = ["rouge_l", "cider"]


def gap(confidence: np.ndarray, scores: np.ndarray) -> float:
    """The more confident half's mean score, less the other half's."""
    low, high = np.array_split(scores[np.argsort(confidence, kind="stable")], 2)
    return high.mean() - low.mean()


def blanks() -> list[Image.Image]:
    """Ten plain colours; and the same with a camera's noise and uneven light, which only the embedder can tell."""
    colours = ["white", "black", "grey", "silver", "ivory", "beige", "red", "navy", "green", "pink"]
    plain = [Image.new("RGB", (168, 224), colour) for colour in colours]
    noise = np.random.default_rng(0).normal(0, 4, (224, 168, 3)) + np.linspace(-25, 25, 224)[:, None, None]
    return plain + [Image.fromarray((np.asarray(one) + noise).clip(0, 255).astype(np.uint8)) for one in plain]


@app.command()
def flags(run: Path, aerial: Path) -> None:
    """Confidence against ROUGE-L on the test images, and the shares that are flagged."""
    captioner, test = alcie.load(run), stored_data(run)[0].query("split == 'test'").reset_index(drop=True)
    table = captioner.review(test["image"])
    table["score"] = Scorer(["rouge_l"], BertScore()).score(table["caption"], test["caption"])[1]["rouge_l"]
    pair = table["confidence"].to_numpy(), table["score"].to_numpy()
    interval = stats.bootstrap(
        pair, gap, paired=True, vectorized=False, n_resamples=2000, method="percentile", rng=0
    )
    low, high = interval.confidence_interval
    within = table.groupby(test["domain"]).apply(
        lambda own: gap(own["confidence"].values, own["score"].values)
    )
    print(f"{len(table)} test images: ROUGE-L {table['score'].mean():.3f}")
    print(
        f"Confident half less the other: {gap(*pair):.3f} ({low:.3f} to {high:.3f}); in a domain {within.mean():.3f}"
    )
    print(table.groupby(table["review"].ne("").rename("flagged"))["score"].agg(["size", "mean"]).round(3))
    others = {"aerial": sorted(aerial.rglob("*.jpg"))[::10], "blank": blanks()}
    for name, own in {
        "products": table,
        **{key: captioner.review(images) for key, images in others.items()},
    }.items():
        unlike, flagged = own["review"].str.contains("unlike").sum(), own["review"].ne("").sum()
        print(f"{name}: of {len(own)}, {unlike} unlike any domain, {flagged} flagged for any reason")


@app.command()
def corrections(run: Path, products: Path, scratch: Path) -> None:
    """Correct the most doubted captions, or random ones, with the real titles; score the run's test images."""
    held, rows = stored_data(run)[0], load_dataset(Data(path=products, lowercase=True)).table
    unseen = ~rows["digest"].isin(held["digest"]) & ~rows["caption"].map(normalise).isin(
        held["caption"].map(normalise)
    )
    pool = rows[unseen].drop_duplicates("digest").sample(POOL, random_state=0).reset_index(drop=True)
    reviewed = alcie.load(run).review(pool["image"]).assign(image=pool["image"])
    results = []
    for seed in SEEDS:
        offered = reviewed.sample(OFFERED, random_state=seed)
        chosen = {"doubted": doubtful_first(offered)[:CORRECTED], "random": offered[:CORRECTED]}
        for name, own in chosen.items():
            write_csv(file := scratch / f"{name}-{seed}.csv", own.assign(caption=pool["caption"]))
            scores = alcie.learn(run, file, out=file.with_suffix(""), overrides={"metrics": METRICS})
            assert stored_data(file.with_suffix(""))[0]["split"][len(held) :].eq("train").all()
            shutil.rmtree(file.with_suffix(""))
            means = scores.groupby("metric")[["before", "after"]].mean().reset_index()
            results.append(means.assign(seed=seed, chosen=name))
            print(results[-1].round(4).to_string(index=False, header=False), flush=True)
    for metric, own in pd.concat(results).groupby("metric"):
        after = own.pivot(index="seed", columns="chosen", values="after")
        low, high = stats.ttest_rel(after["doubted"], after["random"]).confidence_interval()
        doubted, random = after.mean()[["doubted", "random"]]
        print(
            f"{metric}: before {own['before'].mean():.3f}, doubted {doubted:.3f}, random {random:.3f}, "
            f"difference {doubted - random:+.3f} ({low:+.3f} to {high:+.3f})"
        )


if __name__ == "__main__":
    app()
