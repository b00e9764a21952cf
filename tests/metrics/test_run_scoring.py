import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from metrics.runs import CAPTIONS, NEAREST, PREDICTED, TABLE, make_run
from plain_scores import score_plainly

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json, write_csv
from alcie.config.metrics import METRICS, BertScore
from alcie.metrics import controls, scoring
from alcie.metrics.captions import Scorer
from alcie.metrics.scoring import is_scored, score_run

FILES = ["scores.csv", "items.csv", "controls.csv", "whole.csv", "control_items.csv"]
QUICK = [metric for metric in METRICS if metric != "meteor"]


def scored(folder, scorer, table=TABLE, nearest=NEAREST):
    score_run(folder, table, nearest, scorer)
    record = read_json(folder / "scoring.json") | {"seconds": None}
    return {name: (folder / name).read_bytes() for name in FILES} | {"record": str(record)}


@pytest.fixture(scope="module")
def clean(tmp_path_factory, untrained):
    """The files of a run scored alone, in one go, with no cache."""
    return scored(make_run(tmp_path_factory.mktemp("run")), Scorer(QUICK, untrained))


def test_the_four_controls_by_hand(tmp_path):
    score_run(make_run(tmp_path), TABLE, NEAREST, Scorer(["rouge_l"], BertScore()))
    rows = read_csv(tmp_path / "controls.csv").query("split == 'test' and test_domain == 'bags'")
    assert rows.set_index(["control", "after_domain"])["score"].to_dict() == pytest.approx(
        {
            ("wrong_domain", ""): (1 / 2 + 0) / 2,  # "red shoes" for "red bag" and for "green bag"
            ("constant", ""): (2 / 5 + 2 / 5)
            / 2,  # "big blue bag" wins on validation; "red bag" would on test
            ("nearest_neighbour", ""): (1 + 1 / 2) / 2,  # "red bag" for both
            ("shuffled", "bags"): (2 / 5 + 1 / 2) / 2,  # the two captions change places
            ("shuffled", "shoes"): 0,
        }
    )


@pytest.mark.parametrize(("validation", "k", "score"), [("big blue bag", 3, 0.4), ("red hat", 1, 0.25)])
def test_the_consensus_takes_its_k_from_the_validation_images(tmp_path, validation, k, score):
    """The three nearest say "red hat", "big blue bag" and "a big blue bag". On test, k = 3 is always better."""
    table = TABLE.set_index("id")
    table.loc[ids := [f"bags-train-{n}" for n in range(3)], "caption"] = [
        "red hat",
        "big blue bag",
        "a big blue bag",
    ]
    table.loc[["bags-validation-0", "bags-validation-1"], "caption"] = validation
    neighbours = {image: ids if "bags" in image else near for image, near in NEAREST.items()}
    score_run(make_run(tmp_path), table.reset_index(), neighbours, Scorer(["rouge_l"], BertScore()))
    rows = read_csv(tmp_path / "controls.csv").query("split == 'test' and control == 'consensus'")
    # The shoes have one neighbour each, and so no consensus.
    assert rows.set_index("test_domain")["score"].to_dict() == pytest.approx({"bags": score})
    items = read_csv(tmp_path / "control_items.csv").query("split == 'test' and control == 'consensus'")
    assert items["id"].tolist() == ["bags-test-0", "bags-test-1"] and items[
        "rouge_l"
    ].mean() == pytest.approx(score)
    assert read_json(tmp_path / "scoring.json")["consensus_k"] == {"rouge_l": k}


@given(st.integers(2, 30))
def test_no_image_keeps_its_caption_in_a_shuffle(count):
    captions = list(map(str, range(count)))
    for draw in controls.shuffled(captions):
        assert sorted(draw) == sorted(captions) and all(map(str.__ne__, draw, captions))


def test_the_floor_draws_equally_on_the_other_domains():
    for draw in controls.wrong_domain([["a"] * 50, ["b"]], 4):
        assert sorted(draw) == ["a", "a", "b", "b"]


def test_the_shortlist_starts_with_the_most_typical_caption():
    ranked = controls.most_typical(["hat", "red bag", "hat", "...", "blue bag"], ["blue bag", "a blue bag"])
    assert ranked == ["blue bag", "red bag", "...", "hat"]


