"""The last lines of `alcie reproduce`. `simulated.write_study` says why each expected number is right."""

import pytest
from report.simulated import write_run, write_study

from alcie import load_results
from alcie.results.forgotten import forgotten_text
from alcie.results.loading import FIGURES


def test_no_memory_stands_beside_the_best_other_strategy_on_the_seeds_that_both_have(tmp_path):
    write_study(tmp_path, ["none", "random", "random_unbounded", "joint"])
    write_run(tmp_path, "blip2", "none", 0)
    write_run(tmp_path, "blip2", "random_unbounded", 30)
    assert forgotten_text(load_results(tmp_path)).splitlines() == [
        "Compact BLIP-2: mean test ROUGE-L on the earlier domains [Synthetic]",
        "With no memory it went from 0.615, just after learning each, to 0.255 at the end. "
        "With Random (DEL-) it ended at 0.455.",
        "Its captions of one test image of bags:",
        "  The reference                   a red thing",
        "  Just after learning bags        a red thing none 0",
        "  After tops, with no memory      a red thing none 2",
        "  After tops, with Random (DEL-)  a red thing random_unbounded 2",
    ]


@pytest.mark.parametrize(
    "shape", [{"strategies": []}, {"strategies": ["none"]}, {"strategies": ["random"]}, {"domains": ["hats"]}]
)
def test_nothing_is_said_where_nothing_can_be_compared(tmp_path, shape):
    assert forgotten_text(load_results(write_study(tmp_path, seeds=[1], **shape))) == ""


def test_published_numbers_are_called_so_and_have_no_captions():
    text = forgotten_text(load_results(FIGURES / "published"))
    assert text.count("[Published]") == 2 and "captions" not in text
