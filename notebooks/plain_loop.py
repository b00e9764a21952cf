"""The loop that a careful researcher would write with the same libraries: the baseline of speed.ipynb, and the
oracle of the equivalence tests.

It has the library's models, batches, random streams and selection rules, and none of its shortcuts. Images are
encoded at every step, padding goes through every layer, entropy takes a second pass, each batch is embedded, and
selection happens inside the loop. Its linear layers are torch's own.
"""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from alcie.base.errors import AlcieError
from alcie.config.blip2 import Blip2Settings
from alcie.config.memory import THESIS_STRATEGIES
from alcie.config.ofa import OfaSettings
from alcie.config.runs import RunSettings
from alcie.data import Dataset
from alcie.data.images import open_image
from alcie.memory.batch import Batch
from alcie.memory.buffer import Buffer
from alcie.memory.replay import stratified
from alcie.models.blip2.captioner import Blip2
from alcie.models.blip2.t5 import scaled
from alcie.models.devices import Device
from alcie.models.embedders import fuse
from alcie.models.ofa.config import PAD, START
from alcie.models.packing import PackedLinear
from alcie.models.towers import load_strictly, load_tokenizer, small_tower
from alcie.models.weights import fixed_statistics
from alcie.training.model import build_captioner
from alcie.training.optimiser import learning_rate
from alcie.training.schedule import Stream, stream
from alcie.training.strategy import selection_of

IGNORED = -100


@dataclass
class Outcome:
    """What a run leaves, by `after_domain`."""

    captions: dict[tuple[str, int], str] = field(default_factory=dict)
    buffers: dict[str, list[tuple[int, str, float]]] = field(default_factory=dict)
    validation_losses: dict[str, float] = field(default_factory=dict)


def unpack(model: torch.nn.Module) -> None:
    """Give a model torch's own linear layers back."""
    for module in model.modules():
        if isinstance(module, PackedLinear):
            module.__class__ = torch.nn.Linear


def check_plain(settings: RunSettings) -> None:
    """Refuse settings that the plain loop would not follow."""
    model, training, memory = settings.model, settings.training, settings.memory
    needs = {
        "a compact model": isinstance(model, Blip2Settings | OfaSettings) and not model.checkpoint,
        "vocabulary: seen": not isinstance(model, Blip2Settings) or model.vocabulary == "seen",
        "the small embedder": settings.embedder.kind == "small",
        "fp32 and no accumulation": (training.precision, training.accumulation) == ("fp32", 1),
        "evaluation.all_domains: false": not settings.evaluation.all_domains,
        "evaluation.untrained: false": not settings.evaluation.untrained,
        "the thesis's strategies, buffer and replay": settings.selection in THESIS_STRATEGIES
        and settings.method == "replay"
        and (memory.scope, memory.policy, settings.replay.mode) == ("batch", "proportional", "periodic"),
    }
    if unmet := [need for need, met in needs.items() if not met]:
        raise AlcieError(f"The plain loop needs {unmet[0]}")


