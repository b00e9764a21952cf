import pytest

from alcie.base.errors import AlcieError
from alcie.ratings import ratings
from alcie.ratings.simulation import simulated_ratings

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
