"""What the README finds is printed by the exhibits that it links, and those follow from the committed scores."""

import re
import shutil
from pathlib import Path

import pytest

import alcie
from alcie import report

ROOT = Path(__file__).resolve().parents[2]
LINK = re.compile(r"\]\((.*?)\)")
NUMBER = re.compile(r"(?<![\w.-])[-+]?\d+(?:\.\d+)?%?")
SECTION = (ROOT / "README.md").read_text("utf-8").partition("## What it finds")[2].partition("\n## ")[0]
FINDINGS = SECTION.split("\n- ")[1:]


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda finding: finding[2:30])
def test_each_number_of_a_finding_is_in_an_exhibit_that_it_links(finding):
    exhibits = [ROOT / link for link in LINK.findall(finding) if link.startswith("figures/")]
    printed = {number for path in exhibits for number in NUMBER.findall(path.read_text("utf-8"))}
    stated = set(NUMBER.findall(LINK.sub("", finding)))
    assert stated and not stated - printed


def test_the_findings_are_found():
    assert len(FINDINGS) >= 3


@pytest.mark.parametrize(
    ("study", "exhibits"),
    [
        ("confirm", [report.confirmatory_table, report.difference_table, report.stored_table]),
        ("pretrained", [report.pretrained_table, report.retrieval_table, report.router_table]),
        ("aerial", [report.whole_table, report.router_table]),
        ("methods", [report.method_table, report.router_table]),
        ("methods_alike", [report.method_table, report.router_table]),
        ("methods_many", [report.method_table]),
    ],
)
def test_the_committed_exhibits_are_what_the_committed_scores_give(study, exhibits, tmp_path):
    source = ROOT / "figures" / study
    results = alcie.load_results(shutil.copytree(source, tmp_path / study, ignore=lambda *_: ["figures"]))
    for draw in exhibits:
        draw(results)
    drawn = {path.name: path.read_text("utf-8") for path in (tmp_path / study).glob("figures/*.md")}
    assert len(drawn) == len(exhibits)
    assert drawn == {name: (source / "figures" / name).read_text("utf-8") for name in drawn}
