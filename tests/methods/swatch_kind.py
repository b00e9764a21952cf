"""A linear captioner of an image's mean colour: one set of logits for each place in the caption."""

import numpy as np
import torch

import alcie
from alcie.models.captioner import Caption, Prediction

PLACES = 9


class Letters(alcie.Captioner):
    def __init__(self, dropout):
        super().__init__()
        self.head, self.dropout = torch.nn.Linear(3, PLACES * 128), torch.nn.Dropout(dropout)
        self.register_buffer("seen", torch.arange(128) == 0)

    def preprocess(self, images):
        return {
            "colour": torch.tensor(np.stack([np.asarray(one).mean((0, 1)) / 255 for one in images])).float()
        }

    def tokenize(self, captions):
        return [[*caption.encode()[: PLACES - 1], 0] for caption in captions]

    def extend_vocabulary(self, tokens):
        self.seen[sum(tokens, [])] = True

    def column_ids(self):
        return self.seen.nonzero()[:, 0]

    def _logits(self, inputs):
        return self.dropout(self.head(inputs["colour"])).unflatten(1, (-1, 128))[..., self.seen]

    def predict(self, inputs, tokens):
        kept = torch.cat([own[: len(ids)] for own, ids in zip(self._logits(inputs), tokens, strict=True)])
        targets = torch.where(self.seen, self.seen.cumsum(0) - 1, -1)[sum(tokens, [])]
        return Prediction(kept, targets, torch.tensor([len(ids) for ids in tokens]))

    def generate(self, inputs, decoding):
        best = self.column_ids()[self._logits(inputs).argmax(-1)].tolist()
        return [Caption(bytes(ids).partition(b"\0")[0].decode(), 0 not in ids) for ids in best]


class Swatches(alcie.ModelSettings):
    dropout: float = 0.1

    def build(self):
        return Letters(self.dropout)
