import json
import shutil

import numpy as np
import pytest
import sacrebleu
from metrics.runs import NEAREST, TABLE, make_run
from plain_scores import score_plainly
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from pycocotools.coco import COCO as CocoFile
from typer.testing import CliRunner

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, write_csv
from alcie.cli import app
from alcie.config.metrics import COCO, BertScore
from alcie.metrics.captions import Scorer
from alcie.metrics.coco import coco_tokens
from alcie.metrics.coco_files import write_coco
from alcie.metrics.score_file import score_file
from alcie.metrics.scoring import score_run

OURS = ["A red silk dress for summer.", "two dogs on a beach", "a man's blue bike"]
THEIRS = [
    ["a red silk dress", "A long red silk dress for the summer."],
    ["dogs play in the sand", "two dogs on a sunny beach"],
    ["a blue bicycle by a wall", "a man's bike"],
]
# What Stanford's tokeniser and pycocoevalcap's filter make of each.
TOKENS = {
    "A man's T-shirt, isn't it?": "a man 's t-shirt is n't it",
    'A sign says "Stop!" (in red).': "a sign says stop -lrb- in red -rrb-",
    "Mr. Lee cannot park at 5:30 p.m. on Main St.": "mr. lee can not park at 5:30 p.m. on main st.",
    "black/white; 2.5-inch heels -- 1,000 for $3.50...": "black/white 2.5-inch heels 1,000 for $ 3.50",
    "The dogs’ crêpe & rock'n'roll at 3 o'clock": "the dogs crêpe & rock 'n' roll at 3 o'clock",
}


def stanford(captions):
    return PTBTokenizer().tokenize(
        {at: [{"caption": text} for text in own] for at, own in enumerate(captions)}
    )


@pytest.mark.parametrize("caption", TOKENS)
def test_cocos_tokens(caption):
    assert " ".join(coco_tokens(caption)) == TOKENS[caption]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="Stanford's tokeniser needs Java")
def test_cocos_metrics_equal_pycocoevalcap_with_its_own_tokeniser(shared):
    images = json.loads((shared / "data/ucm-captions/dataset.json").read_text())["images"]
    captions = [[one["raw"] for one in image["sentences"]] for image in images if image["split"] == "test"]
    *tokens, awkward = stanford([*captions, list(TOKENS)]).values()
    assert awkward == list(TOKENS.values())
    pair = ({at: own[part] for at, own in enumerate(tokens)} for part in (slice(1, None), slice(1)))
    truth, guesses = pair
    expected = [*Bleu(4).compute_score(truth, guesses, verbose=0)[0]]
    expected += [scorer.compute_score(truth, guesses)[0] for scorer in (Rouge(), Cider())]
    scores, _ = Scorer(COCO, BertScore()).score([own[0] for own in captions], [own[1:] for own in captions])
    assert list(scores.values()) == pytest.approx(expected, abs=1e-9)


def test_bleu_takes_all_references_at_once():
    whole = sacrebleu.corpus_bleu(OURS, list(zip(*THEIRS, strict=True)))
    scores, _ = Scorer(["bleu4", "precision4"], BertScore()).score(OURS, THEIRS)
    assert scores == pytest.approx({"bleu4": whole.score / 100, "precision4": whole.precisions[3] / 100})


@pytest.mark.slow
def test_rouge_meteor_and_bertscore_take_the_best_reference(untrained):
    scorer = Scorer(["rouge_l", "meteor", "bertscore_f1", "bertscore_f1_rescaled"], untrained)
    items = scorer.score(OURS, THEIRS)[1].to_numpy()
    assert items == pytest.approx(
        np.maximum(*(scorer.score(OURS, one)[1] for one in zip(*THEIRS, strict=True)))
    )
    assert items == pytest.approx(
        score_plainly(scorer.metrics, untrained, OURS, THEIRS)[1].to_numpy(), abs=1e-5
    )


def test_an_empty_caption_or_wordless_reference_scores_zero_on_cocos_metrics():
    scores, _ = Scorer(COCO, BertScore()).score(["", "..."], [["!"], ["."]])
    assert scores == pytest.approx(dict.fromkeys(COCO, 0))


@pytest.fixture
def run(tmp_path):
    """A run whose images all have a second caption, and its dataset."""
    table = TABLE.assign(caption=TABLE["caption"] + "\na green bag")
    table.loc[table["id"] == "bags-train-0", "caption"] = "a hat\nred bag\nred bag now"
    captions = read_csv(make_run(tmp_path / "run") / "captions.csv")
    write_csv(
        tmp_path / "run/captions.csv", captions.assign(reference=captions["reference"] + "\na green bag")
    )
    return tmp_path / "run", table


