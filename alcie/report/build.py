"""Redraw a study without its notebooks."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from alcie.report import (
    ablations,
    claims,
    comparison,
    dataset,
    differences,
    examples,
    experiments,
    figures,
    findings,
    scorecard,
)
from alcie.report.exhibits import clear
from alcie.report.page import assemble
from alcie.report.results import load_results

# The notebooks call the same functions, and a test holds the two to the same list.
OF_EACH_STRATEGY = [
    experiments.score_tables,
    experiments.forgetting_curves,
    experiments.control_table,
    experiments.memory_table,
]
OF_THE_STUDY = [
    dataset.dataset_table,
    dataset.sample_figure,
    dataset.leakage_table,
    experiments.other_strategies,
    comparison.hyperparameter_table,
    comparison.summary_tables,
    scorecard.scorecard_table,
    comparison.cost_table,
    comparison.fault_table,
    differences.difference_table,
    differences.difference_figure,
    figures.buffer_figure,
    figures.accuracy_figure,
    figures.forgetting_figure,
    figures.retention_figure,
    figures.learning_figure,
    figures.investment_figure,
    figures.time_figure,
    examples.interference_tables,
    examples.evolution_table,
    claims.check_summaries,
    claims.check_columns,
    claims.check_transitions,
    claims.check_percentages,
    claims.check_floor,
    claims.check_leakage,
    claims.check_replay,
    ablations.sweep_exhibits,
    findings.findings_note,
    findings.headline_figure,
]


def build_report(folder: Path | str, out: Path | str | None = None) -> Path:
    """Redraw every table and figure of the study in `folder`, and return the path of its report page.

    With `out`, everything is written there and `folder` is only read.
    """
    from alcie.study import analysis  # which draws with this package

    results = load_results(folder)
    results = replace(results, out=Path(out)) if out else results
    clear(results.out)
    for strategy in tqdm(experiments.THESIS_STRATEGIES, "Drawing strategies", disable=None, leave=False):
        for draw_strategy in OF_EACH_STRATEGY:
            draw_strategy(results, strategy)
    for draw in tqdm(OF_THE_STUDY, "Drawing comparisons", disable=None, leave=False):
        draw(results)
    analysis.draw(results.folder, results.published, results.out)
    return assemble(results.out, results.study["name"], results.published)
