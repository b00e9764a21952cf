import pytest

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.ratings import analysis, ratings
from alcie.ratings.database import DIMENSIONS
from alcie.ratings.simulation import save_simulated, simulated_ratings
from alcie.report.exhibits import saved


def column(out, name, heading):
    return files.read_csv(out / "figures" / f"{name}.csv")[heading].tolist()


@pytest.mark.slow
def test_published_gives_the_printed_tables_and_ignores_ratings(tmp_path):
    save_simulated(tmp_path, simulated_ratings(2))
    drawn = {exhibit.name: exhibit for exhibit in analysis.draw(tmp_path, published=True)}
    assert column(tmp_path, "table_6_1", "range") == [0.04, 0.10, 0.13, 0.07]
    assert column(tmp_path, "table_6_2", "points") == pytest.approx([0.14, 0.23, 0.25])
    assert column(tmp_path, "table_6_3", "value") == pytest.approx([2.5, 9, 360])
    assert "0.07 points: practically equivalent" in drawn["figure_6_1"].note
    assert drawn.pop("figure_6_2").kind == "unavailable"
    assert "not public" in drawn["user_study"].note and "0.924 (excellent)" in drawn["user_study"].note
    assert all(exhibit.source.startswith("Published") for exhibit in drawn.values())


@pytest.mark.slow
def test_simulated_ratings_are_marked_everywhere_and_leave_with_their_file(tmp_path):
    out, to = tmp_path / "out", tmp_path / "elsewhere"
    table = simulated_ratings(effects={"random": 0, "mine $x$": 0.5}, forgetting=1, paired=True)
    file = save_simulated(out, table)
    drawn = analysis.draw(out, False, to)
    assert {exhibit.name for exhibit in drawn} > set(analysis.TITLES) and not (out / "figures").exists()
    assert all(exhibit.source.startswith("SIMULATED") and "SIMULATED" in exhibit.title for exhibit in drawn)
    for written in (to / "figures").glob("*.*"):
        assert written.suffix in (".png", ".pdf") or "SIMULATED" in written.read_text(encoding="utf-8")
    late = table.query("checkpoint == 'late'").groupby("strategy", sort=False)
    expected = late[["relevance", "fluency", "descriptiveness", "novelty"]].mean().mean(axis=1)
    assert column(to, "figure_6_1", "mean") == pytest.approx(list(expected))
    assert column(to, "user_study_tests", "verdict")[0] == "Different"
    assert column(to, "table_6_2", "reading") == ["Clear forgetting", "Clear forgetting", "Clear variation"]
    assert set(column(to, "table_6_1", "reading")) == {"Meaningful difference"}
    assert column(to, "table_6_3", "reading")[0] == "Clear preference"
    file.unlink()
    analysis.draw(out, False, to)
    (note,) = saved(to)
    assert "alcie study build" in note.note


@pytest.mark.slow
def test_no_reading_claims_more_than_its_test(tmp_path):
    """The means are past the thesis's thresholds, but only one of the two people sees any difference."""
    table = simulated_ratings(2)
    keen, first = table["participant"] == "simulated-1", table["strategy"] == "random"
    rating = 1 + keen * (2 * (table["phase"] > 3) + 2 * first)
    preferred = first.where(keen | (table["phase"] > 2), table["strategy"] == "diversity").astype(int)
    save_simulated(tmp_path, table.assign(**dict.fromkeys(DIMENSIONS, rating), preferred=preferred))
    drawn = {exhibit.name: exhibit for exhibit in analysis.draw(tmp_path, False)}
    assert min(column(tmp_path, "table_6_2", "points")) > 0.3
    assert column(tmp_path, "user_study_tests", "verdict")[-2:] == ["Inconclusive"] * 2
    for name in ("table_6_1", "table_6_2"):
        assert set(column(tmp_path, name, "reading")) == {"Inconclusive"}
    assert column(tmp_path, "table_6_3", "value")[0] > 10
    assert column(tmp_path, "table_6_3", "reading")[0] == "Inconclusive"
    assert "points: inconclusive" in drawn["figure_6_1"].note


