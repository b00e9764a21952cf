"""Have the released code write this folder's archives and `surface.json`.

    git worktree add ../released 46919ba
    python tests/released/write_fixtures.py ../released

The data is drawn, the pretrained parts are made up, and the ratings are scripted, so nothing here is a result.
The files stand for what users already have: when a test of them fails, mend the code and leave them as they are.
"""

import inspect
import json
import os
import pkgutil
import re
import shutil
import string
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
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
# What the notebooks and docs use, beside `alcie.__all__` and `alcie.report.__all__`.
DOCUMENTED = [
    "alcie:Batch.top",
    "alcie.benchmark.measure:first_domain",
    "alcie.benchmark.measure:race",
    "alcie.benchmark.measure:scaling",
    "alcie.benchmark.measure:selection_shares",
    "alcie.benchmark.measure:utilisation",
    "alcie.benchmark.upkeep:upkeep_seconds",
    "alcie.data:describe",
    "alcie.data:load_dataset",
    "alcie.data.drawn:draw",
    "alcie.data.drawn:drawn_rows",
    "alcie.metrics.plain:score_plainly",
    "alcie.report:Results.gather",
    "alcie.ratings.analysis:draw",
    "alcie.ratings.simulation:save_simulated",
    "alcie.ratings.simulation:simulated_ratings",
]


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


def write_stopped():
    """For each model: `diversity` one step from the end of its second phase, and `none` not begun."""
    from alcie.checkpoints import Checkpoint

    import alcie

    poll = Checkpoint.poll

    def poll_then_stop(self):
        poll(self)
        if (self.state.phase, self.state.step) == (1, 3):
            raise KeyboardInterrupt

    overrides = {"out": "stopped", "strategies": ["diversity", "none"], "checkpoint_seconds": 0}
    for model in ("blip2", "ofa"):
        with patch.object(Checkpoint, "poll", poll_then_stop), suppress(KeyboardInterrupt):
            alcie.run(alcie.load_parameters("study.yaml", overrides), models=[model])


def write_ratings(out):
    """One participant who finished and one who stopped, whose cookie is kept so that they can come back."""
    from alcie.ratings import ratings, stimuli, web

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
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint != "static"]
    return sorted(f"{method} {rule}" for rule in rules for method in rule.methods & {"GET", "POST"})


def write_profiles(checkout):
    import alcie

    for file in shutil.copytree(checkout / "parameters", Path("profiles")).glob("*.yaml"):
        values = alcie.load_parameters(file).model_dump(mode="json", exclude={"cache"})
        file.with_suffix(".json").write_text(json.dumps(values))


def functions():
    """Each name's arguments, as they would be written in its definition."""
    import alcie.report

    def arguments(name):
        thing = pkgutil.resolve_name(name)
        if not inspect.isfunction(thing):
            return None
        signature = inspect.signature(thing)
        bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
        return str(signature.replace(parameters=bare, return_annotation=signature.empty))

    names = [f"{module.__name__}:{name}" for module in (alcie, alcie.report) for name in module.__all__]
    return {name: arguments(name) for name in [*names, *DOCUMENTED]}


def commands(command, words=()):
    """Each command's arguments, and its flags with whether they take a value."""
    if hasattr(command, "commands"):
        return {
            line: usage
            for name, inner in command.commands.items()
            for line, usage in commands(inner, (*words, name)).items()
        }
    arguments = [one.name for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one.param_type_name == "option"]
    flags = {one.opts[0]: "flag" if one.is_flag else "many" if one.multiple else "one" for one in options}
    required = [one.opts[0] for one in options if one.required]
    return {" ".join(words): {"arguments": arguments, "flags": flags, "required": required}}


def pack(name, *members):
    def anonymous(entry):
        return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        for member in members:
            archive.add(member, filter=anonymous)


def main(checkout):
    sys.path[:0] = [str(checkout), str(checkout / "tests")]
    import typer

    import alcie
    from alcie.cli import app
    from alcie.config.memory import STRATEGIES

    assert Path(alcie.__file__).is_relative_to(checkout), alcie.__file__
    write_parts(Path("parts"))
    Path("study.yaml").write_text(STUDY)
    Path("mine.py").write_text(MINE)
    for domain in ("shoes", "tops"):
        write_catalogue(domain)
    write_profiles(checkout)
    finished = alcie.run(alcie.load_parameters("study.yaml", {"out": "finished"}))
    write_stopped()
    alcie.learn(finished / "runs" / "blip2-diversity-42", "shoes/shop.csv", "shoes", "taught")
    routes = write_ratings(finished)
    for file in filter(Path.is_file, Path().rglob("*")):
        if file.parts[0] not in ("cache", "__pycache__"):
            content = file.read_bytes()
            assert not any(os.fsencode(path) in content for path in (Path.cwd(), checkout, sys.prefix)), file

    pack("inputs", "study.yaml", "mine.py", "parts", "shoes", "tops", "profiles")
    pack("finished", "finished", "taught", "exported.csv", "cookie.json")
    pack("stopped", "stopped")
    least = {"models": {"blip2": {}, "ofa": {}}, "sweeps": {"one": {"values": {"same": {}}}}}
    surface = {
        "functions": functions(),
        "commands": commands(typer.main.get_command(app)),
        "routes": routes,
        "strategies": list(STRATEGIES),
        "defaults": alcie.Parameters(**least).model_dump(mode="json", exclude={"cache"}),
    }
    (HERE / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    released = Path(sys.argv[1]).resolve()
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ALCIE_CACHE"] = str(Path("cache").resolve())
        main(released)
