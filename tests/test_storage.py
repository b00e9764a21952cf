import csv
import math

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from alcie import AlcieError
from alcie.base import files

AWKWARD = st.text("=+-@' \t\r\n\",07aé\ufeff", max_size=5) | st.sampled_from(["NA", "nan", "True", "1e5"])


def test_a_file_is_replaced_only_once_it_is_whole(tmp_path):
    file = tmp_path / "new" / "a.json"
    files.write_json(file, {"caption": "crêpe"})
    with files.atomic(file) as scratch:
        scratch.write_text("[1]")
        assert files.read_json(file) == {"caption": "crêpe"}
    assert files.read_json(file) == [1]
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, failure):
    files.write_text(file := tmp_path / "a.txt", "old")
    with pytest.raises(failure), files.atomic(file) as scratch:
        scratch.write_text("half")
        raise failure
    assert file.read_text() == "old"
    assert list(tmp_path.iterdir()) == [file]


def test_two_writers_do_not_mix(tmp_path):
    with files.atomic(file := tmp_path / "a.txt") as scratch:
        scratch.write_text("slow")
        files.write_text(file, "quick and longer")
    assert file.read_text() == "slow"


def test_what_a_killed_writer_left_is_removed_and_nothing_else(tmp_path):
    with files.atomic(file := tmp_path / "a.partial.txt") as scratch:
        scratch.write_text("whole")
    scratch.parent.mkdir(parents=True)
    scratch.write_text("half")
    (tmp_path / ".0123abcd.partial.csv").write_text("half")
    (notes := tmp_path / ".notes.partial.txt").write_text("mine")
    with files.atomic(living := tmp_path / "b.txt") as scratch:
        scratch.write_text("under way")
        files.drop_scratch(tmp_path)
    assert set(tmp_path.iterdir()) == {file, notes, living} and living.read_text() == "under way"


@given(st.lists(st.tuples(AWKWARD, AWKWARD, st.floats()), min_size=1, max_size=6))
@example([("007", "'=1", -0.1), ("", "", math.nan), ("a\rb", "\t=1", 1e-300)])
def test_a_table_comes_back_exactly_and_holds_no_formula(tmp_path_factory, rows):
    file = tmp_path_factory.getbasetemp() / "round_trip.csv"
    table = pd.DataFrame(rows, columns=["id", "=note", "score"])
    files.write_csv(file, table)
    pd.testing.assert_frame_equal(files.read_csv(file, text=("=note",)), table, check_exact=True)
    with file.open(newline="", encoding="utf-8") as lines:
        cells = [cell for row in csv.reader(lines) for cell in row[:2]]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_negative_numbers_stay_numbers_and_the_callers_table_is_untouched(tmp_path):
    table = pd.DataFrame({"caption": ["-10% off"], "score": [-0.5], "mixed": pd.Series([-2], dtype=object)})
    files.write_csv(tmp_path / "a.csv", table)
    assert (tmp_path / "a.csv").read_bytes() == b"caption,score,mixed\r\n'-10% off,-0.5,-2\r\n"
    assert table["caption"][0] == "-10% off"


@pytest.mark.parametrize("captions", [[], [""], ["a", " ", "", "b"]])
def test_blank_captions_keep_their_rows(tmp_path, captions):
    files.write_csv(tmp_path / "a.csv", pd.DataFrame({"caption": captions}))
    assert files.read_csv(tmp_path / "a.csv")["caption"].tolist() == captions


@pytest.mark.parametrize("levels", [51, 500, 100_000])
def test_deeply_nested_json_is_refused(tmp_path, levels):
    (file := tmp_path / "a.json").write_text("[" * 50 + "1" + "]" * 50)
    assert files.read_json(file)
    file.write_text("[" * levels + "1" + "]" * levels)
    with pytest.raises(AlcieError, match="over 50 levels deep"):
        files.read_json(file)
