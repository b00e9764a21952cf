"""SmolVLM's training in ALCIE beside a plain transformers and peft loop: the figures of docs/pretrained.md.

python scripts/pretrained_speed.py alcie PRODUCTS; python scripts/pretrained_speed.py plain PRODUCTS

Each side takes the same batches of the profile `pretrained` on one small domain, from the same adapters, and prints its
losses so that they can be compared. ALCIE starts with an empty cache. A process each keeps their memory apart.
"""

import resource
import tempfile
import time
from pathlib import Path
from typing import Literal

import torch
import typer

import alcie
from alcie.config.runs import run_settings
from alcie.data import load_dataset, open_image
from alcie.models.devices import Device
from alcie.models.packing import unpack
from alcie.training.model import build_captioner
from alcie.training.optimiser import learning_rate
from alcie.training.run import Run
from alcie.training.schedule import plan_phase

DOMAIN = "tops"


def ours(settings, dataset):
    with tempfile.TemporaryDirectory() as cache:
        run = Run(settings, dataset, Device(), Path(cache))
        run.samples.features.fill(dataset.rows(DOMAIN, "validation"))  # The plain loop does not validate.
        yield
        started = time.perf_counter()
        run.samples.features.fill(dataset.rows(DOMAIN, "train"))
        print(f"features: {time.perf_counter() - started:.1f} s")
        for batch in run.batches(DOMAIN):
            run.backward(loss := run.loss(batch))
            run.step()
            yield len(batch), loss.item()


def plain(settings, dataset):
    captioner, training = build_captioner(settings.model, settings.seed, Device()), settings.training
    unpack(model := captioner.network)
    processor, prompt = captioner.processor, captioner.prompt
    processor.tokenizer.padding_side, end = "right", processor.tokenizer.decode([prompt.end])
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, betas=training.betas, weight_decay=training.weight_decay)
    batches = plan_phase(
        dataset.rows(DOMAIN, "train"), [], training, settings.replay, settings.seed, 0
    ).batches
    asked = captioner.process([open_image(dataset.table["image"].iloc[0])])["input_ids"].shape[1]
    yield
    for step, batch in enumerate(batches):
        rows = dataset.table.iloc[batch.rows]
        inputs = processor(
            images=[[open_image(image)] for image in rows["image"]],
            text=[prompt.text + prompt.lead + caption + end for caption in rows["caption"]],
            add_special_tokens=prompt.special_tokens,
            padding=True,
            return_tensors="pt",
        )
        labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
        labels[:, :asked] = -100
        loss = model(**inputs, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, training.clip)
        optimiser.param_groups[0]["lr"] = learning_rate(step, len(batches), training)
        optimiser.step()
        optimiser.zero_grad()
        yield len(batch), loss.item()


def main(side: Literal["alcie", "plain"], products: Path, images: int = 16) -> None:
    sizes = {"train_per_domain": images, "validation_per_domain": 1, "test_per_domain": 1}
    data = {"path": products, "order": [DOMAIN], "lowercase": True, **sizes}
    parameters = alcie.load_parameters("pretrained", {"data": data})
    steps = {"alcie": ours, "plain": plain}[side](run_settings(parameters)[0], load_dataset(parameters.data))
    next(steps)  # Loading the model is not timed.
    started = time.perf_counter()
    samples, losses = zip(*steps, strict=True)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{sum(samples)} samples in {seconds:.1f} s: {sum(samples) / seconds:.2f} a second; peak {peak:.1f} GB"
    )
    print("losses:", *(f"{loss:.3f}" for loss in losses))


if __name__ == "__main__":
    typer.run(main)
