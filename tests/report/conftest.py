import pytest
from report.simulated import write_study

from alcie.report import build_report, write_published
from alcie.report.experiments import THESIS_STRATEGIES


@pytest.fixture(scope="session")
def whole_study(tmp_path_factory):
    """A simulated study with the thesis's models, strategies and metrics, drawn."""
    folder = tmp_path_factory.mktemp("whole")
    metrics = ("bleu4", "rouge_l", "meteor", "bertscore_f1")
    build_report(write_study(folder, THESIS_STRATEGIES, ("ofa", "blip2"), metrics=metrics))
    return folder


@pytest.fixture(scope="session")
def published_study(tmp_path_factory):
    """The thesis's printed numbers, drawn."""
    folder = tmp_path_factory.mktemp("published")
    write_published(folder)
    build_report(folder)
    return folder
