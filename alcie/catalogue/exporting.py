"""A finished run as a folder that needs no ALCIE, with its model card."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.base.targets import target_folder
from alcie.config.hf import HfSettings
from alcie.config.models import Decoding
from alcie.methods import build_method, method_class
from alcie.methods.experts import Experts
from alcie.models.devices import Device
from alcie.models.hf.captioner import Hf
from alcie.models.hf.export import save, save_router
from alcie.models.weights import set_weights
from alcie.results.approved import read_approved
from alcie.results.folders import finished_manifest, only_run
from alcie.results.formats import Grid, markdown_text, to_markdown
from alcie.results.identity import Manifest
from alcie.results.trust import trusted_settings
from alcie.results.updates import last_phase
from alcie.training.method import Method
from alcie.training.model import Model

log = logging.getLogger(__name__)


def export(run: str | Path, out: str | Path, *, trust_code: bool = False) -> Path:
    """Write the finished run in the folder `run` to the folder `out`, for plain transformers and peft."""
    run, out = only_run(Path(run)), Path(out)
    manifest = finished_manifest(run)
    settings = trusted_settings(run, manifest, trust_code)
    instead = (
        f"Use the run as it is: `alcie caption {run} IMAGE...`, or in Python, "
        f"alcie.load({str(run)!r}).caption(images), which takes paths, bytes or PIL images"
    )
    if not isinstance(settings.model, HfSettings):
        raise AlcieError(
            f"{run} is of the kind '{settings.model.kind or settings.model_name}', which transformers cannot load. "
            f"Only the kind 'hf' can be exported, as the profile `catalogue` trains it. {instead}"
        )
    method = method_class(settings)
    if method.caption is not Method.caption or method.route not in (Method.route, Experts.route):
        raise AlcieError(
            f"The strategy '{settings.strategy}' chooses its weights while it captions, so no one adapter "
            f"writes its captions. {instead}"
        )
    with target_folder(out) as folder:
        model = Model(settings, Device(), build_method=build_method)
        model.restore(run, manifest)
        decoding = settings.decoding.model_copy(update={"max_new_tokens": manifest["max_new_tokens"]})
        _save(model, decoding, folder, manifest["data"]["settings"]["columns"].get("facts") or [])
        card = model_card(run, manifest, settings.model, (folder / "caption.py").read_text("utf-8"))
        (folder / "README.md").write_text(card, encoding="utf-8")
    if count := len(read_approved(run)):
        log.warning(
            "The export is the model alone, so it does not give back the run's %d approved caption(s)", count
        )
    return out


def _save(model: Model, decoding: Decoding, folder: Path, facts: list[str]) -> None:
    """One captioner, or one for each expert with their router."""
    assert isinstance(model.captioner, Hf)
    if not isinstance(method := model.method, Experts):
        return save(model.captioner, decoding, folder, facts)
    for number, domain in enumerate(method.domains):
        set_weights(model.captioner, method.expert(domain), "of an expert")
        save(model.captioner, decoding, folder / "experts" / str(number), facts)
    return save_router(model.settings.embedder, method.domains, method.solved(), folder, facts)


def _table(table: pd.DataFrame) -> str:
    return to_markdown(Grid.of(table))


def _scores(run: Path, domains: list[str], phase: str) -> str:
    if not (run / "scores.csv").is_file():
        return "The run had not been scored when it was exported.\n"
    scores = read_csv(run / "scores.csv")
    last = scores[(scores["split"] == "test") & (scores["after_domain"] == phase)]
    table = last.pivot(index="test_domain", columns="metric", values="score").reindex(domains)
    table = pd.concat([table, table.mean().to_frame("(mean)").T]).map("{:.3f}".format)
    scorers = "; ".join(map(str, read_json(run / "scoring.json")["metrics"].values()))
    return (
        "Measured on each domain's test images with these weights, after the last domain was learned.\n\n"
        f"{_table(table.rename_axis('Domain').reset_index())}\nScorers: {markdown_text(scorers)}.\n"
    )


def _data(run: Path, data: dict[str, Any]) -> str:
    phases = read_csv(run / "phases.csv")[["after_domain", "samples", "replayed"]].astype(str)
    return (
        f"{markdown_text(data['name'])}{' (synthetic)' if data['synthetic'] else ''}, split by "
        f"{data['split_by']}, with the fingerprint `{data['fingerprint']}`. Each row is a phase of training.\n\n"
        + _table(phases.set_axis(["Up to domain", "Samples, all epochs", "Replayed samples"], axis=1))
    )


def _fenced(text: str, language: str) -> str:
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}{language}\n{text}{fence}\n"


def model_card(run: Path, manifest: Manifest, model: HfSettings, script: str) -> str:
    """README.md: how to use the export, its scores, its data and its settings."""
    header = {
        "library_name": "peft" if model.lora else "transformers",
        "pipeline_tag": "image-text-to-text",
        "tags": ["image-captioning", "continual-learning"],
    }
    if not Path(model.checkpoint).expanduser().is_dir():
        header["base_model"] = model.checkpoint
    parameters = yaml.safe_dump(manifest["parameters"], allow_unicode=True, sort_keys=False)
    sections = [
        f"---\n{yaml.safe_dump(header)}---\n",
        f"# A captioner for {markdown_text(manifest['data']['name'])}\n",
        f"{markdown_text(manifest['description'])}, trained by ALCIE {manifest['versions']['alcie']} with the "
        f"strategy {markdown_text(manifest['strategy'])} and the seed {manifest['seed']}. It may name brands or "
        "details that are not in a picture, and may repeat its training captions. The terms of the base model "
        "and of the data apply to it.\n",
        "## Use\n",
        "With torch, torchvision, transformers and peft installed, run `python caption.py IMAGE...`:\n",
        _fenced(script, "python"),
        "## Scores\n",
        _scores(run, manifest["data"]["domains"], last_phase(manifest)),
        "## Data\n",
        _data(run, manifest["data"]),
        "## Settings\n",
        _fenced(parameters, "yaml"),
    ]
    return "\n".join(sections)
