import runpy
from pathlib import Path

from report.simulated import write_study

from alcie import load_results, report

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/copy_scores.py"


def test_a_copy_gives_the_same_findings_and_holds_no_caption_or_image(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    write_study(source, caption="a secret", sweeps={"rate": {"values": {"often": {"replay.every": 4}}}})
    write_study(source / "sweeps/rate/often", ["random"], caption="a secret")
    runpy.run_path(str(SCRIPT))["copy_scores"](source, copy)

    files = [path for path in copy.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".csv", ".json"}
    assert [path for path in files if "secret" in path.read_text()] == []
    draws = report.findings_note, report.further_findings, report.difference_table
    findings = [" ".join(repr(draw(load_results(folder))) for draw in draws) for folder in (source, copy)]
    assert findings[0] == findings[1] and "Unavailable" not in findings[0] and "By rate" in findings[0]
