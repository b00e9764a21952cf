"""OFA's encoder and decoder, less the parts that only generate images."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torchvision.models.resnet import Bottleneck, ResNet

from alcie.models.ofa.config import PAD, OfaConfig
from alcie.models.ofa.layers import (
    DecoderLayer,
    EncoderLayer,
    KeysValues,
    absolute_bias,
    patch_rows,
    token_rows,
)

STRIDE = 16
_CHANNELS = 1024
_BLOCKS = {
    "resnet18": (2, 2, 2),  # OFA builds even the two shallow kinds from bottleneck blocks.
    "resnet34": (3, 4, 6),
    "resnet50": (3, 4, 6),
    "resnet101": (3, 4, 23),
    "resnet152": (3, 8, 36),
}


class Encoded(NamedTuple):
    """The encoder's view of the image tokens, then the prompt's."""

    states: Tensor  # [batch, length, width]
    positions: Tensor  # [length, width]
    mask: Tensor  # [batch or 1, 1, 1, length]: minus infinity at padding, else 0


class Context(NamedTuple):
    """What the decoder needs of an `Encoded`. It is the same at every step."""

    layers: list[KeysValues]
    position_keys: Tensor
    mask: Tensor


def _trunk(kind: str) -> nn.Sequential:
    """A ResNet up to its third stage."""
    resnet = ResNet(Bottleneck, [*_BLOCKS[kind], 1], num_classes=1)
    names = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
    return nn.Sequential(OrderedDict((name, getattr(resnet, name)) for name in names))


def _tables(count: int, rows: int, heads: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Embedding(rows, heads) for _ in range(count))


def _through(stack: Any, layer: nn.Module, *inputs: Any) -> Any:
    """With gradient checkpointing, a layer's activations are computed again for the backward pass, not kept."""
    if stack.checkpointing and torch.is_grad_enabled():
        return checkpoint(layer, *inputs, use_reentrant=False)
    return layer(*inputs)


class Encoder(nn.Module):
    """Reads the trunk's features and the instruction together."""

    def __init__(self, config: OfaConfig) -> None:
        super().__init__()
        width, heads, depth = config.d_model, config.encoder_attention_heads, config.encoder_layers
        self.config, self.checkpointing = config, False
        self.embed_images = _trunk(config.resnet_type)
        self.image_proj = nn.Linear(_CHANNELS, width)
        self.embed_tokens = nn.Embedding(config.vocab_size, width, padding_idx=PAD)
        self.type_embedding = nn.Embedding(2, width)
        self.patch_layernorm_embedding = nn.LayerNorm(width)
        self.layernorm_embedding = nn.LayerNorm(width)
        self.embed_image_positions = nn.Embedding(config.image_bucket_size**2 + 1, width)
        self.embed_positions = nn.Embedding(config.max_position_embeddings + 2, width)
        self.image_pos_ln = nn.LayerNorm(width)
        self.pos_ln = nn.LayerNorm(width)
        self.pos_q_linear = nn.Linear(width, width)
        self.pos_k_linear = nn.Linear(width, width)
        self.image_rel_pos_table_list = _tables(depth, (2 * config.image_bucket_size - 1) ** 2 + 3, heads)
        self.token_rel_pos_table_list = _tables(depth, 2 * config.token_bucket_size - 1, heads)
        self.layers = nn.ModuleList(
            EncoderLayer(width, heads, config.encoder_ffn_dim, config.dropout) for _ in range(depth)
        )
        self.layer_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, grid: Tensor, prompt: Tensor) -> Encoded:
        """`grid` is [batch, rows, columns, channels]; `prompt` is [batch, length], or one row for all."""
        config = self.config
        batch, rows, columns, _ = grid.shape
        patches, words = rows * columns, prompt.shape[1]

        text_type, image_type = self.type_embedding.weight
        image = self.patch_layernorm_embedding(self.image_proj(grid.flatten(1, 2)) + image_type)
        text = self.layernorm_embedding(self.embed_tokens(prompt) + text_type)
        padding = functional.pad(prompt == PAD, (patches, 0))
        x = self.dropout(torch.cat([image, text.expand(batch, -1, -1)], dim=1))
        x = x.masked_fill(padding[..., None], 0)
        mask = torch.where(padding, -torch.inf, 0.0)[:, None, None]

        patch, word = torch.arange(patches, device=x.device), torch.arange(words, device=x.device)
        row, column = patch // columns, patch % columns
        image_positions = self.embed_image_positions(row * config.image_bucket_size + column + 1)
        positions = torch.cat([self.image_pos_ln(image_positions), self.pos_ln(self.embed_positions(word))])
        shared = mask + absolute_bias(
            self.pos_q_linear(positions), self.pos_k_linear(positions), config.encoder_attention_heads
        )
        patch_pairs = patch_rows(row, column, config.image_bucket_size)
        word_pairs = token_rows(word[:, None] - word, config.token_bucket_size)

        for layer, image_table, text_table in zip(
            self.layers, self.image_rel_pos_table_list, self.token_rel_pos_table_list, strict=True
        ):
            bias = shared.clone()
            bias[..., :patches, :patches] += image_table(patch_pairs).permute(2, 0, 1)
            bias[..., patches:, patches:] += text_table(word_pairs).permute(2, 0, 1)
            x = _through(self, layer, x, bias)
        return Encoded(self.layer_norm(x), positions, mask)