def test_controls_that_the_data_cannot_give_are_left_out(tmp_path):
    table = TABLE.query("split != 'validation'")
    score_run(make_run(tmp_path), table, {}, Scorer(["rouge_l"], BertScore()))
    assert set(read_csv(tmp_path / "controls.csv")["control"]) == {"wrong_domain", "shuffled"}


@pytest.mark.slow
def test_a_runs_scores_equal_the_plain_calls_and_hold_no_text(tmp_path, untrained):
    score_run(make_run(tmp_path), TABLE, NEAREST, Scorer(METRICS, untrained))
    scores, items = read_csv(tmp_path / "scores.csv"), read_csv(tmp_path / "items.csv")
    assert list(items) == ["split", "after_domain", "test_domain", "id", "product", *METRICS]
    assert items["product"][0] == "005" and items["product_kind"].tolist() == [1, 1, 0, 0, 1, 0]
    for (after, domain), captions in PREDICTED.items():
        corpus, each = score_plainly(METRICS[:7], untrained, captions, CAPTIONS[domain, "test"])
        cell = f"after_domain == {after!r} and test_domain == {domain!r}"
        assert scores.query(cell)["score"][:7].tolist() == pytest.approx(list(corpus.values()), abs=1e-5)
        assert items.query(cell)[list(each)].to_numpy() == pytest.approx(each.to_numpy(), abs=1e-5)


@pytest.mark.slow
def test_files_do_not_depend_on_earlier_runs_or_on_the_cache(tmp_path, untrained, clean):
    scorer = Scorer(QUICK, untrained, tmp_path / "cache")
    other_data = TABLE.assign(caption=TABLE["caption"] + " for men")
    other_neighbours = {image: [near[0].replace("-0", "-1")] for image, near in NEAREST.items()}
    assert scored(make_run(tmp_path / "a"), scorer, other_data) != clean
    assert scored(make_run(tmp_path / "b", " in silk"), scorer, nearest=other_neighbours) != clean
    assert scored(make_run(tmp_path / "c"), scorer) == clean
    assert scored(make_run(tmp_path / "d"), Scorer(QUICK, untrained, tmp_path / "cache")) == clean


@pytest.mark.slow
def test_metrics_added_later_give_the_same_files(tmp_path, untrained, clean):
    scored(make_run(tmp_path), Scorer(["product_kind", "bertscore_f1", "rouge_l"], untrained))
    everything = Scorer(QUICK[::-1], untrained)
    assert not is_scored(tmp_path, everything)
    assert scored(tmp_path, everything) == clean
    assert is_scored(tmp_path, everything)
    assert scored(tmp_path, Scorer(["cider"], untrained)) == clean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "killed_at"),
    [("nothing", "items.csv"), ("another layer", "controls.csv"), ("other captions", "scores.csv")],
)
def test_a_killed_scoring_resumes_to_the_same_files(
    tmp_path, untrained, clean, monkeypatch, killed_at, before
):
    def write(path, table):
        write_csv(path, table)
        if path.name == killed_at:
            raise KeyboardInterrupt

    if before == "another layer":
        scored(
            make_run(tmp_path), Scorer(["cider", "bertscore_f1"], BertScore(model=untrained.model, layer=1))
        )
    elif before == "other captions":
        scored(make_run(tmp_path, " in silk"), Scorer(["cider"], untrained))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scoring, "write_csv", write)
        scored(make_run(tmp_path), Scorer(QUICK, untrained))
    resumed = Scorer(QUICK, untrained)
    assert not is_scored(tmp_path, resumed)
    assert scored(tmp_path, resumed) == clean


def test_scores_stand_without_their_captions(tmp_path):
    scorer = Scorer(["rouge_l"], BertScore())
    scored(make_run(tmp_path / "run"), scorer)
    bare = shutil.copytree(tmp_path / "run", tmp_path / "bare", ignore=shutil.ignore_patterns("captions.csv"))
    assert is_scored(bare, scorer)
    with pytest.raises(AlcieError, match="has no captions.csv"):
        scored(bare, Scorer(["cider"], BertScore()))


def test_a_caption_for_an_unknown_image_is_named(tmp_path):
    with pytest.raises(AlcieError, match="'bags-test-1', which is not in the data"):
        scored(make_run(tmp_path), Scorer(["cider"], BertScore()), TABLE.query("id != 'bags-test-1'"))
