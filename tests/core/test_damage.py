"""A folder as a broken copy leaves it: the result is the same, or the file is named."""

import random
import shutil

import pytest

import alcie
from alcie import AlcieError
from alcie.base.files import read_json, write_json
from alcie.results.folders import damage, finished_manifest
from alcie.results.status import status

pytestmark = pytest.mark.slow

RUN = "runs/ofa-hybrid-42"
TRAINED = [
    "manifest.json",
    "captions.csv",
    "buffer.csv",
    "phases.csv",
    "held.csv",
    "batch.json",
    "timings.json",
]
SCORED = ["scoring.json", "scores.csv", "items.csv", "controls.csv"]


def places(content, seed):
    """Seeded places, and the ends of rows, where a cut is hardest to see."""
    rng, ends = random.Random(seed), [at + 1 for at, byte in enumerate(content.rstrip()) if byte == ord("\n")]
    return {0, *rng.sample(range(len(content.rstrip())), 3), *rng.sample(ends, min(3, len(ends))), *ends[-1:]}


def as_format_1(run):
    for name in ("manifest.json", "scoring.json"):
        record = {key: value for key, value in read_json(run / name).items() if key != "files"}
        write_json(run / name, record | ({"format": 1} if "format" in record else {}))


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
def test_every_cut_of_a_runs_file_is_named(moved, old):
    if old:
        as_format_1(moved / RUN)
    for name in [*TRAINED, *SCORED, *([] if old else ["model.safetensors"])]:
        path = moved / RUN / name
        content = path.read_bytes()
        for place in places(content, name):
            path.write_bytes(content[:place])
            assert f"{path} is damaged" in str(damage(moved / RUN)), (name, place)
        path.write_bytes(content)
        assert damage(moved / RUN) is None


def test_other_line_endings_are_no_damage(moved):
    for path in (moved / RUN).glob("*.csv"):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    assert damage(moved / RUN) is None


@pytest.mark.parametrize(
    "name",
    [
        *(f"{RUN}/{name}" for name in SCORED),
        "scores.csv",
        "data/summary.json",
        "data/catalogue.csv",
        "data/samples.csv",
    ],
)
def test_what_can_be_rebuilt_comes_back_the_same(small, moved, finished, as_uninterrupted, name):
    content = (moved / name).read_bytes()
    (moved / name).write_bytes(content[: random.Random(name).choice(sorted(places(content, name)))])
    alcie.run(small(moved))
    as_uninterrupted(moved, "ofa-hybrid-42")
    assert name.endswith("scoring.json") or (moved / name).read_bytes() == content
    assert (moved / "scores.csv").read_bytes() == (finished / "scores.csv").read_bytes()


def test_cut_captions_are_never_scored_or_taught_and_the_remedy_works(
    small, moved, finished, as_uninterrupted
):
    path = moved / RUN / "captions.csv"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-5]))
    for use in (lambda: alcie.run(small(moved)), lambda: finished_manifest(moved / RUN)):
        with pytest.raises(AlcieError, match="captions.csv is damaged or cut short. Copy it again"):
            use()
    shutil.copy(finished / RUN / "captions.csv", path)
    alcie.run(small(moved))
    as_uninterrupted(moved, "ofa-hybrid-42")
    assert status(moved).endswith("6 finished, 0 running, 0 failed, 0 waiting")


@pytest.mark.parametrize("name", ["manifest.json", "scoring.json", "scores.csv"])
def test_one_damaged_run_blocks_neither_status_nor_the_others_results(moved, name, caplog):
    path = moved / RUN / name
    path.write_bytes(path.read_bytes()[:90])
    assert f"{name} is damaged" in status(moved) and "5 finished" in status(moved)
    assert len(alcie.load_results(moved).runs) == 5


@pytest.mark.parametrize("name", ["study.json", "data/summary.json", "data/catalogue.csv"])
def test_a_report_names_the_damaged_file_of_a_study(moved, name):
    (moved / name).write_bytes((moved / name).read_bytes()[:90])
    with pytest.raises(AlcieError, match=f"{name} is damaged or cut short. .*alcie run"):
        alcie.load_results(moved)
