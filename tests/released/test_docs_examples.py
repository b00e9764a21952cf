"""The examples in README.md and docs/, as they stand there. One after the comment <!-- not run --> is left out.

Every `alcie` command is parsed, and every YAML block loaded. A shell block that begins with `alcie init products.csv`
is run, and so is all Python, with the profiles `catalogue` and `tiny` cut down to a few steps of a made-up model,
and `instant` on a made-up tower.
"""

import ast
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
import typer
import yaml
from PIL import Image
from stored_folders import unpack
from tiny_vlms import write_siglip

import alcie
from alcie.catalogue.correcting.reviewing import Review
from alcie.catalogue.correcting.web import create_app
from alcie.cli import app
from alcie.cli.options import load
from alcie.config.loading import widen
from alcie.data.drawn import draw, drawn_rows

ROOT = Path(__file__).parents[2]
PROFILES = {path.stem for path in (ROOT / "parameters").glob("*.yaml")}
FENCED = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
USE = re.compile(r"#\s*((?:strategies|metrics|models|data|labelling): .*)")
"""A definition's first line may show the parameters that use it."""


class Block(NamedTuple):
    page: str
    text: str


def blocks(language):
    return [
        Block(page.name, text)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for left_out, own, text in FENCED.findall(page.read_text(encoding="utf-8"))
        if own == language and not left_out
    ]


def each(found):
    assert found, "the docs have no such example"
    return pytest.mark.parametrize("block", found, ids=[block.page for block in found])


def commands(block):
    """The arguments of each `alcie` command in a shell block."""
    lines = re.split(r"\n|&&", block.text.replace("\\\n", " "))
    return [shlex.split(line, comments=True)[1:] for line in lines if line.strip().startswith("alcie ")]


def only_defines(block):
    kinds = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    return all(isinstance(node, kinds) for node in ast.parse(block.text).body)


def write_own_code(parameters, python):
    """Each file or module that some parameters name gets that name's definitions among the `python` blocks."""
    for source, name in re.findall(r"([\w.]+):([A-Za-z_]\w*)", parameters):
        file = Path(source.removesuffix(".py").replace(".", "/") + ".py")
        file.parent.mkdir(exist_ok=True)
        defining = [one.text for one in python if only_defines(one) and re.search(rf" {name}\b", one.text)]
        with file.open("a") as opened:
            opened.write("\n".join(["import alcie", *defining]))


