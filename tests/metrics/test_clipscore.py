import pytest
import torch
import transformers
from metrics.runs import NEAREST, TABLE, make_run
from PIL import Image
from tiny_vlms import write_siglip

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.config.metrics import BertScore, ClipScore
from alcie.data.images import inspect
from alcie.metrics import joint
from alcie.metrics.captions import Scorer
from alcie.metrics.scoring import score_run

pytestmark = pytest.mark.slow


def test_clipscore_is_transformers_own_cosine_and_names_its_model(tmp_path, monkeypatch):
    def scored(name):
        scorer = Scorer(
            ["clipscore"], BertScore(), tmp_path / "cache", clipscore=ClipScore(model=str(folder))
        )
        assert scorer.check() == [str(folder)]
        score_run(make_run(tmp_path / name), table, NEAREST, scorer)
        return read_csv(tmp_path / name / "items.csv")["clipscore"].tolist()

    folder = write_siglip(tmp_path / "my-siglip")
    paths = {name: str(tmp_path / f"{name}.png") for name in TABLE["id"]}
    for row, path in enumerate(paths.values()):
        Image.new("RGB", (9, 9), (row * 20, row * 90 % 255, 255 - row * 20)).save(path)
    table = TABLE.assign(image=list(paths.values()), digest=[inspect(path).digest for path in paths.values()])
    scores, captions = scored("run"), read_csv(tmp_path / "run/captions.csv")

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(captions["caption"].tolist(), padding="max_length", max_length=12, return_tensors="pt")
    images = [Image.open(paths[name]) for name in captions["id"]]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
    with torch.no_grad():
        output = transformers.AutoModel.from_pretrained(folder)(input_ids=ids.input_ids, **pixels)
    expected = 2.5 * (output.text_embeds * output.image_embeds).sum(1).clamp(min=0).numpy()
    assert scores == pytest.approx(expected * (captions["caption"] != "").to_numpy(), abs=1e-4)
    assert len(set(scores)) > 2
    assert "my-siglip (revision" in read_json(tmp_path / "run/scoring.json")["metrics"]["clipscore"]

    monkeypatch.setattr(joint, "load_clip", None)
    assert scored("from the cache") == scores


def test_a_model_that_reads_no_images_is_refused_before_training(untrained):
    with pytest.raises(AlcieError, match="must embed both images and texts"):
        Scorer(["clipscore"], BertScore(), clipscore=ClipScore(model=untrained.model)).check()
