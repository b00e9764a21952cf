"""One quantity has one value, on a study whose seeds are noisy and uneven."""

import re

import numpy as np
import pytest
from report.simulated import write_run, write_study

from alcie import report
from alcie.base.files import read_csv, write_csv
from alcie.report import exhibits

METRICS = ("bleu4", "rouge_l", "bertscore_f1")
KEYS = ["model", "strategy", "metric", "after_domain", "test_domain"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The tables, and each figure as it was about to be saved, with its numbers."""
    folder = tmp_path_factory.mktemp("uneven")
    write_study(folder, ["none", "random", "random_unbounded"], seeds=[1], metrics=METRICS)
    for strategy, seeds in {"none": [2], "random": [2, 3, 4], "random_unbounded": [2]}.items():
        for seed in seeds:
            write_run(folder, "blip2", strategy, seed, METRICS[:2])
    noise = np.random.default_rng(0)
    for path in sorted(folder.glob("runs/*/scores.csv")):
        scores = read_csv(path)
        write_csv(path, scores.assign(score=scores["score"] * noise.uniform(0.7, 1.4, len(scores))))
    (folder / "runs/blip2-random-1/timings.json").unlink()
    results, figures = report.load_results(folder), {}

    def keep(out, name, title, source, figure, data, **_):
        figures[name] = (figure, data, source)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exhibits, "save_figure", keep)
        for name in ("headline", "accuracy", "forgetting", "retention", "investment", "time"):
            getattr(report, f"{name}_figure")(results)
        report.forgetting_curves(results, "random")
    tables = [report.scorecard_table(results), report.cost_table(results), report.check_floor(results)]
    tables += [*report.summary_tables(results), *report.score_tables(results, "none")]
    tables += report.score_tables(results, "random")
    return {table.name: table for table in tables if table.grid}, figures


def quantities(data):
    data = data.query("origin == 'measured'") if "origin" in data else data
    for row in data.to_dict("records"):
        for column in data.select_dtypes("float"):
            keys = KEYS[:2] if column.startswith(("training_time", "relative")) else KEYS
            yield (*(row.get(key) for key in keys), column), row[column]


def numbers(table):
    return read_csv(table.folder / f"{table.name}.csv")


def test_every_quantity_in_both_a_table_and_a_figure_is_equal(drawn):
    tables, figures = drawn
    printed = [(name, dict(quantities(numbers(table)))) for name, table in tables.items()]
    for figure, (_, data, _) in figures.items():
        pairs = [(t, k, value, own[k]) for k, value in quantities(data) for t, own in printed if k in own]
        assert len(pairs) >= 6, figure
        assert [pair for pair in pairs if pair[2] != pytest.approx(pair[3], nan_ok=True)] == [], figure


def test_the_numbers_written_in_figures_are_those_written_in_tables(drawn):
    tables, figures = drawn

    def written(name):
        return [text.get_text().split()[0] for text in figures[name][0].axes[0].texts]

    def column(name, heading):
        grid = tables[name].grid
        return [row[grid.headings().index(heading)] for row in grid.rows]

    assert written("headline") == [cell.text for cell in column("scorecard", "Kept, test")]
    assert written("figure_5_2") == [cell.text for cell in column("summary_bertscore_f1", "ACC")]
    assert written("figure_5_5") == [column("table_5_5", f"+ Tops, DEL{sign}")[0].subscript for sign in "+-"]


def test_a_retention_is_the_ratio_of_the_means_printed_beside_it(drawn):
    cells = numbers(drawn[0]["table_5_5"]).query("strategy == 'random' and test_domain == 'bags'")
    assert list(cells["retention"]) == pytest.approx(list(cells["score"] / cells["score"].iloc[0]))


def test_a_figure_says_that_one_of_its_metrics_has_fewer_seeds(drawn):
    figure, _, source = drawn[1]["figure_5_4"]
    assert [re.search(r"[\d to]+seeds?", axes.get_title())[0].strip() for axes in figure.axes] == [
        "2 to 4 seeds",
        "1 seed",
        "1 seed",
    ]
    assert "BERTScore-F1 has fewer runs: BLIP-2, seed 1." in source


def test_the_scorecard_has_the_time_of_a_strategy_with_an_untimed_seed(drawn):
    assert list(numbers(drawn[0]["scorecard"])["relative"]) == [1, 1.5, 1.5]


def test_bold_and_the_lead_follow_the_shared_seeds(tmp_path):
    # Random's mean is the higher only through seed 40, which the other lacks.
    write_study(tmp_path, ["random", "random_unbounded"], seeds=[1, 2])
    run = write_run(tmp_path, "blip2", "random", 40)
    scores = read_csv(run / "scores.csv")
    write_csv(run / "scores.csv", scores.assign(score=1.0))
    results = report.load_results(tmp_path)
    (table,) = (table for table in report.score_tables(results, "random") if table.grid)
    bounded, unbounded = table.grid.rows[0][-2:]
    assert float(bounded.text) > float(unbounded.text) and (bounded.bold, unbounded.bold) == (False, True)
    assert "seeds that the columns share (1, 2)" in table.note
    assert report.findings_note(results).note.startswith(
        "Random (DEL-) forgets least on the seeds that they share"
    )


@pytest.mark.parametrize(
    ("wobble", "seeds", "words"),
    [
        (0.0, [1, 2, 3], "is established on these test images, even over Random (DEL+)"),
        (0.2, [1, 2, 3], "over Random (DEL+) is not established (95% interval -"),
        (0.0, [1, 2], "is not established, since they share 2 seeds"),
    ],
)
def test_the_answer_is_three_sentences_and_ranks_no_lone_seed(tmp_path, wobble, seeds, words):
    write_study(tmp_path, ["none", "random", "random_unbounded"], seeds=seeds)
    write_run(tmp_path, "blip2", "balanced_replay", 1)
    path = tmp_path / "runs/blip2-random_unbounded-1/scores.csv"
    scores = read_csv(path)
    later = scores["after_domain"] != scores["test_domain"]
    write_csv(path, scores.assign(score=scores["score"] + wobble * later))
    first, second, third = report.findings_note(report.load_results(tmp_path)).note.split(". ")
    assert first.startswith("Random (DEL-) forgets least, and keeps")
    assert second == f"That rests on {len(seeds)} seeds; 1 with a lone seed is not ranked"
    assert words in third
