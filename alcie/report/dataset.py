"""The data: its size, its look, and how much of the test text training has seen."""

import io
import textwrap
from pathlib import Path

import pandas as pd
from PIL import Image

from alcie.base.files import read_csv
from alcie.data.references import split_references
from alcie.report import marks
from alcie.report.drawing import Drawing, Unavailable, data_source, domain_name, exhibit, percent, pick
from alcie.results.loading import Results

_SPLITS = ["train", "validation", "test"]


def per_domain(results: Results) -> pd.DataFrame:
    """A row for each domain: the sizes of its splits, and its leakage."""
    if "per_domain" not in results.data:
        raise Unavailable("this run's folder does not hold its data's rows (held.csv)")
    return pd.DataFrame(
        [{"domain": domain, **results.data["per_domain"][domain]} for domain in results.domains]
    )


def _span(counts: pd.Series) -> str:
    return f"{counts.min():,}" if counts.nunique() == 1 else f"{counts.min():,} to {counts.max():,}"


def samples(results: Results) -> pd.DataFrame:
    """The test images that the study kept small copies of."""
    if results.published:
        raise Unavailable("FACAD's photographs and captions are not distributed with ALCIE")
    if not (results.folder / "data" / "samples.csv").exists():
        raise Unavailable("this folder holds no photographs or captions (data/samples.csv)")
    return read_csv(results.folder / "data" / "samples.csv")


def thumbnail(results: Results, file: str) -> Image.Image:
    """One of those copies."""
    folder = (results.folder / "data").resolve()
    path = Path(folder, file).resolve()
    if not (path.is_relative_to(folder) and path.is_file()):
        raise Unavailable(f"this folder lacks the image data/{file}")
    with Image.open(path) as image:
        return image.convert("RGB")


def small_png(image: Image.Image) -> bytes:
    """An image at the size of a table's cell."""
    image, file = image.convert("RGB"), io.BytesIO()
    image.thumbnail((144, 144))
    image.save(file, "PNG")
    return file.getvalue()


@exhibit("table_5_1", "Dataset statistics")
def dataset_table(results: Results) -> Drawing:
    """Table 5.1."""
    data, counts = results.data, per_domain(results)[_SPLITS]
    rows = {
        "Total images (experimental)": f"{counts.to_numpy().sum():,}",
        "Domains": str(len(counts)),
        "Images per domain": _span(counts.sum(axis=1)),
        "Training images per domain": _span(counts["train"]),
        "Test images per domain": _span(counts["test"]),
        "Validation images per domain": _span(counts["validation"]),
        "Average caption length": f"{round(data['mean_caption_words'], 1):g} words",
        "Clusters" if data.get("clustered") else "Original categories": f"{data['categories']:,}",
        "Total dataset": f"{data['rows_read']:,} pairs",
    }
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in data.get("dropped", {}).items())
    table = pd.DataFrame(rows.items(), columns=["Statistic", "Value"])
    return Drawing(table, note=f"Rows left out. {dropped}." if dropped else "", source=data_source(results))


@exhibit("leakage", "Splits and leakage")
def leakage_table(results: Results) -> Drawing:
    """Each domain's splits, and the share of its test captions that also occur in training."""
    if results.published:
        raise Unavailable("the thesis does not print how its split was made")
    data = per_domain(results)
    grouped = (data["products"] < data[_SPLITS].sum(axis=1)).any()  # Otherwise each image stands alone.
    table = data[["domain", *_SPLITS, *(["products"] if grouped else [])]].rename(columns=str.title)
    table["Test captions seen in training"] = data["test_captions_seen"].map(percent)
    note = "A model can reproduce a caption that it has seen without describing the image."
    return Drawing(table, data, note, data_source(results))


@exhibit("figure_5_1", "Samples from each domain", figure=True)
def sample_figure(results: Results) -> Drawing:
    """Figure 5.1."""
    shown = samples(results).groupby("domain").head(2)
    columns = min(6, len(results.domains))
    bands = -(-len(results.domains) // columns)
    captions = {
        cell: "\n".join(
            textwrap.fill(text, 144 // columns, max_lines=5, placeholder="…")
            for text in split_references(cell)
        )
        for cell in shown["caption"]
    }
    lines = max((text.count("\n") + 1 for text in captions.values()), default=1)
    figure, axes = marks.panels(2 * bands, columns, height=1.45 + 0.12 * max(lines, 4))
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[], frame_on=False)
    for position, domain in enumerate(results.domains):
        band, column = divmod(position, columns)
        axes[2 * band, column].set_title(textwrap.fill(domain_name(domain), 18), weight="bold")
        for row, sample in enumerate(pick(shown, domain=domain).to_dict("records")):
            panel = axes[2 * band + row, column]
            panel.imshow(thumbnail(results, sample["file"]))
            panel.set_xlabel(captions[sample["caption"]], size=7)
    return Drawing(figure, shown, "The first two sample test images of each domain.", data_source(results))
