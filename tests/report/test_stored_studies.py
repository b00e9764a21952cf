"""The studies in figures/: what they hold, that their exhibits are current, and that the README rests on them."""

import re
from pathlib import Path

import pytest
from drawing import draw

import alcie
from alcie.config.memory import Memory, Replay
from alcie.config.runs import run_settings
from alcie.results.loading import FIGURES

ROOT = Path(__file__).resolve().parents[2]
STUDIES = sorted(path.parent.name for path in FIGURES.glob("*/study.json"))
CELL = ["model", "strategy", "seed", "split", "after_domain", "test_domain"]
LINK = re.compile(r"\]\((.*?)\)")
NUMBER = re.compile(r"(?<![\w.-])[-+]?\d+(?:\.\d+)?%?")
SECTION = (ROOT / "README.md").read_text("utf-8").partition("## What it finds")[2].partition("\n## ")[0]


def kept_exhibits(study):
    """The Markdown of those that the gallery holds, or else of those that have a file."""
    folder = FIGURES / study / "figures"
    if (folder / "README.md").is_file():
        text = (folder / "README.md").read_text("utf-8")
        return dict(re.findall(r'<a id="(\w+)"></a>\n\n(.*?</sub>\n)', text, re.S))
    return {path.stem: path.read_text("utf-8") for path in folder.glob("*.md")}


def test_the_scores_of_cpu_are_the_means_of_its_images():
    results = alcie.load_results(FIGURES / "cpu")
    means = results.gather("items.csv").groupby(CELL, observed=True)["rouge_l"].mean()
    scores = results.scores.query("metric == 'rouge_l'").set_index(CELL)["score"]
    assert len(scores) >= 12 * 2 * 21
    assert means.to_dict() == pytest.approx(scores.to_dict(), abs=1e-6)


def test_the_runs_of_cpu_are_those_that_the_evidence_profile_declares():
    stored = {run.folder.name: run.manifest["parameters"] for run in alcie.load_results(FIGURES / "cpu").runs}
    declared = [own for own in run_settings(alcie.load_parameters("evidence")) if own.name in stored]
    assert {own.name for own in declared} >= {f"blip2-steady_replay-{seed}" for seed in (42, 123, 456)}
    for own in (own for own in declared if own.has_memory):
        found = stored[own.name]
        assert found["selection"] == own.selection
        assert (Memory(**found["memory"]), Replay(**found["replay"])) == (own.memory, own.replay)


@pytest.mark.parametrize("study", [study for study in STUDIES if study not in ("quick", "rehearsal")])
def test_only_the_drawn_studies_hold_photographs_or_captions(study):
    private = (
        "captions*",
        "held*",
        "catalogue*",
        "samples*",
        "picks_*",
        "forgetting.*",
        "interference_*",
        "figure_5_1.*",
        "table_5_1[456]*",
    )
    assert [path for pattern in private for path in (FIGURES / study).rglob(pattern)] == []


@pytest.mark.slow
@pytest.mark.parametrize("study", [study for study in STUDIES if kept_exhibits(study)])
def test_the_committed_exhibits_are_what_the_committed_scores_give(study, tmp_path):
    kept = kept_exhibits(study)
    if study == "cpu":  # Drawing all of it takes minutes, and nbval holds the notebooks to most of it.
        linked = " ".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
        kept = {
            name: kept[name] for name in ["headline", *re.findall(r"cpu/figures/README.md#(\w+)", linked)]
        }
    drawn = draw(FIGURES / study, out=tmp_path, only=f"({'|'.join(kept)})$")
    assert {name: drawn[name].markdown for name in kept} == kept
    assert {own.origin for own in drawn.values()} == {"Published"} or study != "published"


@pytest.mark.parametrize("finding", SECTION.split("\n- ")[1:], ids=lambda finding: finding[2:30])
def test_each_number_of_a_finding_is_in_an_exhibit_that_it_links(finding):
    links = re.findall(r"\]\(figures/(\w+)/figures/(?:README\.md#)?(\w+)(?:\.md)?\)", finding)
    printed = {number for study, name in links for number in NUMBER.findall(kept_exhibits(study)[name])}
    stated = set(NUMBER.findall(LINK.sub("", finding)))
    assert stated and not stated - printed


def test_the_readme_has_findings():
    assert "\n- " in SECTION


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))],
    ids=lambda path: path.name,
)
def test_every_link_leads_somewhere(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\(([\w./-]+\.\w+|[\w./-]+/[\w-]*)(?:#([\w-]+))?\)", text):
        assert (page.parent / file).exists(), file
        if anchor and file.endswith(".md"):
            target = (page.parent / file).read_text("utf-8")
            headings = [
                re.sub(r"[^\w -]", "", line).lower().replace(" ", "-")
                for line in re.findall("#+ (.*)", target)
            ]
            assert anchor in headings or f'id="{anchor}"' in target, f"{file}#{anchor}"