def test_one_page_by_one_person_is_analysed_without_intervals(tmp_path):
    page = (
        simulated_ratings(1)
        .head(3)
        .assign(relevance=3, fluency=3, descriptiveness=3, novelty=3, preferred="")
    )
    save_simulated(tmp_path, page)
    unavailable = {e.name for e in analysis.draw(tmp_path, False) if e.kind == "unavailable"}
    assert unavailable == {"figure_6_3", "table_6_2", "figure_6_4", "figure_6_5", "table_6_3"}
    assert set(column(tmp_path, "user_study_tests", "verdict")) == {"Cannot be tested"}


@pytest.mark.slow
def test_someone_who_rated_only_the_early_checkpoint_is_not_said_to_count(tmp_path):
    table = simulated_ratings(3, paired=True)
    save_simulated(tmp_path, table.query("participant != 'simulated-3' or checkpoint == 'early'"))
    note = analysis.draw(tmp_path, False)[0]
    assert "2 participants" in note.source
    assert "1 participant rated only captions of the early checkpoint" in note.note


CLEAN = """participant,image,domain,phase,strategy,relevance,fluency,descriptiveness,novelty,preferred
007,a,hats,1,random,4,5,3,2,1
007,a,hats,1,mine,1,2,3,4,0
007,b,belts,2,random,2,2,2,2,0
007,b,belts,2,mine,5,5,4,4,1
"""


def read(tmp_path, text):
    file = tmp_path / "ratings.csv"
    file.write_text(text, encoding="utf-8")
    return ratings.read(file)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(";4;", ";4,0;"),
        "Our ratings\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("participant,image", "Participant, IMAGE "),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",\n"),
        CLEAN.replace("2,random", "2, Random"),
        CLEAN.replace("hats,1,mine,1", "\uff48ats,1E+00,mine,1E+00"),
    ],
)
def test_a_file_made_by_other_means_reads_like_the_clean_one(tmp_path, text):
    table = read(tmp_path, text)
    assert table.equals(read(tmp_path, CLEAN))
    assert list(table["relevance"]) == [4, 1, 2, 5] and list(table["preferred"]) == [True, False, False, True]
    assert set(table["participant"]) == {"007"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("novelty", "wit", "novelty"),
        ("4,5,3", "4,6,3", "fluency is '6' for participant '007', image 'a'"),
        ("4,5,3", "4,,3", "fluency is ''"),
        ("4,5,3", "4,4.5,3", "whole number"),
        ("4,5,3", "4,inf,3", "whole number"),
        ("3,2,1", "3,2,2", "expected 1 or 0"),
        ("3,2,1", "3,2,maybe", "preferred is 'maybe'"),
        ("1,mine", "1,random", "twice"),
        ("007,b,belts,2,mine,5,5,4,4,1\n", "", "a row for each of random, mine"),
        ("belts,2,mine", "hats,2,mine", "same image has 'belts'"),
        ("belts,2", "belts,1", "same phase"),
        ("belts,2", "belts,last", "learning order"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(AlcieError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_two_different_captions_cannot_both_be_preferred(tmp_path):
    table = simulated_ratings(1).head(3).assign(preferred=[1, 1, 0])
    same = read(tmp_path, table.assign(caption=["a hat", "a hat", "a cap"]).to_csv(index=False))
    assert list(same["preferred"]) == [True, True, False]
    with pytest.raises(AlcieError, match="preferred too"):
        read(tmp_path, table.assign(caption=["a hat", "a cap", "a cap"]).to_csv(index=False))


def test_simulated_and_real_ratings_do_not_mix(tmp_path):
    table = simulated_ratings(2)
    table.loc[table["participant"] == "simulated-1", "simulated"] = 0
    with pytest.raises(AlcieError, match="apart"):
        read(tmp_path, table.to_csv(index=False))
