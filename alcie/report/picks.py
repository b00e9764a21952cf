"""A selection at work: its source, what it picks from one batch, and what its buffer ends up holding."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.files import read_json
from alcie.data import open_image
from alcie.data.references import split_references
from alcie.memory.batch import Batch, Selection
from alcie.report import marks
from alcie.report.drawing import Drawing, Unavailable, data_source, domain_name, save
from alcie.report.exhibits import Exhibit
from alcie.results.held import stored_data
from alcie.results.loading import Results
from alcie.results.theme import model_name, strategy_colour, strategy_name

_COLUMNS = 8


def source_code(*functions: Callable[..., Any]) -> Any:
    """The code that runs, for a notebook to show."""
    from IPython.display import Markdown

    return Markdown(
        "```python\n" + "\n\n".join(textwrap.dedent(inspect.getsource(own)) for own in functions) + "```"
    )


def _run(results: Results, strategy: str, file: str) -> tuple[Any, pd.DataFrame]:
    """The strategy's first run that has this file and its images, and that run's rows."""
    if results.published:
        raise Unavailable("the thesis does not print which samples were stored")
    own = [run for run in results.runs if run.key["strategy"] == strategy]
    for run in own:
        if (run.folder / file).is_file() and (run.folder / "held.csv").is_file():
            return run, stored_data(run.folder)[0]
    raise Unavailable(f"this folder has no run of {strategy_name(strategy)} with its images and {file}")


def _origin(results: Results, run: Any) -> str:
    return f"{data_source(results)} {model_name(run.key['model'])}, seed {run.key['seed']}."


def _picture(panel: Any, row: pd.Series, title: str) -> None:
    image = open_image(row["image"])
    image.thumbnail((96, 96))
    panel.imshow(image)
    panel.set_title(title, size=8)
    panel.set_xlabel(
        textwrap.fill(split_references(row["caption"])[0], 20, max_lines=3, placeholder="…"), size=6.5
    )


def _grid(rows: int) -> tuple[Any, Any]:
    figure, axes = marks.panels(rows, _COLUMNS, height=1.9)
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[], frame_on=False)
    return figure, axes


def picks_figure(results: Results, strategy: str, select: Selection) -> Exhibit:
    """Call `select` on a batch that the strategy's run recorded, and frame what it picks."""

    def draw() -> Drawing:
        run, table = _run(results, strategy, "batch.json")
        stored = {name: np.array(values) for name, values in read_json(run.folder / "batch.json").items()}
        ids, rng, settings = stored["ids"], np.random.default_rng(1), run.manifest["parameters"]

        def embed(_: np.ndarray) -> np.ndarray:
            if "embeddings" not in stored:
                raise Unavailable(f"{strategy_name(strategy)} read no embeddings, so its batch has none")
            return stored["embeddings"]

        batch = Batch(
            ids,
            stored["losses"],
            stored["lengths"],
            rng.random(len(ids)),
            rng,
            stored["entropies"],
            embed,
            _columns=lambda rows: table.iloc[rows].reset_index(drop=True),
        )
        chosen, scores = select(batch, min(len(ids), settings["memory"]["per_batch"] or (len(ids) + 1) // 2))
        data = pd.DataFrame(
            {"id": table["id"].to_numpy()[ids], "entropy": stored["entropies"], "score": scores}
        )
        data = data.assign(picked=np.isin(ids, list(chosen))).round(2)
        shown = data.sort_values("score", ascending=False, kind="stable").head(4 * _COLUMNS)
        figure, axes = _grid(-(-len(shown) // _COLUMNS))
        for panel, (at, own) in zip(axes.flat, shown.iterrows(), strict=False):
            picked = "picked" if own["picked"] else "left"
            _picture(
                panel,
                table.iloc[ids[at]],
                f"{picked}\nscore {own['score']:.2f}\nentropy {own['entropy']:.2f}",
            )
            panel.set(frame_on=own["picked"])
            panel.spines[:].set(visible=True, color=strategy_colour(strategy), linewidth=3)
        note = "The last full batch of the first domain, by falling score. Entropies are the model's at that step."
        return Drawing(figure, shown, note, _origin(results, run))

    return save(
        results, f"picks_{strategy}", f"What {strategy_name(strategy)} picks from one batch", draw, True
    )


def stored_samples_figure(results: Results, strategy: str) -> Exhibit:
    """The buffer after the last domain: a row a domain, from its highest score to its lowest."""

    def draw() -> Drawing:
        run, table = _run(results, strategy, "buffer.csv")
        buffer = run.table("buffer.csv")
        buffer = buffer[buffer["after_domain"] == results.domains[-1]]
        domains = list(buffer.groupby("domain", sort=False))[:_COLUMNS]
        (figure, axes), table, shown = _grid(len(domains)), table.set_index("id"), []
        for panels, (domain, rows) in zip(axes, domains, strict=True):
            panels[0].set_ylabel(
                f"{textwrap.shorten(domain_name(domain), 20)}\n{len(rows)} stored", weight="bold"
            )
            spread = np.unique(np.linspace(0, len(rows) - 1, _COLUMNS).round().astype(int))
            shown.append(rows.sort_values("score", ascending=False, kind="stable").iloc[spread].round(2))
            for panel, row in zip(panels, shown[-1].itertuples(), strict=False):
                _picture(panel, table.loc[row.id], f"score {row.score:.2f}")
        note = "Evenly spaced samples of each domain, from its highest score to its lowest, which is the next to go."
        return Drawing(figure, pd.concat(shown)[["domain", "id", "score"]], note, _origin(results, run))

    return save(results, f"samples_{strategy}", f"What {strategy_name(strategy)} ends up holding", draw, True)
