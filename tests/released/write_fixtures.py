"""Have a release's own code write this folder's archives.

    git worktree add ../released 46919ba     # or 20d9da7, which needs the inputs that the first has packed
    python tests/released/write_fixtures.py ../released

The data is drawn, the pretrained parts are made up, and the ratings are scripted, so nothing here is a result.
The files stand for what users already have: when a test of them fails, mend the code and leave them as they are.
"""

import json
import os
import re
import shutil
import string
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from importlib import import_module
from itertools import product
from pathlib import Path
from unittest.mock import patch

HERE = Path(__file__).resolve().parent
STUDY = """\
name: pinned
data:
  drawn_products: 8
  drawn_views: 2
  order: [accessories, bottoms]
  train_per_domain: 8
  validation_per_domain: 2
  test_per_domain: 4
models:
  blip2: {vision: parts/vision, language: parts/language, image_size: [28, 28], vocabulary: seen,
          queries: 2, width: 32, layers: 1, max_tokens: 12}
  ofa: {trunk: parts/trunk, tokenizer: parts/tokenizer, image_size: 32, width: 4, heads: 1, merges: 0,
        dropout: 0.1, max_tokens: 12}
strategies: [diversity, none, "mine.py:longest"]
training: {epochs: 2, batch_size: 4, learning_rate: 0.05}
memory: {capacity: 4}
replay: {every: 4}
embedder: {kind: small, vision: parts/vision, text: parts/text, image_size: [28, 28]}
metrics: [rouge_l]
device: cpu
launcher: {workers: 1, threads: 1}
"""
MINE = """\
def longest(batch, k):
    return batch.top(batch.lengths, k), batch.lengths
"""
STUDY_2 = """\
extends: study.yaml
name: pinned
models:
  ofa: null
  letters: {kind: "own.py:Kind"}
strategies: [diversity, ewc, "own.py:longest", "own.py:Anchor"]
metrics: [rouge_l, "own.py:alike"]
"""
OWN = """\
import numpy as np
import torch

import alcie
from alcie.models.captioner import Caption, Prediction


def longest(batch, k, sign=1):
    return batch.top(sign * batch.lengths, k), sign * batch.lengths


def alike(candidates, references):
    return [1 / (1 + abs(len(ours) - len(theirs[0]))) for ours, theirs in zip(candidates, references)]


class Anchor(alcie.Method):
    def after_domain(self, run, domain, log):
        self.kept = {name: weight.detach().clone() for name, weight in run.weights.items()}

    def losses(self, run, batch, prediction):
        return [(run.weights[name] - old).square().sum() for name, old in self.kept.items()]


class Letters(alcie.Captioner):
    def __init__(self, length):
        super().__init__()
        self.head, self.length = torch.nn.Linear(3, length * 128), length

    def preprocess(self, images):
        return torch.tensor(np.stack([np.asarray(one).mean((0, 1)) / 255 for one in images])).float()

    def tokenize(self, captions):
        return [[*caption.encode()[: self.length - 1], 0] for caption in captions]

    def predict(self, inputs, tokens):
        kept = torch.cat([own[: len(ids)] for own, ids in zip(self.head(inputs).unflatten(1, (-1, 128)), tokens)])
        return Prediction(kept, torch.tensor(sum(tokens, [])), torch.tensor([len(ids) for ids in tokens]))

    def generate(self, inputs, decoding):
        best = self.head(inputs).unflatten(1, (-1, 128)).argmax(-1).tolist()
        return [Caption(bytes(ids).partition(bytes(1))[0].decode(), 0 not in ids) for ids in best]


class Kind(alcie.ModelSettings):
    length: int = 4

    def build(self):
        return Letters(self.length)
"""


