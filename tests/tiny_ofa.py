"""Tiny OFA checkpoints in the real format, written without any download."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer

ORACLE = Path(__file__).parent / "ofa" / "oracle"
TABLES = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "decoder.output_projection.weight")


def made_up(key, shape):
    """The tensor that the reference outputs were computed with."""
    if key.endswith(("rp_bucket", "image_position_idx", "num_batches_tracked")):
        return torch.zeros(shape, dtype=torch.long)
    z = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape)
    if key.endswith("running_var"):
        z = 1 + 0.2 * abs(z)
    elif key.endswith("c_attn"):
        z = 1 + 0.3 * z
    elif len(shape) == 1:
        z = 1 + 0.2 * z if key.endswith(".weight") else 0.1 * z
    elif "rel_pos_table" not in key:
        gain = (
            2 if key.endswith(("q_proj.weight", "k_proj.weight")) else 4 if key.endswith("fc2.weight") else 1
        )
        z = gain * z / np.sqrt(np.prod(shape[1:]))
    return torch.from_numpy(z).float()


def write_weights(folder, **sizes):
    """Write config.json and pytorch_model.bin of the reference model, with other table sizes if given."""
    folder.mkdir(parents=True, exist_ok=True)
    config = json.loads((ORACLE / "config.json").read_text()) | sizes
    shapes = json.loads((ORACLE / "keys.json").read_text())["golden"]["keys"]
    for side in ("encoder", "decoder"):
        shapes[f"{side}.embed_positions.weight"][0] = config["max_position_embeddings"] + 2
    state = {key: made_up(key, shape) for key, shape in shapes.items()}
    state |= dict.fromkeys(TABLES, made_up(TABLES[0], [config["vocab_size"], config["d_model"]]))
    (folder / "config.json").write_text(json.dumps(config))
    torch.save(state, folder / "pytorch_model.bin")


def write_tokenizer(folder):
    """Write vocab.json and merges.txt, and return the number of tokens."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [" what does the image describe? a red blue green black white cotton dress shirt bag shoes with and"],
        min_frequency=1,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>"],
        show_progress=False,
    )
    tokenizer.save_model(str(folder))
    return tokenizer.get_vocab_size()


def write_ofa(folder):
    """Write a checkpoint with all the real keys, and return its folder. `image_size` may be 32 to 112."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # As in the real ones, the table ends with rows (image codes and locations) that the tokenizer lacks.
    write_weights(folder, vocab_size=write_tokenizer(folder) + 8, max_position_embeddings=1024)
    return folder