def test_controls_give_one_caption_and_meet_every_reference(run):
    def lines(candidates, references):
        return [
            len(ours.splitlines()) * 10 + len(own) for ours, own in zip(candidates, references, strict=True)
        ]

    score_run(*run, NEAREST, Scorer(["rouge_l", "product_kind", lines], BertScore()))
    rows = read_csv(run[0] / "controls.csv").query("control != 'shuffled'")
    assert set(rows.query("metric == 'lines'")["score"]) == {12}
    bags = rows.query("metric == 'rouge_l' and split == 'test' and test_domain == 'bags'")
    scores = bags.set_index("control")["score"]
    assert scores["constant"] == 1  # "a green bag"
    assert (
        scores["nearest_neighbour"] == (1 + 1 / 2) / 2
    )  # "red bag", which the neighbour's others agree with


def test_the_whole_split_is_one_corpus_after_the_last_domain(run):
    scorer = Scorer(["coco_cider", "coco_bleu1"], BertScore())
    score_run(*run, NEAREST, scorer)
    whole = (
        read_csv(run[0] / "whole.csv").query("split == 'test'").set_index(["captioner", "metric"])["score"]
    )
    assert set(whole.index.levels[0]) == {
        "model",
        "shuffled",
        "constant",
        "wrong_domain",
        "nearest_neighbour",
    }
    last = read_csv(run[0] / "captions.csv").query("after_domain == 'shoes'")
    references = last["reference"].str.split("\n")
    assert whole["model"].to_dict() == scorer.score(last["caption"], references)[0]
    nearest = ["red bag"] * 2 + ["red shoes"] * 2
    assert whole["nearest_neighbour"].to_dict() == scorer.score(nearest, references)[0]


def test_a_runs_coco_files_give_its_whole_score_and_pycocotools_reads_them(run, tmp_path):
    score_run(*run, NEAREST, Scorer(COCO, BertScore()))
    results, annotations = (
        CliRunner().invoke(app, ["coco", str(run[0]), "--out", str(tmp_path)]).stdout.split()
    )
    scores = json.loads(
        CliRunner().invoke(app, ["score", results, "--references", annotations, "--json"]).stdout
    )
    whole = read_csv(run[0] / "whole.csv").query("captioner == 'model'")
    assert scores == whole.set_index("metric")["score"].to_dict()
    assert len(CocoFile(annotations).loadRes(results).getImgIds()) == 4
    (tmp_path / "annotations.json").write_text("mine")
    with pytest.raises(AlcieError, match="is not as ALCIE wrote it"):
        write_coco(run[0], tmp_path)


def test_a_runs_captions_file_is_scored_with_its_references_apart(run):
    rows = read_csv(run[0] / "captions.csv").query("caption == 'a green bag'")
    write_csv(run[0] / "one.csv", rows)
    assert score_file(run[0] / "one.csv", "caption", "reference", "rouge_l", None) == {"rouge_l": 1}


@pytest.mark.parametrize("layout", ["columns", "rows"])
def test_a_table_may_hold_several_references(tmp_path, layout):
    pairs = list(enumerate(zip(OURS, THEIRS, strict=True)))
    rows = {
        "columns": ["ours,a,b", *(",".join([ours, *theirs]) for _, (ours, theirs) in pairs)],
        "rows": ["image,ours,a", *(f"{at},{ours},{one}" for at, (ours, theirs) in pairs for one in theirs)],
    }
    (tmp_path / "t.csv").write_text("\n".join(rows[layout]))
    scores = score_file(
        tmp_path / "t.csv", "ours", ["a", "b"] if layout == "columns" else "a", ",".join(COCO), None
    )
    assert scores == Scorer(COCO, BertScore()).score(OURS, THEIRS)[0]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([{"image_id": 1, "caption": "a"}] * 2, "several captions for 1 image"),
        ([{"image_id": 3, "caption": "a"}], "no reference for 1 of the 1 images.*'3'"),
        ([{"id": 1, "caption": "a"}], "entry 1 needs an image_id"),
        ([{"image_id": 1, "caption": ["a"]}], "one text"),
        ([], "holds no results"),
        ({"1": "a"}, "holds no results"),
    ],
)
def test_bad_results_are_named(tmp_path, results, message):
    (tmp_path / "r.json").write_text(json.dumps(results))
    (tmp_path / "a.json").write_text(json.dumps({"annotations": [{"image_id": "1", "caption": "a"}]}))
    with pytest.raises(AlcieError, match=message):
        score_file(tmp_path / "r.json", None, str(tmp_path / "a.json"), None, None)
