"""BLIP-2 as a captioner. The parts are composed by hand, so that the tower's features can be cached."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn import functional
from transformers import GenerationConfig
from transformers.activations import NewGELUActivation

from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Decoding
from alcie.models.blip2 import t5
from alcie.models.captioner import Caption, Captioner, Prediction, pad_tokens
from alcie.models.towers import Tower


class Bridge(nn.Module):
    """The trainable part: queries read the image, and are projected into the language model's space."""

    def __init__(
        self, queries: nn.Parameter, qformer: nn.Module, projection: nn.Linear, scale: float = 1
    ) -> None:
        super().__init__()
        self.queries, self.qformer, self.projection, self.scale = queries, qformer, projection, scale

    def forward(self, features: Tensor) -> Tensor:
        """[images, patches, width] to [images, queries, language width]."""
        queries = self.queries.expand(len(features), -1, -1)
        read = self.qformer(query_embeds=queries, encoder_hidden_states=features).last_hidden_state
        return self.projection(read) * self.scale


class SeenHead(nn.Module):
    """A frozen output layer, cut to the tokens seen so far: a few hundred rows of some 30,000."""

    seen: Tensor

    def __init__(self, head: nn.Linear, end: int) -> None:
        super().__init__()
        self.weight = head.weight
        self.register_buffer("seen", torch.arange(len(head.weight)) == end)
        self._listed: tuple[Tensor, int, Tensor] | None = None

    @property
    def tokens(self) -> Tensor:
        """The seen ids, in order. Listing them waits for a GPU, so it is done only when they have changed."""
        if self.seen.is_inference():  # Such a tensor does not count its changes.
            return self.seen.nonzero()[:, 0]
        if not self._listed or self._listed[0] is not self.seen or self._listed[1] != self.seen._version:
            self._listed = self.seen, self.seen._version, self.seen.nonzero()[:, 0]
        return self._listed[2]

    def narrow(self, hidden: Tensor) -> Tensor:
        """Logits with one column for each seen token."""
        return functional.linear(hidden, self.weight.index_select(0, self.tokens))

    def columns(self, ids: Tensor) -> Tensor:
        """Each token's column in `narrow`. An unseen token has none, and makes the loss fail."""
        return torch.where(self.seen, self.seen.cumsum(0) - 1, -1)[ids]

    def forward(self, hidden: Tensor) -> Tensor:
        """Logits over the whole vocabulary, as generation expects; unseen tokens cannot be chosen."""
        narrow = self.narrow(hidden)
        logits = narrow.new_full((*hidden.shape[:-1], len(self.seen)), -torch.inf)
        return logits.index_copy_(-1, self.tokens, narrow)


def _best(logits: Tensor, forbidden: Tensor) -> Tensor:
    """Each row's highest column but for the forbidden ones. A -1 among these falls on a spare column."""
    if forbidden.numel():
        spare = functional.pad(logits, (0, 1), value=-torch.inf)
        logits = spare.scatter_(1, forbidden % spare.shape[1], -torch.inf)
    return logits.argmax(-1)


