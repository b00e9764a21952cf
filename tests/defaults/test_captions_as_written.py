"""What a model is taught is what was written, and what it writes is not changed afterwards."""

import pandas as pd
import pytest
from PIL import Image
from tiny_checkpoints import write_blip2, write_dinov2

import alcie

pytestmark = pytest.mark.slow
MEASURES = ["Storage Box 30 x 30 x 30 cm", "NPK 20-20-20", "1,000,000,000"]
LONG = " ".join(["a red cotton dress with a white bag"] * 20)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    root = tmp_path_factory.mktemp("parts")
    for number in range(80):
        Image.new("RGB", (8, 8), (3 * number, 0, 0)).save(root / f"{number}.png")
    write_dinov2(root / "tower"), write_blip2(root / "t5", "t5"), write_blip2(root / "opt", "opt")
    return root


@pytest.fixture
def study(parts, tmp_path):
    """Parameters for these training captions. T5's tokenizer knows a to z, and OPT's spells any text."""

    def parameters(captions, language, model=None, **more):
        splits = ["train"] * len(captions) + ["validation", "test"]
        table = pd.DataFrame({"caption": [*captions, "a bag", "a shirt"], "category": "all", "split": splits})
        table.assign(image=[parts / f"{at}.png" for at in table.index]).to_csv(
            tmp_path / "own.csv", index=False
        )
        tower = str(parts / "tower")
        return alcie.Parameters(
            out=tmp_path / "out",
            data={"path": tmp_path / "own.csv", "split_by": "given"},
            models={"blip2": {"checkpoint": str(parts / language), **(model or {})}},
            strategies=["none"],
            embedder={"kind": "small", "vision": tower, "text": tower, "image_size": [28, 28]},
            metrics=["rouge_l"],
            launcher={"workers": 1, "threads": 1},
            **more,
        )

    return parameters


def taught(run):
    """The targets of each training caption."""
    return [run.predict([row]).targets.tolist() for row in run.dataset.rows("all", "train")]


def test_only_a_caption_that_the_limit_stopped_loses_its_loop(study, monkeypatch):
    run = alcie.start(study(["a red bag"], "opt", decoding={"cut_loops": True}))
    written = [(text, False) for text in MEASURES] + [("Box 30 x 30 x 30 cm with lid with lid wi", True)]
    kind = type(run.generate(run.samples.inputs(run.dataset.rows("all", "test")))[0])
    monkeypatch.setattr(run.captioner, "generate", lambda *_: [kind(*one) for one in written])
    assert [text for text, _ in run.generate(None)] == [*MEASURES, "Box 30 x 30 x 30 cm with lid"]


@pytest.mark.parametrize("language", ["t5", "opt"])
def test_a_caption_longer_than_max_tokens_is_learned_whole(study, language):
    run = alcie.start(study([LONG], language))
    (targets,) = taught(run)
    assert run.captioner.detokenize([targets]) == [LONG] and len(targets) > run.settings.model.max_tokens
    assert run.decoding.max_new_tokens == len(targets)


def test_a_caption_beyond_the_stated_limit_is_refused_until_the_limit_is_raised(study):
    captions = ["a red bag", "a " * 1100 + "bag"]
    with pytest.raises(alcie.AlcieError, match="longer than the 1024 tokens.*models.blip2.max_tokens"):
        alcie.start(study(captions, "t5"))
    assert max(map(len, taught(alcie.start(study(captions, "t5", {"max_tokens": 1200}))))) == 1102


@pytest.mark.parametrize(
    ("caption", "lost"), [("~ kg < m ₹", "~ < ₹"), ("piñata", "ñ"), ("pin\u0303ata", "ñ"), ("a bag™", "™")]
)
def test_one_caption_that_the_tokenizer_would_alter_stops_the_run_before_it_trains(study, caption, lost):
    parameters = study([caption, *(f"{'a ' * count}bag" for count in range(2, 70))], "t5")
    with pytest.raises(alcie.AlcieError, match=f"1 of 69 training captions: {lost}\\. .*`catalogue`"):
        alcie.run(parameters)
    assert not list(parameters.out.rglob("*.safetensors"))


@pytest.mark.slow
def test_a_study_that_began_with_altered_captions_can_be_redone_and_learn_may_allow_more(
    study, parts, tmp_path
):
    brief = {"training": {"epochs": 1}, "decoding": {"max_new_tokens": 2}}
    run = (
        alcie.run(study(["a bag ~5 kg", "a hat"], "t5", {"lose_letters": True}, **brief))
        / "runs/blip2-none-42"
    )
    manifest = run / "manifest.json"  # As a release wrote it that did not refuse them.
    manifest.write_text(manifest.read_text().replace('"lose_letters": true', '"lose_letters": false'))
    alcie.run(study(["a bag ~5 kg", "a hat"], "t5", **brief), redo=True)
    assert (run / "model.safetensors").is_file()
    pd.DataFrame(
        {"image": [parts / "0.png"], "caption": "a bag ₹99", "category": "all", "split": "train"}
    ).to_csv(table := tmp_path / "more.csv", index=False)
    with pytest.raises(alcie.AlcieError, match="set models.blip2.lose_letters=true"):
        alcie.learn(run, table, out=tmp_path / "refused")
    assert len(alcie.learn(run, table, None, tmp_path / "more", {"models.blip2.lose_letters": True})) == 1


def test_a_tokenizer_that_spells_in_bytes_is_taught_any_text(study):
    captions = ["~5 kg, <2 m, ₹99", "Piñata", *MEASURES]
    run = alcie.start(study(captions, "opt"))
    assert sorted(run.captioner.detokenize(taught(run))) == sorted(captions)
