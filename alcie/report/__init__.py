"""Tables, figures and the report page, from result files alone.

A function that takes `Results` saves a table or figure under `figures/`, and returns it for display.
"""

# ruff: noqa: F401
from alcie.report.ablations import sweep_exhibits
from alcie.report.answer import answer_figure, answer_note
from alcie.report.build import build_report
from alcie.report.claims import (
    check_columns,
    check_floor,
    check_leakage,
    check_percentages,
    check_replay,
    check_summaries,
    check_transitions,
)
from alcie.report.comparison import cost_table, fault_table, hyperparameter_table, summary_tables, whole_table
from alcie.report.confirmatory import confirmatory_table
from alcie.report.dataset import dataset_table, leakage_table, sample_figure
from alcie.report.differences import difference_figure, difference_table
from alcie.report.examples import evolution_table, interference_tables
from alcie.report.experiments import (
    control_table,
    forgetting_curves,
    memory_table,
    other_controls,
    other_strategies,
    score_tables,
)
from alcie.report.figures import (
    accuracy_figure,
    buffer_figure,
    forgetting_figure,
    investment_figure,
    learning_figure,
    retention_figure,
    time_figure,
)
from alcie.report.findings import findings_note, further_findings, headline_figure
from alcie.report.key import key_table
from alcie.report.methods import method_figure, method_table, router_table
from alcie.report.page import write_page
from alcie.report.photographs import extremes_table, progress_table
from alcie.report.picks import picks_figure, source_code, stored_samples_figure
from alcie.report.pretrained import general_figure, pretrained_table, retrieval_table
from alcie.report.scorecard import scorecard_table
from alcie.report.stored import stored_figure, stored_table
from alcie.report.verdict import verdict_note, verdict_table, verdict_text
from alcie.results.loading import Results, load_results
from alcie.results.published import write_published

__all__ = [name for name, value in list(globals().items()) if callable(value)]