class Decoder(nn.Module):
    """Continues a caption. Its token table is the encoder's, so it takes vectors, not ids."""

    def __init__(self, config: OfaConfig) -> None:
        super().__init__()
        width, heads, depth = config.d_model, config.decoder_attention_heads, config.decoder_layers
        self.config, self.checkpointing = config, False
        self.layernorm_embedding = nn.LayerNorm(width)
        self.embed_positions = nn.Embedding(config.max_position_embeddings + 2, width)
        self.pos_ln = nn.LayerNorm(width)
        self.self_pos_q_linear = nn.Linear(width, width)
        self.self_pos_k_linear = nn.Linear(width, width)
        self.cross_pos_q_linear = nn.Linear(width, width)
        self.cross_pos_k_linear = nn.Linear(width, width)
        self.token_rel_pos_table_list = _tables(depth, 2 * config.token_bucket_size - 1, heads)
        self.layers = nn.ModuleList(
            DecoderLayer(width, heads, config.decoder_ffn_dim, config.dropout) for _ in range(depth)
        )
        self.layer_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def read(self, encoded: Encoded) -> Context:
        layers = [layer.cross_attn.project(encoded.states) for layer in self.layers]
        return Context(layers, self.cross_pos_k_linear(encoded.positions), encoded.mask)

    def forward(
        self, embedded: Tensor, context: Context, past: Sequence[KeysValues] = ()
    ) -> tuple[Tensor, list[KeysValues]]:
        """The states of the tokens that follow `past`, and the `past` of the next call."""
        heads = self.config.decoder_attention_heads
        start = past[0].keys.shape[2] if past else 0
        place = torch.arange(start + embedded.shape[1], device=embedded.device)
        distance = place[start:, None] - place
        pairs = token_rows(distance, self.config.token_bucket_size)
        positions = self.pos_ln(self.embed_positions(place))
        new = positions[start:]
        causal = absolute_bias(self.self_pos_q_linear(new), self.self_pos_k_linear(positions), heads)
        causal = causal.masked_fill(distance < 0, -torch.inf)
        cross = context.mask + absolute_bias(self.cross_pos_q_linear(new), context.position_keys, heads)

        x = self.dropout(self.layernorm_embedding(embedded))
        present = []
        for index, (layer, table) in enumerate(zip(self.layers, self.token_rel_pos_table_list, strict=True)):
            own = causal + table(pairs).permute(2, 0, 1), past[index] if past else None
            x, seen = _through(self, layer, x, *own, context.layers[index], cross)
            present.append(seen)
        return self.layer_norm(x), present


class Ofa(nn.Module):
    """The whole network, initialised as its authors do from scratch."""

    def __init__(self, config: OfaConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def see(self, pixels: Tensor) -> Tensor:
        """Normalised pixels to the trunk's grid of features, [batch, rows, columns, channels]."""
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return self.encoder.embed_images(pixels).permute(0, 2, 3, 1).contiguous()

    def read(self, grid: Tensor, prompt: Tensor) -> Context:
        return self.decoder.read(self.encoder(grid, prompt))

    def decode(
        self, ids: Tensor, context: Context, past: Sequence[KeysValues] = ()
    ) -> tuple[Tensor, list[KeysValues]]:
        return self.decoder(self.encoder.embed_tokens(ids), context, past)

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.encoder.embed_tokens.weight)
