import runpy
from pathlib import Path

import pandas as pd
import pytest
from report.simulated import write_study

from alcie import AlcieError, load_results
from alcie.base.files import read_json, write_json

copy_scores = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts/copy_scores.py"))[
    "copy_scores"
]


def measured(folder, *arguments, **options):
    write_study(folder, *arguments, caption="a secret", **options)
    write_json(folder / "data/summary.json", read_json(folder / "data/summary.json") | {"synthetic": False})
    return folder


def test_a_copy_gives_the_same_tables_and_holds_no_caption_or_image(tmp_path):
    source = measured(tmp_path / "source", sweeps={"rate": {"values": {"often": {"replay.every": 4}}}})
    measured(source / "sweeps/rate/often", ["random"], seeds=[7])
    copy_scores(source, tmp_path / "copy")

    files = [path for path in (tmp_path / "copy").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".parquet", ".json"}
    texts = [pd.read_parquet(p).to_csv() if p.suffix == ".parquet" else p.read_text() for p in files]
    assert not any("secret" in text for text in texts)
    whole, packed = load_results(source), load_results(tmp_path / "copy")
    for file in ("scores.csv", "items.csv", "controls.csv", "buffer.csv", "phases.csv"):
        pd.testing.assert_frame_equal(packed.gather(file), whole.gather(file), check_exact=True)
    pd.testing.assert_frame_equal(packed.sweeps["rate"]["often"].scores, whole.sweeps["rate"]["often"].scores)


def test_a_later_copy_adds_its_runs_and_a_cut_one_is_named(tmp_path):
    for seed in (1, 2):
        copy_scores(measured(tmp_path / str(seed), ["none"], seeds=[seed]), tmp_path / "copy")
    assert load_results(tmp_path / "copy").summaries["just_learned"].tolist() == pytest.approx([0.61, 0.62])
    file = tmp_path / "copy/tables/scores.parquet"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(AlcieError, match="scores.parquet is damaged"):
        load_results(tmp_path / "copy")
