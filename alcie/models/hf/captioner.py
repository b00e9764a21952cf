"""Any of transformers' vision-language models as a captioner, through its own forward pass and generation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from os.path import commonprefix
from typing import Any, Self

import torch
from PIL.Image import Image, new
from torch import Tensor, nn
from transformers import GenerationConfig

from alcie.base.errors import AlcieError
from alcie.config.hf import HfSettings
from alcie.config.models import Decoding
from alcie.models.captioner import Caption, Captioner, Inputs, Prediction, pad_tokens
from alcie.models.hf import facts as known
from alcie.models.hf.prompts import Prompt, make_prompt, request_of
from alcie.models.hub import revision
from alcie.models.weights import adapters

_PLACED = ("blip", "git")
"""These architectures learn their positions, count them from the first column, and have none to spare."""


def tower_of(model: Any) -> nn.Module:
    """The vision tower; an empty module where the architecture has none that can be told apart."""
    tower = model.git.image_encoder if model.config.model_type == "git" else model.get_encoder("image")
    return nn.Identity() if tower is model else tower


def head_of(model: Any) -> nn.Module:
    """The layer that gives the logits."""
    return model.get_output_embeddings() or model.get_decoder().get_output_embeddings()


def _apart(features: Any) -> tuple[Any, known.Told]:
    """Undo `Hf.knowing`."""
    if isinstance(features, Mapping) and "facts" in features:
        return features["images"], features["facts"]
    return features, []


class Hf(Captioner):
    """The plain path: images go through the tower at every step, and may differ in their tiles and tokens."""

    def __init__(self, settings: HfSettings, network: Any, processor: Any) -> None:
        super().__init__()
        self.settings, self.processor = settings, processor
        self.network = network
        """With LoRA, peft's wrapper of the model."""
        self.revisions = {settings.checkpoint: revision(settings.checkpoint)}
        self.prompt: Prompt = make_prompt(processor, self.model.config, settings.prompt)
        if positions := getattr(self.model.config.get_text_config(), "max_position_embeddings", None):
            self.positions = positions - len(processor.tokenizer.encode(self.prompt.text))

    @property
    def model(self) -> Any:
        """transformers' model, with any adapters inside it."""
        return self.network.get_base_model() if self.settings.lora else self.network

    @property
    def _kind(self) -> str:
        return self.model.config.model_type

    @property
    def has_own_decoder(self) -> bool:
        """Whether the caption is a sequence of its own, as with T5, and not the prompt's continuation."""
        config = self.model.config
        return config.is_encoder_decoder or not getattr(config, "use_decoder_only_language_model", True)

    @property
    def takes_nested_images(self) -> bool:
        """Whether the processor takes a list of images for each prompt."""
        return self._kind not in ("blip", "blip-2", "git", "instructblip")

    def widened(self) -> tuple[dict[str, int], dict[str, float]]:
        """peft's `rank_pattern` and `alpha_pattern` for the adapters whose rank merging has raised."""
        lora, weights = self.settings.lora, dict(self.model.named_parameters())
        assert lora
        ranks = {layer: len(weights[down]) for layer, (down, _) in adapters(weights).items()}
        ranks = {layer: rank for layer, rank in ranks.items() if rank != lora.rank}
        return ranks, {layer: lora.alpha * rank / lora.rank for layer, rank in ranks.items()}

    @contextmanager
    def asking(self, request: str) -> Iterator[None]:
        """Use another instruction for a while."""
        own, self.prompt = self.prompt, make_prompt(self.processor, self.model.config, request)
        try:
            yield
        finally:
            self.prompt = own

    def train(self, mode: bool = True) -> Self:
        """Frozen parts keep their dropout off."""
        super().train(mode)
        self.network.train(mode and self.settings.lora is None)
        if self.settings.freeze_tower:
            tower_of(self.model).eval()
        return self

    def process(self, images: Sequence[Image]) -> dict[str, Any]:
        """What the model's `generate` takes. Prompts are padded on the left."""
        inputs = dict(
            self.processor(
                images=[[image] for image in images] if self.takes_nested_images else list(images),
                text=[self.prompt.text] * len(images),
                add_special_tokens=self.prompt.special_tokens,
                padding=True,
                return_tensors="pt",
            )
        )
        inputs.pop("labels", None)
        if self._kind == "git":  # Its tokenizer closes the prompt as if it were the whole caption.
            inputs |= {key: inputs[key][:, :-1] for key in ("input_ids", "attention_mask")}
            inputs.pop("token_type_ids", None)
        return inputs

    def preprocess(self, images: Sequence[Image]) -> Any:
        return self.process(images)

    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        end, tokenizer = self.prompt.end, self.processor.tokenizer
        # A vocabulary such as T5's can spell "</s>" with nothing but the end token itself.
        return [
            [*(token for token in ids if token != end), end]
            for ids in self.prompt.encode(tokenizer, captions)
        ]

    def detokenize(self, tokens: Sequence[Sequence[int]]) -> list[str]:
        end, tokenizer = self.prompt.end, self.processor.tokenizer
        cut = [ids[: ids.index(end)] if end in ids else ids for ids in map(list, tokens)]
        return [tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in cut]

    def knowing(self, inputs: Inputs, facts: Sequence[Mapping[str, str]]) -> Inputs:
        """The facts will stand in each prompt, between the image and the instruction."""
        told = known.encode(self.processor.tokenizer, facts) if any(facts) else []
        return {"images": inputs, "facts": told} if any(told) else inputs

    @cached_property
    def tail(self) -> int:
        """How many of a prompt's tokens follow its facts: all from where other instructions would differ."""
        request, prompts = request_of(self.processor, self.model.config, self.settings.prompt), []
        for start in ("", "a ", "z "):
            with self.asking(start + request):
                prompts.append(self.process([new("RGB", (48, 48))])["input_ids"][0].tolist())
        return len(prompts[0]) - len(commonprefix(prompts))

    @property
    def _pad(self) -> int:
        pad = self.processor.tokenizer.pad_token_id
        return self.prompt.end if pad is None else pad

    @contextmanager
    def _seeing(self, images: Any) -> Iterator[dict[str, Any]]:
        """What the model takes, for as long as it is to see these images."""
        yield self._placed(images)

    def _placed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs on the model's device, and the pixels in its precision."""
        device, dtype = self.model.device, head_of(self.model).weight.dtype
        return {
            key: part.to(device, dtype if part.is_floating_point() else None, non_blocking=True)
            if torch.is_tensor(part)
            else part
            for key, part in inputs.items()
        }

    def _continued(self, inputs: dict[str, Any], written: Tensor) -> tuple[dict[str, Any], Tensor]:
        """Each prompt with its caption so far, padded on the right, and the place of each prompt's last token."""
        if self._kind == "blip":  # As its `generate` does: its own start token, and no end token.
            inputs |= {key: inputs[key][:, :-1] for key in ("input_ids", "attention_mask")}
        ids, lengths = inputs["input_ids"], inputs["attention_mask"].sum(1)
        # PaliGemma's prompt is read both ways, and its token types mark where that stops.
        more = {
            "input_ids": written,
            "attention_mask": torch.ones_like(written),
            "token_type_ids": torch.full_like(written, self._kind == "paligemma"),
            "mm_token_type_ids": torch.zeros_like(written),
        }
        width = ids.shape[1] + written.shape[1]
        order = (torch.arange(width, device=ids.device) + (ids.shape[1] - lengths)[:, None]) % width
        joined = {
            key: torch.cat([inputs[key], more[key]], 1).gather(1, order) for key in more.keys() & inputs
        }
        if self._kind == "blip":
            joined["input_ids"][:, 0] = self.model.config.text_config.bos_token_id
        return inputs | joined, lengths - 1 - width

    def predict(self, features: Any, tokens: Sequence[Sequence[int]]) -> Prediction:
        images, told = _apart(features)
        with self._seeing(images) as inputs:
            return self._predict(known.insert(inputs, told, self.tail, self._pad) if told else inputs, tokens)

    def _predict(self, inputs: dict[str, Any], tokens: Sequence[Sequence[int]]) -> Prediction:
        model = self.model
        padded, real, lengths = pad_tokens(tokens, self.prompt.end, model.device)
        rows, steps = real // padded.shape[1], real % padded.shape[1]
        if self.has_own_decoder:
            language = getattr(model, "language_model", model)
            inputs["decoder_input_ids"] = language.prepare_decoder_input_ids_from_labels(padded)
        else:  # Places count from the right, since GIT puts the image's states in front.
            inputs, first = self._continued(inputs, padded[:, :-1])
            self._check_room(inputs["input_ids"].shape[1], "Shorten the prompt or the facts")
            steps = steps + first[rows]
        # The head is given only the states that predict a caption's token.
        with head_of(model).register_forward_pre_hook(lambda _, given: given[0][rows, steps][None]):
            logits = model(**inputs, use_cache=False).logits[0]
        return Prediction(logits, padded.flatten()[real], lengths)

    def generation(self, decoding: Decoding) -> GenerationConfig:
        """`decoding`, in transformers' words."""
        text = self.model.config.get_text_config()
        return GenerationConfig(
            max_new_tokens=decoding.max_new_tokens,
            num_beams=decoding.beams,
            do_sample=False,
            repetition_penalty=1.0,
            no_repeat_ngram_size=decoding.no_repeat_ngram,
            eos_token_id=self.prompt.end,
            pad_token_id=self._pad,
            decoder_start_token_id=text.decoder_start_token_id if self.has_own_decoder else None,
        )

    def answer_start(self, inputs: Mapping[str, Any]) -> int:
        """Where the caption starts in what the model's `generate` returns."""
        return 1 if self.has_own_decoder else inputs["input_ids"].shape[1] - (self._kind == "blip")

    @torch.no_grad()
    def generate(self, features: Any, decoding: Decoding) -> list[Caption]:
        images, told = _apart(features)
        if self._kind not in _PLACED or len({len(ids) for ids in told}) < 2:
            return self._generate(images, told, decoding)
        made: dict[int, Caption] = {}
        for length in {len(ids) for ids in told}:  # Padding would move their tokens to other positions.
            rows = [row for row, ids in enumerate(told) if len(ids) == length]
            own = (
                images[rows] if torch.is_tensor(images) else {key: part[rows] for key, part in images.items()}
            )
            made.update(zip(rows, self._generate(own, [told[row] for row in rows], decoding), strict=True))
        return [made[row] for row in range(len(told))]

    def _generate(self, images: Any, told: known.Told, decoding: Decoding) -> list[Caption]:
        generation = self.generation(decoding)
        with self._seeing(images) as inputs:
            if told:
                inputs = known.request(inputs, told, self.tail, generation)
            tokens = inputs["input_ids"].shape[1] + (decoding.max_new_tokens or 0)
            self._check_room(tokens, "Lower decoding.max_new_tokens, or shorten the prompt or the facts")
            inputs["input_ids"] = inputs["input_ids"].clone()  # BLIP writes into them.
            generated = self.model.generate(**{"generation_config": generation} | inputs)
        return self._captions(generated[:, self.answer_start(inputs) :])

    def _check_room(self, tokens: int, advice: str) -> None:
        if self._kind in _PLACED:
            room = self.model.config.get_text_config().max_position_embeddings
            if tokens > room:
                raise AlcieError(
                    f"'{self.settings.checkpoint}' has {room} positions, and the prompt with a caption may need "
                    f"{tokens}. {advice}"
                )

    def _captions(self, generated: Tensor) -> list[Caption]:
        rows = generated.tolist()
        return [
            Caption(text, truncated=self.prompt.end not in ids)
            for text, ids in zip(self.detokenize(rows), rows, strict=True)
        ]