@pytest.fixture
def shop(workplace, monkeypatch):
    """The working directory, with the files that the examples name."""
    unpack(workplace, "inputs")
    rows = drawn_rows(products=14, views=1).query("category in ['shoes', 'tops', 'dresses']")
    files = "photos/" + rows["category"] + "/" + rows["caption"] + ".jpg"
    for design, file in zip(rows["image"], map(Path, files), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        draw(design.removeprefix("drawn:")).convert("RGB").save(file)
    table = rows.assign(image=files)[["image", "caption", "category"]]
    table.query("category != 'dresses'").to_csv("products.csv", index=False)
    table.query("category == 'dresses'").to_csv("autumn.csv", index=False)
    shutil.copytree("tops", "new_photos", ignore=shutil.ignore_patterns("*.csv"))
    new = pd.DataFrame({"image": sorted(Path("new_photos").iterdir()), "caption": "", "category": "tops"})
    new.to_csv("new.csv", index=False)
    shutil.copy(files.iloc[0], "a.jpg")

    least = yaml.safe_load(Path("study.yaml").read_text()) | {
        "strategies": ["random"],
        "training": {"epochs": 1},
    }
    del least["name"], least["models"]["ofa"]
    least["models"]["blip2"]["lose_letters"] = True
    profiles = shutil.copytree(ROOT / "parameters", workplace / "bundled")
    (profiles / "tiny.yaml").write_text(yaml.safe_dump(least))
    (profiles / "catalogue.yaml").write_text(yaml.safe_dump(least | {"data": {}}))
    tower = str(write_siglip(workplace / "tower"))
    instant = yaml.safe_load((profiles / "instant.yaml").read_text())
    instant |= {"models": {"kernel": {"tower": tower}}, "embedder": {"kind": "transformers", "clip": tower}}
    (profiles / "instant.yaml").write_text(yaml.safe_dump(instant))
    monkeypatch.setattr("alcie.config.loading.bundled", lambda _: profiles)


@pytest.fixture
def owner(monkeypatch):
    """`alcie review` serves until someone finishes, so this corrects the first caption and presses Finish."""
    prepare = Review.prepare

    def prepare_and_finish(review):
        prepare(review)
        page = create_app(review).test_client()
        card = page.get("/api/state").json["card"]
        assert page.post("/api/answer", json=card | {"caption": "a corrected top"}).status_code == 200
        assert page.post("/api/finish", json={}).status_code == 200

    monkeypatch.setattr(Review, "prepare", prepare_and_finish)


@each([block for block in blocks("sh") if commands(block)])
def test_a_command_is_understood(block):
    for words in commands(block):
        found = typer.main.get_command(app)
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        given = found.make_context(found.name, words).params  # This parses them, and runs nothing.
        if given.get("source") in PROFILES:
            parameters = load(given["source"], given.get("out"), given.get("assignments"))
            widen(parameters, given.get("model"), given.get("strategy"), given.get("seed"))


@each(blocks("yaml"))
def test_parameters_are_understood(workplace, block):
    write_own_code(block.text, blocks("python"))
    base = "confirm" if "confirmatory:" in block.text else "quick"
    Path("example.yaml").write_text(block.text + ("" if "extends:" in block.text else f"extends: {base}\n"))
    assert alcie.load_parameters("example.yaml").models.chosen()


@pytest.mark.slow
@each([block for block in blocks("sh") if block.text.startswith("alcie init products.csv")])
def test_the_commands_on_a_catalogue_work(shop, owner, command, block):
    for words in commands(block):
        command(*words, *(["--port", "0"] if words[0] == "review" else []))
        if words[0] == "review":
            approved = Path(words[words.index("--out") + 1], "run", "approved.csv")
            assert list(pd.read_csv(approved)["caption"]) == ["a corrected top"]
        if words[0] == "caption" and "--to" in words:
            workbook = (file := words[words.index("--to") + 1]).endswith(".xlsx")
            sheet = (pd.read_excel if workbook else pd.read_csv)(file, dtype=str, keep_default_na=False)
            assert len(sheet) == len(list(Path("new_photos").iterdir()))
            sheet.loc[0, "caption"] = "a corrected top"
            (sheet.to_excel if workbook else sheet.to_csv)(file, index=False)
    assert alcie.load_results("results/products").runs


@pytest.mark.slow
@each([block for block in blocks("python") if USE.search(block.text.partition("\n")[0])])
def test_a_users_own_code_works_where_its_comment_names_it(shop, block):
    use = USE.search(block.text)[1]
    write_own_code(use, [block])
    overrides = yaml.safe_load(use)
    parameters = alcie.load_parameters("tiny", overrides)
    if "models" not in overrides:  # Its captioner is left to the reader.
        assert alcie.load_results(alcie.run(parameters)).runs


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", sorted({block.page for block in blocks("python") if not only_defines(block)})
)
def test_a_pages_python_runs(shop, page):
    texts = [block.text for block in blocks("python") if block.page == page]
    if any("results/products" in text for text in texts):
        alcie.run(
            alcie.load_parameters("catalogue", {"data.path": "products.csv", "out": "results/products"})
        )
    given = {
        "jpeg_bytes": Path("a.jpg").read_bytes(),
        "pil_image": Image.open("a.jpg").copy(),
        "images": ["a.jpg"],
    }
    namespace = {"alcie": alcie, "__name__": "__main__", **given}
    for text in texts:
        exec(compile(text, page, "exec"), namespace)
