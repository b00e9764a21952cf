"""What is said before any download, and before long work."""

import logging
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from tiny_checkpoints import write_t5
from tiny_vlms import write_siglip

import alcie
from alcie.config.runs import Choice
from alcie.models import hub
from alcie.runner import estimate
from alcie.runner.outline import outline, size
from alcie.runner.study import run_whole
from alcie.training import footprint


@pytest.fixture
def made_up_hub(tmp_path, monkeypatch):
    """It holds made/tower and made/scorer. Returns the folder that is downloaded into, and what is logged."""
    there, here, said = tmp_path / "there", tmp_path / "here", []
    write_siglip(there / "made/tower")
    write_t5(there / "made/scorer")
    (there / "made/tower/pytorch_model.bin").write_bytes(bytes(10**6))

    def download(name, allow_patterns, local_files_only=False, **_):
        folder = here / name / "snapshots" / ("a" * 40)
        if local_files_only and not folder.is_dir():
            raise FileNotFoundError(name)
        for pattern in () if local_files_only else allow_patterns:
            folder.mkdir(parents=True, exist_ok=True)
            for file in (there / name).glob(pattern):
                shutil.copy(file, folder)
        return folder

    def tree(name, **_):
        return [
            SimpleNamespace(path=file.name, size=file.stat().st_size) for file in (there / name).iterdir()
        ]

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setattr(hub, "list_repo_tree", tree)
    monkeypatch.setattr(hub, "_pinned", {})
    monkeypatch.setattr(hub.constants, "HF_HUB_DISABLE_PROGRESS_BARS", None)
    handler = Mock(level=0, handle=lambda record: said.append(record.getMessage()))
    monkeypatch.setattr(logging.getLogger("alcie"), "handlers", [handler])
    monkeypatch.setattr(logging.getLogger("alcie"), "level", logging.INFO)
    logging.getLogger("alcie").setLevel(logging.INFO)
    yield here, said
    hub.locate.cache_clear()
    hub.revision.cache_clear()


def closed_form(small, tmp_path, **more):
    tower = {"models": {"ofa": None, "kernel": {"tower": "made/tower"}}, "strategies": ["random"]}
    embedder = {"kind": "transformers", "clip": "made/tower"}
    return small(tmp_path / "out", **tower, embedder=embedder, cache=tmp_path / "cache", **more)


def test_sizes_come_before_any_download_and_a_metric_s_weights_stay_away(small, tmp_path, made_up_hub):
    here, said = made_up_hub
    scoring = {"metrics": ["bertscore_f1"], "bertscore": {"model": "made/scorer", "layer": 1}}
    parameters = closed_form(small, tmp_path, **scoring)
    first = list(outline(parameters, Choice()))
    assert not here.exists()
    assert first[-1].startswith("Study: 1 run(s) of 3 epoch(s), on a source of 144 rows, of which at most 14")

    assert "Work: " in estimate.preview(parameters, Choice(), redo=False)
    assert [file.parents[2].name for file in here.rglob("*.safetensors")] == ["tower"]
    taken = size(sum(file.stat().st_size for file in here.glob("made/tower/*/*/*")))
    assert first[1] == f"  made/tower: {taken}" and f"Downloading made/tower ({taken})" in said
    assert [line.split()[0] for line in outline(parameters, Choice())] == [
        "Downloads:",
        "made/scorer:",
        "Study:",
    ]
    assert not (tmp_path / "out").exists() and not (tmp_path / "cache").exists()


def test_long_work_is_announced_and_each_image_is_embedded_once(small, tmp_path, made_up_hub, monkeypatch):
    said, parameters = made_up_hub[1], closed_form(small, tmp_path)
    monkeypatch.setattr(estimate, "_LONG", 100)
    run_whole(parameters, announce=estimate.announce)
    starts = ("Work: ", "Time: about", "kernel-random-42: training", "image features: 66", "image embeddings")
    order = [start for line in said for start in starts if line.startswith(start)]
    assert order == list(starts[:-1]) and "to embed images" in next(line for line in said if "Time:" in line)
    again = estimate.preview(parameters, Choice(), redo=True)
    assert "to embed images" not in again and "0.00B more in the cache" in again


def test_timing_changes_no_result(small, tmp_path, monkeypatch, as_uninterrupted):
    monkeypatch.setattr(estimate, "_LONG", 0)
    monkeypatch.setattr(estimate.log, "info", said := Mock())
    run_whole(small(tmp_path, strategies=["random"]), announce=estimate.announce)
    assert said.call_args.args[1].startswith("Time: about")
    as_uninterrupted(tmp_path, "ofa-random-42")


@pytest.mark.parametrize(("fixed", "each", "most"), [(0.01, 0.001, 64), (2, 0.5, 3), (0, 30, 1)])
def test_a_batch_s_time_is_found_from_few_samples_where_they_are_slow(monkeypatch, fixed, each, most):
    counts = []
    monkeypatch.setattr(footprint, "time", Mock(perf_counter=lambda: sum(fixed + each * n for n in counts)))
    assert footprint.seconds_each(counts.append, 64, lambda: None) == pytest.approx(fixed / 64 + each)
    assert max(counts) == most


@pytest.mark.parametrize(
    ("error", "words"),
    [(GatedRepoError, "is gated.*hf auth login"), (RepositoryNotFoundError, "no such model")],
)
def test_the_hub_s_401_is_explained(made_up_hub, monkeypatch, error, words):
    monkeypatch.setattr(
        hub, "snapshot_download", Mock(side_effect=error("401 Client Error", response=Mock()))
    )
    with pytest.raises(alcie.AlcieError, match=f"'made/tower'.*{words}"):
        hub.locate("made/tower")


def test_a_hub_that_does_not_answer_is_not_taken_for_no_download(small, tmp_path, made_up_hub, monkeypatch):
    monkeypatch.setattr(hub, "list_repo_tree", Mock(side_effect=ConnectionError))
    total, tower, _ = outline(closed_form(small, tmp_path), Choice())
    assert "unknown amount" in total and "made/tower: its size is unknown" in tower


@pytest.mark.slow
def test_the_first_lines_need_no_torch():
    code = "import sys, alcie.runner.estimate; sys.exit(bool({'torch', 'transformers'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(alcie.__file__).parents[1])
