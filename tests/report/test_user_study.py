"""What notebook 12 says of printed, collected and simulated ratings."""

import pytest
from drawing import draw
from report.simulated import write_study

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.ratings import ratings
from alcie.ratings.database import DIMENSIONS
from alcie.ratings.simulation import simulated_ratings
from alcie.results.loading import FIGURES

RAW = {"figure_6_2", "user_study_intervals", "user_study_tests"}
TABLES = "table|user_study"


def rated_study(folder, table, simulated=0):
    """A study whose ratings file says that people gave these."""
    write_study(folder, ["random"], seeds=[1])
    files.write_csv(ratings.path(folder), table.assign(simulated=simulated))
    return folder


def column(drawn, name, heading):
    return drawn[name].data[heading].tolist()


def unavailable(drawn):
    return {name for name, exhibit in drawn.items() if exhibit.kind == "unavailable"}


def test_the_published_study_gives_the_printed_tables_and_nothing_simulated():
    drawn = draw(FIGURES / "published", "12", only=f"{TABLES}|figure_6_[12]")
    assert column(drawn, "table_6_1", "range") == [0.04, 0.10, 0.13, 0.07]
    assert column(drawn, "table_6_2", "points") == pytest.approx([0.14, 0.23, 0.25])
    assert column(drawn, "table_6_3", "value") == pytest.approx([2.5, 9, 360])
    assert column(drawn, "user_study", "value") == [15, 24, 360, 0.924]
    assert "0.07 points: practically equivalent" in drawn["figure_6_1"].note
    assert unavailable(drawn) == RAW and "not public" in drawn["figure_6_2"].note
    assert {drawn[name].origin for name in {*drawn} - RAW} == {"Published"}


def test_with_no_study_only_what_needs_raw_ratings_is_simulated(tmp_path):
    drawn = draw(None, "12", tmp_path, only=TABLES)
    assert {name for name in drawn if drawn[name].origin == "Simulated"} == RAW - {"figure_6_2"}
    assert {drawn[name].origin for name in {*drawn} - RAW} == {"Published"}
    assert "Descriptiveness  0.13" in drawn["table_6_1"].text


@pytest.mark.slow
def test_simulated_ratings_are_marked_everywhere_and_written_apart(tmp_path):
    simulate = {"effects": {"random": 0, "mine $x$": 0.5}, "forgetting": 1, "paired": True}
    drawn = draw(None, "12", tmp_path, pictures=True, simulate=simulate)
    assert len(drawn) == 11 and {exhibit.origin for exhibit in drawn.values()} == {"Simulated"}
    assert drawn["figure_6_5"].figure.axes[0].get_xlabel() == "Simulated share of choices (%)"
    assert [path.name for path in tmp_path.iterdir()] == ["ratings"]
    folder = tmp_path / "ratings/figures"
    texts = [path.read_text("utf-8") for path in folder.iterdir() if path.suffix in (".csv", ".md", ".tex")]
    assert len(texts) == 33 and all("SIMULATED" in text for text in texts)

    def written(name, heading):
        return files.read_csv(folder / f"{name}.csv")[heading].tolist()

    late = simulated_ratings(**simulate).query("checkpoint == 'late'").groupby("strategy", sort=False)
    assert written("figure_6_1", "mean") == pytest.approx(list(late[list(DIMENSIONS)].mean().mean(axis=1)))
    assert written("user_study_tests", "verdict")[0] == "Different"
    assert written("table_6_2", "reading") == ["Clear forgetting", "Clear forgetting", "Clear variation"]
    assert set(written("table_6_1", "reading")) == {"Meaningful difference"}
    assert written("table_6_3", "reading")[0] == "Clear preference"


def test_simulated_ratings_never_enter_a_study_but_can_be_drawn_alone(tmp_path):
    study = rated_study(tmp_path, simulated_ratings(2), simulated=1)
    drawn = draw(study, "12", simulate={"participants": 3})
    assert unavailable(drawn) == {*drawn} and "ratings.csv is simulated" in drawn["table_6_1"].note
    alone = draw(None, "12", only="table_6_1", ratings_file=str(ratings.path(study)))["table_6_1"]
    assert alone.source == "SIMULATED ratings, not from people: 2 participants, 24 images."


def test_a_study_s_exhibits_leave_with_its_ratings(tmp_path):
    study = rated_study(tmp_path, simulated_ratings(2).assign(stimuli="BLIP-2, seed 1"))
    table = draw(study, "12", study, only="table_6_1")["table_6_1"]
    assert table.source == "Measured: 2 participants, 24 images. Captions: BLIP-2, seed 1."
    ratings.path(study).unlink()
    drawn = draw(study, "12", study)
    assert unavailable(drawn) == {*drawn} and "alcie study build" in drawn["user_study"].note
    assert not list(study.glob("figures/*"))


def test_no_reading_claims_more_than_its_test(tmp_path):
    """The means are past the thesis's thresholds, but only one of the two people sees any difference."""
    table = simulated_ratings(2)
    keen, first = table["participant"] == "simulated-1", table["strategy"] == "random"
    rating = 1 + keen * (2 * (table["phase"] > 3) + 2 * first)
    preferred = first.where(keen | (table["phase"] > 2), table["strategy"] == "diversity").astype(int)
    study = rated_study(tmp_path, table.assign(**dict.fromkeys(DIMENSIONS, rating), preferred=preferred))
    drawn = draw(study, "12", only=f"{TABLES}|figure_6_1")
    assert min(column(drawn, "table_6_2", "points")) > 0.3
    assert column(drawn, "user_study_tests", "verdict")[-2:] == ["Inconclusive"] * 2
    for name in ("table_6_1", "table_6_2"):
        assert set(column(drawn, name, "reading")) == {"Inconclusive"}
    assert column(drawn, "table_6_3", "value")[0] > 10
    assert column(drawn, "table_6_3", "reading")[0] == "Inconclusive"
    assert "points: inconclusive" in drawn["figure_6_1"].note


def test_one_page_of_equal_ratings_is_analysed_without_intervals(tmp_path):
    page = simulated_ratings(1).head(3).assign(**dict.fromkeys(DIMENSIONS, 3), preferred="")
    drawn = draw(rated_study(tmp_path, page), "12")
    assert unavailable(drawn) == {"figure_6_3", "table_6_2", "figure_6_4", "figure_6_5", "table_6_3"}
    assert set(column(drawn, "user_study_tests", "verdict")) == {"Cannot be tested"}
    assert drawn["user_study_intervals"].data.filter(regex="low|high").isna().all(axis=None)


def test_the_counts_say_who_is_left_out_and_which_captions_are_shared(tmp_path):
    table = simulated_ratings(3, paired=True).query("participant != 'simulated-3' or checkpoint == 'early'")
    table = table.assign(caption=table["strategy"].where(table["phase"] > 1, "a bag"))
    overview = draw(rated_study(tmp_path, table), "12", only="user_study$")["user_study"]
    assert "2 participants" in overview.source
    counts = overview.data.set_index("measure")["value"]
    assert counts["Others, who rated only the early checkpoint"] == 1
    assert counts["Images on which strategies share a caption"] == 6
    assert counts["Pages answered"] == 45 + 45 + 21


@pytest.mark.parametrize("simulate", [{"participants": 0}, {"effects": {"mine": 0.3}}])
def test_a_simulation_needs_someone_to_rate_and_something_to_compare(simulate):
    with pytest.raises(AlcieError, match="at least one participant, and the effects of two strategies"):
        draw(None, "12", simulate=simulate)
