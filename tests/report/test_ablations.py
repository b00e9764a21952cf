"""What notebook 11 says of a study's sweeps."""

import re

import pytest
from drawing import draw
from report.simulated import write_study

from alcie.results.loading import FIGURES


def rows(exhibit):
    return [re.split(r"\s{2,}", line.strip()) for line in exhibit.text.splitlines()[2:-1]]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    values = {name: {"replay.every": 1} for name in ("often", "later", "0")}
    write_study(folder, ["random"], sweeps={"rate": {"values": values}, "Not-begun": {"values": values}})
    write_study(folder / "sweeps/rate/often", ["random", "mine"], ["ofa"], seeds=[3])
    write_study(folder / "sweeps/rate/0", ["balanced_replay"], seeds=[1, 2])
    return draw(folder, "11")


def test_a_sweep_keeps_its_order_and_names_what_is_missing(swept):
    figure, table = swept["ablation_rate_figure"], swept["ablation_rate_table"]
    assert figure.data["just_learned"].tolist() == pytest.approx([0.63, 0.63, 0.615])
    assert [row[:4] for row in rows(table)] == [
        ["Compact OFA", "Random (DEL+)", "Often", "1"],
        ["Compact OFA", "mine", "Often", "1"],
        ["Compact BLIP-2", "Balanced replay", "0", "2"],
    ]
    assert table.note.endswith("Not scored yet: later.")
    assert re.fullmatch(r"Often: .* seed 3\. 0: .* seeds 1, 2\.", table.source)
    notes = [exhibit.note for name, exhibit in swept.items() if "begun" in name]
    assert notes == ["Unavailable: no run of this sweep is scored yet."] * 2


def test_a_figure_draws_the_table_s_means_and_spreads(swept):
    exhibit = swept["ablation_rate_figure"]
    kept, row = exhibit.figure.axes[-1], exhibit.data.iloc[-1]
    mean, spread = row["adjusted_retention"], row["adjusted_retention_sd"]
    assert [bar.get_width() for bars in kept.containers for bar in bars] == pytest.approx([mean])
    assert list(kept.lines[0].get_xdata()) == pytest.approx([mean - spread, mean + spread])


def test_what_is_kept_is_the_share_above_the_floor(swept):
    kept = swept["findings_further"].data.set_index("strategy")
    assert kept.loc["random", "adjusted_retention"] == pytest.approx((0.43 - 0.2) / (0.63 - 0.2))
    assert rows(swept["findings_further"])[0][-2:] == ["68%", "53%"]


def test_the_thesis_has_no_sweep_but_shows_the_floor():
    drawn = draw(FIGURES / "published", "11")
    assert drawn["findings_further"].note == "Unavailable: the thesis has no sweep."
    assert rows(drawn["findings_floor"]) == [["OFA", "3", "93%", "10%"], ["BLIP-2", "3", "92%", "17%"]]
