"""Files in a study's folder that are not what a study writes."""

# ruff: noqa: F811
from pathlib import Path

import pytest
from small_shop import photographs, train
from stored_folders import attempt, unpack, workplace  # noqa: F401

import alcie

RUN = Path("finished/runs/blip2-diversity-42")


def nest(path, depth):
    """Give a JSON file's first group one more key, which holds a list in a list in a list..."""
    text, deep = path.read_text(), "[" * depth + "]" * depth
    at = text.index("{", 1) + 1
    path.write_text(f'{text[:at]}"deep": {deep},{text[at:]}')


@pytest.mark.parametrize("depth", [600, 100_000])
@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        (RUN / "manifest.json", ["caption", RUN, "tops"]),
        (RUN / "manifest.json", ["run", "study.yaml", "--out", "finished"]),
        (RUN / "manifest.json", ["status", "finished"]),
        (RUN / "scoring.json", ["status", "finished"]),
        (Path("finished/study.json"), ["status", "finished"]),
    ],
    ids=lambda value: getattr(value, "name", None) or value[0],
)
def test_a_deeply_nested_file_is_named(workplace, attempt, file, arguments, depth):
    unpack(workplace, "inputs", "finished")
    nest(file, depth)
    _, printed, errors = attempt(*arguments)
    assert f"{file} is damaged or cut short. It nests over 50 levels deep" in printed + errors


@pytest.mark.parametrize("name", ["scores.csv", "data/catalogue.csv", "data/summary.json", "study.json"])
def test_a_persons_own_file_under_a_name_of_ours_stays(workplace, name):
    unpack(workplace, "inputs")
    (file := Path("out", name)).parent.mkdir(parents=True)
    file.write_text('{"mine": 1}\n')
    for profile in ("published", "study.yaml"):
        with pytest.raises(alcie.AlcieError) as error:
            alcie.run(alcie.load_parameters(profile, {"out": "out"}))
        assert file.read_text() == '{"mine": 1}\n'
        assert str(file) in str(error.value) and "delete" not in str(error.value)


@pytest.mark.slow
def test_running_again_keeps_a_persons_photographs_and_edits_and_passes_over_a_cut_copy(tmp_path):
    study = train(tmp_path).parents[1]
    own = [study / folder / photographs(study / folder, [99])[0] for folder in ("data/held", "data/samples")]
    before = [file.read_bytes() for file in own]
    cut = next(study.glob("data/held/[0-9a-f]???*[0-9a-f]"))
    cut.write_bytes(cut.read_bytes()[:100])
    edited = {
        (study / name).read_bytes().replace(b"hat", b"cap"): study / name
        for name in ("data/catalogue.csv", "scores.csv")
    }
    for content, file in edited.items():
        file.write_bytes(content)
    train(tmp_path)
    assert [file.read_bytes() for file in own] == before
    assert {file.read_bytes() for file in study.glob("edited/*")} == set(edited)
