import shutil
from pathlib import Path

import nltk
import numpy as np
import pytest
from nltk import downloader

from alcie.base.errors import AlcieError
from alcie.config.metrics import BertScore
from alcie.metrics import encoder, wordnet
from alcie.metrics.captions import Scorer
from alcie.models import hub

pytestmark = pytest.mark.slow

TEXTS = [f"{colour} {kind}" for colour in ("red", "blue", "black") for kind in ("dress", "bag", "top")]


def refusal(metric, settings):
    with pytest.raises(AlcieError) as caught:
        Scorer([metric], settings).check()
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def no_wordnet(monkeypatch, tmp_path):
    """nltk has one empty folder, and its index of downloads is a file that does not exist."""
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setattr(nltk, "download", downloader.Downloader((tmp_path / "index.xml").as_uri()).download)
    monkeypatch.setattr(wordnet.ensure, "__defaults__", (tmp_path / "debian",))


def test_a_missing_wordnet_is_named_in_one_line(no_wordnet, capsys):
    message = refusal("meteor", BertScore())
    assert "WordNet" in message and "wordnet-base" in message
    assert capsys.readouterr() == ("", "")


def test_wordnet_is_built_from_debians_files(no_wordnet, tmp_path):
    (tmp_path / "debian").mkdir()
    for name in wordnet._FILES:
        (tmp_path / "debian" / name).write_text(name)
        (tmp_path / "debian" / name).chmod(0o666)
    built = Path(str(wordnet.ensure()))
    assert built == tmp_path / "corpora/wordnet"
    assert all(path.stat().st_mode & 0o777 == 0o644 for path in built.iterdir())
    rows = (built / "lexnames").read_text().splitlines()
    assert (len(rows), rows[6], rows[44]) == (45, "06\tnoun.artifact\t1", "44\tadj.ppl\t3")


@pytest.mark.parametrize("metric", ["bertscore_f1", "bertscore_f1_rescaled"])
def test_a_missing_model_is_named_in_one_line(metric, monkeypatch, tmp_path):
    def unreachable(*_, **__):
        raise OSError("No connection.\nTry again later.")

    monkeypatch.setattr(hub, "snapshot_download", unreachable)
    assert "'nobody/nothing'" in refusal(metric, BertScore(model="nobody/nothing"))
    assert f"'{tmp_path}' has no config.json" in refusal(metric, BertScore(model=str(tmp_path)))


@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer*"])
def test_a_model_folder_that_lacks_a_part_is_named_before_training(untrained, tmp_path, lost):
    ignore = shutil.ignore_patterns(lost, "vocab.txt")
    folder = shutil.copytree(untrained.model, tmp_path / "distilbert-base-uncased", ignore=ignore)
    message = refusal("bertscore_f1", BertScore(model=str(folder)))
    assert str(folder) in message and ("tokenizer" if "tokenizer" in lost else "weights") in message


@pytest.mark.parametrize("damaged", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_model_is_named(untrained, tmp_path, damaged):
    folder = shutil.copytree(untrained.model, tmp_path / "distilbert-base-uncased")
    (folder / damaged).write_bytes((folder / damaged).read_bytes()[:100])
    with pytest.raises(AlcieError, match=f"^The model '{folder}' cannot be loaded: .*$"):
        Scorer(["bertscore_f1"], BertScore(model=str(folder))).score(TEXTS, TEXTS)


def test_a_model_that_bert_score_does_not_know_needs_a_layer_and_has_no_baseline(untrained, tmp_path):
    mine = str(shutil.copytree(untrained.model, tmp_path / "mine"))
    assert "set bertscore.layer" in refusal("bertscore_f1", BertScore(model=mine))
    assert "has 6 layers" in refusal("bertscore_f1", BertScore(model=mine, layer=7))
    assert "no baseline" in refusal("bertscore_f1_rescaled", BertScore(model=mine, layer=2))
    scores, _ = Scorer(["bertscore_f1"], BertScore(model=mine, layer=2)).score(TEXTS, TEXTS)
    assert scores == pytest.approx({"bertscore_f1": 1})


def test_an_embedding_does_not_depend_on_its_company(small):
    model = encoder.TextEncoder(small.model, 2, None)
    sentences = [f"a {text} for {n} days in the sun" for text in TEXTS for n in (2, 3, 4)]
    together, reordered = model._compute(sentences), model._compute(["a hat", *sentences[::-1]])
    for found in (reordered, model._compute(sentences[5:6])):
        for text in found.keys() & together.keys():
            np.testing.assert_array_equal(found[text].vectors, together[text].vectors)


def test_cached_embeddings_give_the_same_scores_without_the_model(untrained, tmp_path, monkeypatch):
    def scores(settings=untrained):
        return (
            Scorer(["bertscore_f1"], settings, tmp_path).score(TEXTS, TEXTS[::-1])[1]["bertscore_f1"].tolist()
        )

    first = scores()
    assert scores(BertScore(model=untrained.model, layer=1)) != first
    monkeypatch.setattr(encoder.TextEncoder, "_model", None)
    assert scores() == first


def test_a_damaged_or_cleared_cache_changes_no_score(untrained, tmp_path, monkeypatch):
    def scores(scorer, shift):
        return scorer.score(TEXTS, TEXTS[shift:] + TEXTS[:shift])[1]["bertscore_f1"].tolist()

    expected = [scores(Scorer(["bertscore_f1"], untrained, tmp_path), shift) for shift in (1, 2)]
    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:200])
    monkeypatch.setattr(encoder, "MEMORY_BYTES", 0)
    scorer = Scorer(["bertscore_f1"], untrained, tmp_path)
    assert scores(scorer, 1) == expected[0]
    shutil.rmtree(tmp_path / "bertscore")
    assert scores(scorer, 2) == expected[1]


def test_device_cpu_keeps_bertscore_off_a_gpu(untrained, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    scores, _ = Scorer(["bertscore_f1"], untrained, device="cpu").score(["a dress"], ["a dress"])
    assert scores["bertscore_f1"] == pytest.approx(1, abs=1e-5)