class PlainRun:
    """One run of one of the thesis's six strategies."""

    def __init__(self, settings: RunSettings, dataset: Dataset, device: Device) -> None:
        check_plain(settings)
        self.settings, self.dataset, self.device = settings, dataset, device
        self.model: Any = build_captioner(settings.model, settings.seed, device)
        unpack(self.model)
        self.tokens = self.model.tokenize(dataset.table["caption"].tolist())
        if settings.selection in ("diversity", "hybrid"):
            embedder = settings.embedder
            self.tower = small_tower(embedder.vision, embedder.image_size).to(device.name)
            unpack(self.tower)
            self.reader = load_strictly(AutoModel, embedder.text).to(device.name).eval()
            self.tokenizer = load_tokenizer(embedder.text)
        self.buffer = Buffer(settings.capacity(dataset.table))
        self.weights = {name: each for name, each in self.model.named_parameters() if each.requires_grad}

    def see(self, rows: Any) -> Tensor:
        """Open the images, and pass them through whatever is frozen."""
        pixels = self.model.preprocess([open_image(path) for path in self.dataset.table["image"].iloc[rows]])
        with torch.no_grad():
            return self.model.encode(pixels.to(self.device.name))

    def forward(self, features: Tensor, rows: Any) -> tuple[Tensor, Tensor]:
        """Logits and labels, both padded to the batch's longest caption."""
        model, ids = self.model, [torch.tensor(self.tokens[row]) for row in rows]
        labels = pad_sequence(ids, batch_first=True, padding_value=IGNORED).to(self.device.name)
        if isinstance(model, Blip2):
            language, head = model.language, model.language.lm_head
            encoded = language.encoder(inputs_embeds=model.prefix(features)).last_hidden_state
            inputs = language.prepare_decoder_input_ids_from_labels(labels)
            states = language.decoder(input_ids=inputs, encoder_hidden_states=encoded, use_cache=False)
            columns = head.columns(labels.clamp(min=0)).where(labels != IGNORED, IGNORED)
            return head.narrow(scaled(language, states.last_hidden_state)), columns
        inputs = labels.where(labels != IGNORED, PAD).roll(1, 1)
        inputs[:, 0] = START
        states, _ = model.network.decode(inputs, model._read(features))
        return model.network.logits(states), labels

    def losses(self, features: Tensor, rows: Any) -> Tensor:
        """The loss of each real token."""
        logits, labels = self.forward(features, rows)
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
        return losses[labels.flatten() != IGNORED]

    @torch.no_grad()
    def entropies(self, features: Tensor, rows: np.ndarray) -> np.ndarray:
        """Each caption's mean token entropy, from a pass without dropout."""
        self.model.eval()
        logits, labels = self.forward(features, rows)
        self.model.train()
        real = labels != IGNORED
        return ((torch.special.entr(logits.softmax(-1)).sum(-1) * real).sum(1) / real.sum(1)).cpu().numpy()

    @torch.no_grad()
    def embed(self, rows: np.ndarray) -> np.ndarray:
        """The batch's joint embeddings."""
        table, device = self.dataset.table.iloc[rows], self.device.name
        images = self.tower(self.tower.preprocess([open_image(path) for path in table["image"]]).to(device))
        tokens = self.tokenizer(table["caption"].tolist(), padding=True, return_tensors="pt").to(device)
        texts = (self.reader(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)
        return fuse(images[:, 0].cpu().numpy(), texts.cpu().numpy())

    def select(self, domain: str, rows: np.ndarray, features: Tensor, draws: np.ndarray, rng: Any) -> None:
        """Offer the strategy's choice from one batch to the buffer."""
        settings, order, unread = self.settings, rows.argsort(), np.zeros(len(rows))
        needs_entropy = settings.selection in ("uncertainty", "hybrid")
        entropies = self.entropies(features, rows)[order].astype(float) if needs_entropy else unread
        ids = rows[order]
        batch = Batch(ids, unread, unread, draws[ids], rng, entropies, self.embed)
        k = min(len(ids), settings.memory.per_batch or (len(ids) + 1) // 2)
        select, arguments = selection_of(settings)
        chosen, scores = select(batch, k, **arguments)
        score_of = dict(zip(ids.tolist(), scores.round(6).tolist(), strict=True))
        for row, score in score_of.items():
            self.buffer.refresh(row, domain, score)
        for row in sorted(chosen.tolist()):
            self.buffer.offer(row, domain, score_of[row])

    def batches(self, rows: np.ndarray, size: int | None = None) -> list[np.ndarray]:
        """The rows, so many or a training batch at a time."""
        size = size or self.settings.training.batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def learn(self, phase: int, domain: str) -> float:
        """Train on one domain, keep the best epoch, and return its validation loss."""
        model, settings, training = self.model, self.settings, self.settings.training
        rows, validation = self.dataset.rows(domain, "train"), self.dataset.rows(domain, "validation")
        model.extend_vocabulary([self.tokens[row] for row in (*rows, *validation)])
        order, selecting, replaying = (
            stream(settings.seed, purpose, phase)
            for purpose in (Stream.ORDER, Stream.SELECTION, Stream.REPLAY)
        )
        weights = list(self.weights.values())
        groups = [
            {"params": [each for each in weights if each.ndim > 1], "weight_decay": training.weight_decay},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, betas=training.betas)
        steps, step, processed = training.epochs * len(self.batches(rows)), 0, 0
        draws, lowest, best = selecting.random(rows.max() + 1), math.inf, {}
        for _ in range(training.epochs):
            model.train()
            for batch in self.batches(order.permutation(rows)):
                features = self.see(batch)
                if settings.has_memory:
                    self.select(domain, batch, features, draws, selecting)
                self.device.seed(int(stream(settings.seed, Stream.DROPOUT, phase, step).integers(2**62)))
                loss = self.losses(features, batch).mean()
                processed += len(batch)
                if processed >= settings.replay.every and (stored := self.buffer.others(domain)):
                    processed, old = (
                        0,
                        stratified(stored, [settings.replay.per_domain] * len(stored), replaying),
                    )
                    with fixed_statistics(model):
                        loss = loss + settings.replay.weight * self.losses(self.see(old), old).mean()
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(weights, training.clip or math.inf)
                for group in optimiser.param_groups:
                    group["lr"] = learning_rate(step, steps, training)
                optimiser.step()
                step += 1
            model.eval()
            with torch.no_grad():
                losses = [self.losses(self.see(batch), batch) for batch in self.batches(validation)]
            if (mean := torch.cat(losses).mean().item()) < lowest or not training.keep_best:
                buffers = dict(model.named_buffers())
                lowest, best = mean, copy.deepcopy(self.weights | buffers)
        model.load_state_dict(best, strict=False)
        return lowest

    @torch.no_grad()
    def caption(self, rows: np.ndarray) -> list[str]:
        """Caption a batch with transformers' generation."""
        longest = max(len(self.tokens[row]) for row in np.flatnonzero(self.dataset.table["split"] == "train"))
        decoding = self.settings.decoding
        decoding = decoding.model_copy(update={"max_new_tokens": decoding.max_new_tokens or longest})
        search = self.model.search if isinstance(self.model, Blip2) else self.model.generate
        return [caption.text for caption in search(self.see(rows), decoding)]

    def __call__(self) -> Outcome:
        """Learn each domain, and then caption the held-out images of all so far."""
        outcome, domains = Outcome(), self.dataset.domains
        splits = ("test", "validation") if self.settings.evaluation.validation else ("test",)
        for phase, domain in enumerate(domains):
            self.buffer.enter(phase + 1)
            outcome.validation_losses[domain] = self.learn(phase, domain)
            outcome.buffers[domain] = list(self.buffer)
            held_out = [self.dataset.rows(seen, split) for seen in domains[: phase + 1] for split in splits]
            for batch in self.batches(np.concatenate(held_out), self.settings.decoding.batch_size):
                outcome.captions |= zip(
                    ((domain, int(row)) for row in batch), self.caption(batch), strict=True
                )
        return outcome