class Blip2(Captioner):
    """One class for real checkpoints and the compact model, with T5 or a decoder-only language model."""

    def __init__(
        self,
        tower: Tower,
        bridge: Bridge,
        language: Any,
        tokenizer: Any,
        settings: Blip2Settings,
        revisions: dict[str, str],
    ) -> None:
        super().__init__()
        self.tower, self.bridge, self.tokenizer, self.settings = tower, bridge, tokenizer, settings
        self.language = language.requires_grad_(settings.train_language)
        self.feature_key, self.revisions = tower.key, revisions
        config = language.config
        if positions := getattr(config, "max_position_embeddings", None):
            self.positions = positions - bridge.queries.shape[1]
        # BLIP-2's OPT ends a caption with a line break, and uses </s> to start one.
        self.end: int = tokenizer.eos_token_id
        if config.model_type == "opt":
            self.end = tokenizer.encode("\n", add_special_tokens=False)[-1]
        self.start = getattr(config, "bos_token_id", None)
        if self.start is None:
            self.start = tokenizer.eos_token_id
        # A checkpoint's own generation settings would otherwise fill in whatever ours leave unset.
        language.generation_config = GenerationConfig()
        for module in language.modules():
            if isinstance(getattr(module, "act", None), NewGELUActivation):
                module.act = nn.GELU("tanh")  # The same function, as one operation in place of eight.
        if settings.vocabulary == "seen":
            language.lm_head = SeenHead(language.lm_head, self.end)

    def train(self, mode: bool = True) -> "Blip2":
        """Frozen parts keep their dropout off."""
        super().train(mode)
        self.tower.eval()
        self.language.train(mode and self.settings.train_language)
        return self

    def preprocess(self, images: Sequence[Image]) -> Tensor:
        return self.tower.preprocess(images)

    def encode(self, pixels: Tensor) -> Tensor:
        return self.tower(pixels)

    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        # A caption that spells out "</s>" is text, and one that holds a line break has not ended.
        lines = [" ".join(caption.split()) for caption in captions]
        encoded = self.tokenizer(lines, add_special_tokens=False, split_special_tokens=True).input_ids
        unknown = self.tokenizer.unk_token_id
        # T5's vocabulary can spell "</s>" with nothing but the end token itself.
        return [[*(unknown if token == self.end else token for token in ids), self.end] for ids in encoded]

    def extend_vocabulary(self, tokens: Sequence[Sequence[int]]) -> None:
        if isinstance(self.language.lm_head, SeenHead):
            self.language.lm_head.seen[sorted({token for ids in tokens for token in ids})] = True

    def limit_vocabulary(self, tokens: Sequence[Sequence[int]]) -> None:
        if isinstance(head := self.language.lm_head, SeenHead):
            kept = torch.tensor([self.end, *{token for ids in tokens for token in ids}])
            head.seen &= torch.isin(torch.arange(len(head.seen)), kept).to(head.seen.device)

    def column_ids(self) -> Tensor | None:
        head = self.language.lm_head
        return head.tokens if isinstance(head, SeenHead) else None

    def prefix(self, features: Tensor) -> Tensor:
        """What the language model is prompted with: the queries, then the start token."""
        start = self.language.get_input_embeddings().weight[self.start]
        queries = self.bridge(features).to(start.dtype)
        return torch.cat([queries, start.expand(len(queries), 1, -1)], dim=1)

    def _hidden(self, prefix: Tensor, targets: Tensor, real: Tensor) -> Tensor:
        """The state from which each real target is predicted. Padding is on the right, so it needs no mask."""
        language = self.language
        if not language.config.is_encoder_decoder:
            inputs = torch.cat([prefix, language.get_input_embeddings()(targets[:, :-1])], dim=1)
            hidden = language.base_model(inputs_embeds=inputs, use_cache=False).last_hidden_state
            return hidden[:, prefix.shape[1] - 1 :].flatten(0, 1)[real]
        encoded = language.encoder(inputs_embeds=prefix).last_hidden_state
        inputs = language.prepare_decoder_input_ids_from_labels(targets)
        if not language.training:
            return t5.teacher_forced(language, encoded, inputs, real)
        hidden = language.decoder(input_ids=inputs, encoder_hidden_states=encoded, use_cache=False)
        return t5.scaled(language, hidden.last_hidden_state.flatten(0, 1)[real])

    def predict(self, features: Tensor, tokens: Sequence[Sequence[int]]) -> Prediction:
        padded, real, lengths = pad_tokens(tokens, 0, features.device)
        hidden, targets = self._hidden(self.prefix(features), padded, real), padded.flatten()[real]
        head = self.language.lm_head
        if isinstance(head, SeenHead):
            return Prediction(head.narrow(hidden), head.columns(targets), lengths)
        return Prediction(head(hidden), targets, lengths)

    def _likeliest(self, hidden: Tensor, forbidden: Tensor) -> Tensor:
        head = self.language.lm_head
        if isinstance(head, SeenHead):
            columns = head.columns(forbidden).where(forbidden >= 0, -1)
            return head.tokens[_best(head.narrow(hidden), columns)]
        return _best(head(hidden), forbidden)

    def generate(self, features: Tensor, decoding: Decoding) -> list[Caption]:
        if not self.language.config.is_encoder_decoder or decoding.beams > 1:
            return self.search(features, decoding)
        limit, size = decoding.max_new_tokens, decoding.no_repeat_ngram
        assert limit
        encoded = self.language.encoder(inputs_embeds=self.prefix(features)).last_hidden_state
        return self._decode(t5.greedy(self.language, encoded, self._likeliest, self.end, limit, size))

    def search(self, features: Tensor, decoding: Decoding) -> list[Caption]:
        """Caption through transformers' own generation."""
        prefix, config = self.prefix(features), self.language.config
        # It warns that n-grams in the prompt go unchecked, but this prompt has no words.
        warnings.filterwarnings("ignore", "Passing `no_repeat_ngram_size` with `inputs_embeds`")
        generated = self.language.generate(
            inputs_embeds=prefix,
            attention_mask=torch.ones(prefix.shape[:2], dtype=torch.long, device=prefix.device),
            generation_config=GenerationConfig(
                max_new_tokens=decoding.max_new_tokens,
                num_beams=decoding.beams,
                no_repeat_ngram_size=decoding.no_repeat_ngram,
                eos_token_id=self.end,
                pad_token_id=self.end,
                decoder_start_token_id=config.decoder_start_token_id if config.is_encoder_decoder else None,
            ),
        )
        return self._decode(generated[:, int(config.is_encoder_decoder) :])

    def detokenize(self, tokens: Sequence[Sequence[int]]) -> list[str]:
        cut = [ids[: ids.index(self.end)] if self.end in ids else ids for ids in tokens]
        return [self.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in cut]

    def _decode(self, generated: Tensor) -> list[Caption]:
        rows = generated.tolist()
        return [
            Caption(text, self.end not in ids) for text, ids in zip(self.detokenize(rows), rows, strict=True)
        ]
