"""A study's folder with simulated numbers, whose right summaries are known in closed form."""

import numpy as np
import pandas as pd
from PIL import Image

from alcie.base.files import write_csv, write_json

DOMAINS = ["bags", "shoes", "tops"]
HOSTILE_DOMAINS = ["=SUM(A1) & 5% $\\oops{$", "<script>x</script>|", "007", "dresses", "outerwear", "tops"]
HOSTILE_CAPTION = r"=1+1 <script>alert(1)</script> a|b &amp; 50% $x^{2$ \input{x} **b** [l](u) #1 ~_"
FLOOR, FRESH = 0.2, 0.6
KEPT = {"none": 0.1, "random": 0.5, "random_unbounded": 0.6, "balanced_replay": 0.9}
TRAINING = {"learning_rate": 1e-3, "batch_size": 8, "betas": [0.9, 0.98], "weight_decay": 0.0, "epochs": 2}
TRAINING |= {"schedule": "linear", "warmup": 0.1, "accumulation": 1, "precision": "fp32"}
PARAMETERS = {
    "model": {"max_tokens": 32},
    "training": TRAINING,
    "memory": {"capacity": 12},
    "replay": {"every": 8},
}


def write_study(
    out,
    strategies=("none", "random", "random_unbounded"),
    models=("blip2",),
    seeds=(1, 2),
    metrics=("rouge_l",),
    domains=DOMAINS,
    caption="a red thing",
    sweeps=None,
):
    """A domain scores FRESH when learned, then keeps KEPT of its height above FLOOR. Seed s adds s / 100."""
    write_json(out / "study.json", {"format": 2, "name": "simulated", "parameters": {"sweeps": sweeps or {}}})
    counts = {"train": 20, "validation": 4, "test": 8, "products": 16, "test_captions_seen": 0.25}
    summary = {"name": "simulated numbers", "synthetic": True, "split_by": "product", "domains": domains}
    summary |= {"rows_read": 99, "categories": 5, "dropped": {"no image": 3}, "mean_caption_words": 3.0}
    write_json(out / "data/summary.json", summary | {"per_domain": dict.fromkeys(domains, counts)})
    samples = [
        (f"{i}-{n}", d, caption, f"samples/{i}-{n}.jpg") for i, d in enumerate(domains) for n in (0, 1)
    ]
    write_csv(out / "data/samples.csv", pd.DataFrame(samples, columns=["id", "domain", "caption", "file"]))
    (out / "data/samples").mkdir(exist_ok=True)
    for n, sample in enumerate(samples):
        Image.new("RGB", (30, 40), (20 * n, 90, 160)).save(out / "data" / sample[-1])
    for model in models:
        for strategy in strategies:
            for seed in seeds:
                write_run(out, model, strategy, seed, metrics, domains, caption)
    return out


def write_run(out, model, strategy, seed, metrics=("rouge_l",), domains=DOMAINS, caption="a red thing"):
    folder, noise = out / f"runs/{model}-{strategy}-{seed}", np.random.default_rng([seed, len(strategy)])
    stores = strategy not in ("none", "joint")
    files = {name: [] for name in ("scores", "items", "captions", "controls", "buffer", "phases")}
    for t, after in list(enumerate(domains))[-1 if strategy == "joint" else 0 :]:
        for i, domain in enumerate(domains[: t + 1]):
            kept = 1 if i == t or strategy == "joint" else KEPT.get(strategy, 0.5)
            score = FLOOR + (FRESH - FLOOR) * kept + seed / 100
            cell = {"split": "test", "after_domain": after, "test_domain": domain}
            for metric in metrics:
                files["scores"] += [cell | {"metric": metric, "score": score}]
                files["scores"] += [cell | {"metric": metric, "score": 0.999, "split": "validation"}]
                files["controls"] += [cell | {"metric": metric, "control": "shuffled", "score": score / 2}]
            wobble = noise.normal(0, 0.02, 8)
            for n, own in enumerate(score + wobble - wobble.mean()):
                item = cell | {"id": f"{i}-{n}"}
                files["items"] += [item | {"product": f"p{i}-{n // 2}"} | dict.fromkeys(metrics, own)]
                files["captions"] += [item | {"caption": f"{caption} {strategy} {t}", "reference": caption}]
            held = 12 if strategy == "random_unbounded" else 12 // (t + 1)
            files["buffer"] += (
                [{"after_domain": after, "id": "x", "domain": domain, "score": 0.5}] * held * stores
            )
        size = sum(row["after_domain"] == after for row in files["buffer"])
        work = {"steps": 5, "samples": 40, "replayed": 5 * t * stores, "truncated": 0.0, "repetitive": 0.1}
        files["phases"] += [{"after_domain": after, "buffer_size": size, "buffer_bytes": size * 5000} | work]
    for control, score in {"wrong_domain": FLOOR, "constant": 0.3, "nearest_neighbour": 0.7}.items():
        row = {"split": "test", "control": control, "after_domain": "", "score": score}
        files["controls"] += [row | {"metric": m, "test_domain": d} for m in metrics for d in domains]
    for name, rows in files.items():
        write_csv(
            folder / f"{name}.csv", pd.DataFrame(rows) if rows else pd.DataFrame(columns=["id", "domain"])
        )
    write_json(folder / "timings.json", {"training": 10.0, "replay": 5.0 * stores, "captioning": 100.0})
    write_json(folder / "scoring.json", {"metrics": dict.fromkeys(metrics, "simulated"), "seconds": 1})
    manifest = {"format": 2, "model": model, "strategy": strategy, "seed": seed, "finished": True}
    write_json(folder / "manifest.json", manifest | {"parameters": PARAMETERS, "description": "simulated"})
    return folder
