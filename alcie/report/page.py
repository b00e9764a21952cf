"""Assemble whatever was saved into report.html, and into a gallery that GitHub renders."""

import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import jinja2
from PIL import Image

from alcie.base.files import write_text
from alcie.report import formats
from alcie.report.exhibits import Exhibit, saved
from alcie.report.formats import data_uri, markdown_paragraph, markdown_text
from alcie.report.key import about
from alcie.results.loading import Results, load_results
from alcie.results.theme import in_order

_LABELLED = (
    "summary_",
    "curves_",
    "controls_",
    "memory_",
    "picks_",
    "samples_",
)  # followed by a metric or a strategy
_THESIS_SELECTIONS = {"uncertainty", "diversity", "hybrid"}
_FILES = {
    ".csv": ("CSV", "text/csv"),
    ".tex": ("LaTeX", "application/x-tex"),
    ".pdf": ("PDF", "application/pdf"),
}


@dataclass(frozen=True)
class Section:
    """Exhibits under one heading."""

    title: str
    exhibits: list[Exhibit]
    folded: bool


def _outline(results: Results) -> list[tuple[str, bool, list[str]]]:
    """Each section's title, whether it is folded, and how its exhibits' names start. The last takes the rest.

    A study that does not ask the thesis's question opens with its own captions, and folds the thesis away.
    """
    own = "random" not in results.strategies or not _THESIS_SELECTIONS & {*results.strategies}
    declared = (
        ["answer_text$", "answer$", "differences_confirmatory"]
        if results.study["parameters"].get("confirmatory")
        else []
    )
    answer = ["findings$", "headline", "verdict$"]
    captions = [
        "verdict_table",
        "pretrained_scores",
        "pretrained_",
        "captions_over_time",
        "captions_",
        "caption_faults",
    ]
    opening = [
        ("The answer", False, [*declared, *(["verdict$", "findings$"] if own and not declared else answer)]),
        ("The captions", False, [*captions, "headline", *(["curves_", "controls_"] if own else [])]),
        ("Key", False, ["key$"]),
    ]
    comparison = [
        "findings",
        "answer_text",
        "answer",
        "differences",
        "scorecard",
        "learning",
        "retention_against",
        "stored",
    ]
    return [
        *(opening if own and not declared else [opening[0], opening[2], opening[1]]),
        ("Methods", False, ["methods_table", "methods_"]),
        ("Comparison", False, comparison),
        ("Ablations", False, ["ablation"]),
        ("Every metric, and the costs", True, ["whole_", "summary_", "cost"]),
        (
            "Each strategy",
            True,
            ["curves_", "controls_", "memory_", "picks_", "samples_", "scores_", "interference_"],
        ),
        ("Set-up and data", True, ["table_4_", "figure_4_", "table_5_1$", "figure_5_1$", "leakage"]),
        ("The thesis's chapter 5", not results.published, ["figure_5_", "table_5_"]),
        ("User study", not results.published, ["user_study$", "figure_6_", "table_6_", "user_study"]),
        ("The thesis's appendix", True, ["table_a_"]),
        ("The thesis's claims", True, ["claims_"]),
        ("Other", False, [""]),
    ]


def _sections(results: Results, exhibits: list[Exhibit]) -> list[Section]:
    left, sections = {exhibit.name: exhibit for exhibit in exhibits if exhibit.kind != "unavailable"}, []
    for title, folded, prefixes in _outline(results):
        own: list[Exhibit] = []
        for prefix in prefixes:
            names = [name for name in left if re.match(prefix, name)]
            if prefix in _LABELLED:
                names = [prefix + rest for rest in in_order(name.removeprefix(prefix) for name in names)]
            own += [left.pop(name) for name in names]
        sections += [Section(title, own, folded)] if own else []
    return sections


def _plot(exhibit: Exhibit) -> str:
    """A figure without the title and notes that are drawn into its file. The page sets those as text."""
    file = io.BytesIO()
    with Image.open(exhibit.folder / f"{exhibit.name}.png") as image:
        top, bottom = exhibit.plot or (0, image.height)
        image.crop((0, top, image.width, bottom)).save(file, "PNG")
    return data_uri(file.getvalue())


def _downloads(exhibit: Exhibit) -> list[tuple[str, str, str]]:
    """The label, name and inlined content of each of its files. A table's LaTeX comes with its images."""
    links = []
    for suffix, (label, kind) in _FILES.items():
        if not (path := exhibit.folder / f"{exhibit.name}{suffix}").is_file():
            continue
        if suffix == ".tex" and (images := sorted(exhibit.folder.glob(f"{exhibit.name}-*.png"))):
            bundle = io.BytesIO()
            with zipfile.ZipFile(bundle, "w") as archive:
                for file in (path, *images):
                    archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes())
            links.append(
                ("LaTeX with images", f"{exhibit.name}.zip", data_uri(bundle.getvalue(), "application/zip"))
            )
        else:
            links.append((label, path.name, data_uri(path.read_bytes(), kind)))
    return links


def assemble(results: Results) -> Path:
    """Write `report.html` and `figures/README.md` in the results' `out`."""
    out, exhibits = results.out, saved(results.out)
    sections, opening = _sections(results, exhibits), about(results)
    missing: dict[str, list[str]] = {}
    for exhibit in (exhibit for exhibit in exhibits if exhibit.kind == "unavailable"):
        missing.setdefault(exhibit.note, []).append(exhibit.heading)
    title = (
        "ALCIE: the thesis's published numbers" if results.published else f"ALCIE: {results.study['name']}"
    )

    blocks = [
        f"# {markdown_text(title)}\n",
        *(f"{markdown_paragraph(t)}\n" for t in (opening, *results.skipped)),
    ]
    for section in sections:
        blocks += [f"## {section.title}\n", *(exhibit.markdown() for exhibit in section.exhibits)]
    blocks += ["## Not drawn\n"] if missing else []
    for reason, headings in missing.items():
        blocks += [f"{markdown_text(reason)}\n", "".join(f"- {markdown_text(h)}\n" for h in headings)]
    write_text(out / "figures" / "README.md", "\n".join(blocks))

    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        title=title,
        about=opening,
        skipped=results.skipped,
        sections=sections,
        missing=missing,
        table=formats.to_html,
        plot=_plot,
        downloads=_downloads,
    )
    write_text(out / "report.html", page)
    return out / "report.html"


def write_page(folder: Path | str) -> Path:
    """Put the tables and figures already saved in a study's folder on one page, and return its path."""
    return assemble(load_results(folder))