def write_parts(parts):
    import torch
    import transformers as hf
    from safetensors.torch import save_file
    from tiny_checkpoints import write_dinov2, write_t5
    from tiny_ofa import write_tokenizer
    from torchvision.models import resnet50

    write_dinov2(parts / "vision")
    write_t5(parts / "language")
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    hf.BertTokenizer(vocab={piece: at for at, piece in enumerate(pieces)}).save_pretrained(parts / "text")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    hf.BertModel(hf.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(parts / "text")
    (parts / "tokenizer").mkdir()
    write_tokenizer(parts / "tokenizer")

    # No smaller trunk is accepted. Its weights repeat one short series, so that they pack into a few kilobytes.
    series, trunk = torch.randn(251), {}
    for key, tensor in resnet50().state_dict().items():
        if tensor.ndim == 4:
            tensor = series[torch.arange(tensor.numel()) % 251].view_as(tensor) / tensor[0].numel() ** 0.5
        if not key.startswith(("layer4.", "fc.")):
            trunk[key] = tensor.half() if tensor.is_floating_point() else tensor
    (parts / "trunk").mkdir()
    save_file(trunk, parts / "trunk" / "model.safetensors")
    (parts / "trunk" / "config.json").write_text(
        json.dumps({"architecture": "resnet50", "pretrained_cfg": {}})
    )


def write_catalogue(domain):
    from alcie.data.drawn import draw, drawn_rows

    Path(domain).mkdir()
    rows = drawn_rows(products=6, views=1).query("category == @domain")
    for row in rows.itertuples():
        draw(row.image.removeprefix("drawn:")).resize((42, 56)).save(f"{domain}/{row.id}.png")
    rows.assign(image=rows["id"] + ".png").to_csv(f"{domain}/shop.csv", index=False)


def write_stopped(checkpoints, study, begun, waiting):
    """For each model: the strategies `begun` one step from the end of their second phase, and one not begun."""
    import alcie

    Checkpoint = import_module(checkpoints).Checkpoint
    poll = Checkpoint.poll

    def poll_then_stop(self):
        poll(self)
        if (self.state.phase, self.state.step) == (1, 3):
            raise KeyboardInterrupt

    overrides = {"out": "stopped", "strategies": [*begun, waiting], "checkpoint_seconds": 0}
    parameters = alcie.load_parameters(study, overrides)
    for model, strategy in product(parameters.models.chosen(), parameters.strategies[:-1]):
        with patch.object(Checkpoint, "poll", poll_then_stop), suppress(KeyboardInterrupt):
            alcie.run(parameters, models=[model], strategies=[strategy.label])


def write_ratings(out):
    """One participant who finished and one who stopped, whose cookie is kept so that they can come back."""
    from alcie.study import ratings, stimuli, web

    stimuli.build(out, strategies=["diversity", "none", "longest"], images="2")
    app = web.create_app(out)
    for person, pages in enumerate([4, 1]):
        browser = app.test_client()
        check = {"check": re.search(r'name="check" value="(\w+)"', browser.get("/").text)[1]}
        browser.post("/consent", data=check | {"agree": "yes", "age": ["25-34", ""][person]})
        for position in range(1, pages + 1):
            scales = dict.fromkeys(re.findall(r'type="radio" name="(\w+-\d)"', browser.get("/").text))
            form = {name: 1 + (person + position + at) % 5 for at, name in enumerate(scales)}
            form |= {"position": position, "choice": 1, "comment": "=scripted, é" if position == 1 else ""}
            assert browser.post("/answer", data=check | form).status_code == 303
    ratings.export(out, Path("exported.csv"))
    name = app.config["COOKIE"]
    Path("cookie.json").write_text(json.dumps([name, browser.get_cookie(name).value]))


def write_profiles(checkout):
    import alcie

    for file in shutil.copytree(checkout / "parameters", Path("profiles")).glob("*.yaml"):
        values = alcie.load_parameters(file).model_dump(mode="json", exclude={"cache"})
        file.with_suffix(".json").write_text(json.dumps(values))


def pack(name, *members):
    def anonymous(entry):
        return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        for member in members:
            archive.add(member, filter=anonymous)


def write_format_1(checkout):
    import alcie

    write_parts(Path("parts"))
    Path("study.yaml").write_text(STUDY)
    Path("mine.py").write_text(MINE)
    for domain in ("shoes", "tops"):
        write_catalogue(domain)
    write_profiles(checkout)
    finished = alcie.run(alcie.load_parameters("study.yaml", {"out": "finished"}))
    write_stopped("alcie.checkpoints", "study.yaml", ["diversity"], "none")
    alcie.learn(finished / "runs" / "blip2-diversity-42", "shoes/shop.csv", "shoes", "taught")
    write_ratings(finished)
    return {
        "inputs": ["study.yaml", "mine.py", "parts", "shoes", "tops", "profiles"],
        "finished": ["finished", "taught", "exported.csv", "cookie.json"],
        "stopped": ["stopped"],
    }


def write_format_2():
    import alcie

    with tarfile.open(HERE / "inputs.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("study-2.yaml").write_text(STUDY_2)
    Path("own.py").write_text(OWN)
    finished = alcie.run(alcie.load_parameters("study-2.yaml", {"out": "finished"}))
    write_stopped("alcie.training.checkpoints", "study-2.yaml", ["own.py:longest", "own.py:Anchor"], "ewc")
    alcie.learn(finished / "runs" / "blip2-diversity-42", "shoes/shop.csv", "shoes", "taught")
    alcie.learn(finished / "runs" / "blip2-diversity-42", "shoes/shop.csv", "bottoms", "updated")
    return {
        "inputs-2": ["study-2.yaml", "own.py"],
        "finished-2": ["finished", "taught", "updated"],
        "stopped-2": ["stopped"],
    }


def main(checkout):
    sys.path[:0] = [str(checkout), str(checkout / "tests")]
    import alcie

    assert Path(alcie.__file__).is_relative_to(checkout), alcie.__file__
    archives = write_format_2() if hasattr(alcie, "Method") else write_format_1(checkout)
    for file in filter(Path.is_file, Path().rglob("*")):
        if file.parts[0] not in ("cache", "__pycache__"):
            content = file.read_bytes()
            assert not any(os.fsencode(path) in content for path in (Path.cwd(), checkout, sys.prefix)), file
    for name, members in archives.items():
        pack(name, *members)


if __name__ == "__main__":
    released = Path(sys.argv[1]).resolve()
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ALCIE_CACHE"] = str(Path("cache").resolve())
        main(released)
