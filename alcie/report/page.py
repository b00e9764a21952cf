"""Assemble whatever was saved into report.html, and into a gallery that GitHub renders."""

import re
from pathlib import Path

import jinja2

from alcie.base.files import write_text
from alcie.report.exhibits import Exhibit, saved
from alcie.report.formats import markdown_text
from alcie.report.results import load_results
from alcie.report.theme import in_order

# A section's exhibits are those whose names start with these, in this order. The last takes all the rest.
_SECTIONS = {
    "Findings": ["headline", "findings"],
    "Comparison": [
        "differences",
        "scorecard",
        "learning",
        "retention_against_time",
        "summary_",
        "cost",
        "caption_faults",
    ],
    "Ablations": ["ablation"],
    "Set-up and data": ["table_4_", "figure_4_", "table_5_1$", "figure_5_1$", "leakage"],
    "Chapter 5": ["figure_5_", "table_5_"],
    "User study": ["user_study$", "figure_6_", "table_6_", "user_study"],
    "Appendix": ["table_a_"],
    "Each strategy": ["curves_", "controls_", "memory_", "scores_"],
    "The thesis's claims": ["claims_"],
    "Other": [""],
}
_LABELLED = ("summary_", "curves_", "controls_", "memory_")  # followed by a metric or a strategy


def _sections(exhibits: list[Exhibit]) -> dict[str, list[Exhibit]]:
    left = {exhibit.name: exhibit for exhibit in exhibits if exhibit.kind != "unavailable"}
    sections: dict[str, list[Exhibit]] = {}
    for title, prefixes in _SECTIONS.items():
        for prefix in prefixes:
            names = [name for name in left if re.match(prefix, name)]
            if prefix in _LABELLED:
                names = [prefix + rest for rest in in_order(name.removeprefix(prefix) for name in names)]
            sections.setdefault(title, []).extend(left.pop(name) for name in names)
    return {title: own for title, own in sections.items() if own}


def assemble(out: Path, name: str, published: bool) -> Path:
    """Write `out/report.html` and `out/figures/README.md`."""
    exhibits = saved(out)
    sections = _sections(exhibits)
    missing: dict[str, list[str]] = {}
    for exhibit in (exhibit for exhibit in exhibits if exhibit.kind == "unavailable"):
        missing.setdefault(exhibit.note, []).append(exhibit.heading)
    title = "ALCIE: the thesis's published numbers" if published else f"ALCIE: {name}"

    blocks = [f"# {markdown_text(title)}\n"]
    for heading, own in sections.items():
        blocks += [f"## {heading}\n", *(exhibit.markdown() for exhibit in own)]
    blocks += ["## Not drawn\n"] if missing else []
    for reason, headings in missing.items():
        blocks += [f"{markdown_text(reason)}\n", "".join(f"- {markdown_text(h)}\n" for h in headings)]
    write_text(out / "figures" / "README.md", "\n".join(blocks))

    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    write_text(out / "report.html", template.render(title=title, sections=sections, missing=missing))
    return out / "report.html"


def write_page(folder: Path | str) -> Path:
    """Put the tables and figures already saved in a study's folder on one page, and return its path."""
    results = load_results(folder)
    return assemble(results.out, results.study["name"], results.published)
