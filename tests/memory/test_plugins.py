"""Finding a user's selection, and noticing exactly the edits that matter."""

import os
import pickle
import subprocess
import sys

import cloudpickle
import pytest

from alcie.base.errors import AlcieError
from alcie.base.plugins import import_own, look_beside
from alcie.base.sources import send_by_value, source_digest

MINE = '''
import functools, re, threading
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import kit.deep
from late import bonus
from alcie.memory.strategies import uncertainty as base

POWER = 2
REDUCE = np.mean
SQUASH = np.tanh
GROUPS = [[1], [2, 3]]
WORDS = {"red", "green", "blue", "black"}
WEIGHTS = np.r_[np.zeros(2000), 7, np.zeros(2000)]
TABLE = pd.DataFrame({"kind": ["bag"], "cost": [1.5]})
OTHERS = Path("a.txt"), re.compile("x+"), range(8), SimpleNamespace(rate=0.3), np.float32(0.25), threading.Lock()
losses = "a variable that only shares an attribute's name"


class Mode(Enum):
    SOFT = "soft"


@dataclass
class Scale:
    factor: float = 1.25

    @property
    def double(self):
        return 2.0 * self.factor

    @staticmethod
    def shift():
        return 0.125


@functools.cache
def cached():
    return 11


def countdown(n):
    return countdown(n - 1) if n and REGISTRY else 12


def adder(amount):
    return lambda value: value + amount


def unrelated():
    return 99


REGISTRY = {countdown, adder}
ADD = adder(13)
SCALE = Scale(4.5)
HALF = functools.partial(round, ndigits=14)


def select(batch, k, floor=0.01):
    """Hard samples."""
    used = REDUCE, SQUASH, GROUPS, WORDS, WEIGHTS, TABLE, OTHERS, Mode.SOFT, SCALE, HALF, base, ADD  # All count.
    scores = batch.losses**POWER + cached() + countdown(3) + bonus() + kit.deep.gain()
    return batch.top(scores, k if "a" in {"a", "b", "c"} else len(used)), [-score for score in scores]
'''
FILES = {
    "mine.py": MINE,
    "late.py": "def bonus():\n    return 15\n",
    "kit/__init__.py": "",
    "kit/deep.py": "from . import far\nGAIN = 16\n\ndef gain():\n    return GAIN + far.MORE\n",
    "kit/far.py": "MORE = 18\n",
}
SIMPLE = "def select(batch, k):\n    return 'first'\n"


@pytest.fixture
def write(tmp_path, forget):
    def write(files, old="", new="", folder=tmp_path):
        assert any(old in text for text in files.values())
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True, parents=True)
            (folder / name).write_text(text.replace(old, new))
        look_beside(folder / "study.yaml")

    return write


@pytest.fixture
def changes_digest(write, forget):
    def changes(old, new, files=FILES, **where):
        write(files, **where)
        before = source_digest(import_own("mine:select", "selection"))
        forget()
        write(files, old, new, **where)
        return source_digest(import_own("mine:select", "selection")) != before

    return changes


@pytest.mark.parametrize(
    "edit",
    [
        "[-score for -> [score for",
        "floor=0.01 -> floor=0.02",
        "POWER = 2 -> POWER = 3",
        "np.mean -> np.median",
        "np.tanh -> np.exp",
        "import uncertainty as -> import diversity as",
        "[[1], [2, 3]] -> [[1, 2], [3]]",
        "green -> grey",
        "), 7, -> ), 8,",
        "[1.5] -> [2.5]",
        "cost -> price",
        "a.txt -> b.txt",
        "x+ -> y+",
        "range(8) -> range(9)",
        "rate=0.3 -> rate=0.4",
        "float32(0.25) -> float32(0.5)",
        '"soft" -> "hard"',
        "2.0 * self -> 3.0 * self",
        "0.125 -> 0.5",
        "Scale(4.5) -> Scale(5.5)",
        "value + amount -> value - amount",
        "MORE = 18 -> MORE = 0",
        *(f"{number} -> 77" for number in (11, 13, 14, 15, 16)),
        "else 12 -> else 77",
    ],
)
def test_an_edit_changes_the_digest(changes_digest, edit):
    assert changes_digest(*edit.split(" -> "))


@pytest.mark.parametrize(
    "edit",
    [
        "# All count. -> # Each counts.",
        "POWER = 2 -> \n\nPOWER   =   2",
    ],
)
def test_comments_and_layout_do_not(changes_digest, edit):
    assert not changes_digest(*edit.split(" -> "))


def test_an_installed_strategys_own_helpers_count(changes_digest, tmp_path):
    files = {"mine.py": "def helper():\n    return 1\n\ndef select(batch, k):\n    return helper()\n"}
    assert changes_digest("return 1", "return 2", files, folder=tmp_path / "site-packages")


def test_the_digest_is_the_same_after_use_and_in_another_process_and_folder(write, tmp_path, batch_of):
    write(FILES)
    select = import_own("mine:select", "selection")
    select(batch_of([1, 2]), 1)
    write(FILES, folder=tmp_path / "moved")
    code = "from alcie.base.plugins import *; from alcie.base.sources import *; "
    code += "print(source_digest(import_own('mine:select', 'selection')))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", code], cwd=tmp_path / "moved", env=environment
    )
    assert printed.decode().strip() == source_digest(select)


def test_code_imported_before_an_edit_is_refused(write):
    write({"mine.py": SIMPLE})
    stale = import_own("mine:select", "selection")
    write({"mine.py": SIMPLE}, "first", "second")
    with pytest.raises(AlcieError, match="mine.py has changed since it was imported. Restart"):
        source_digest(stale)


def test_code_in_use_keeps_its_digest_when_its_file_is_edited(write, caplog):
    write({"mine.py": SIMPLE})
    before = source_digest(select := import_own("mine:select", "selection"))
    write({"mine.py": SIMPLE}, "first", "second")
    assert source_digest(select) == before and "its old code is in use" in caplog.text


def test_digests_are_those_that_stored_runs_hold(write):
    """The values are of 20d9da7."""
    write(FILES)
    assert source_digest(import_own("mine:select", "selection")) == "file-ea5f017f57459afd"
    assert source_digest(import_own("mine:Scale", "method")) == "file-345dbb178916b59b"


def test_a_function_with_no_source_file_has_a_digest():
    def typed(text):
        exec(text + "\ndef select(batch, k): return helper()", scope := {})
        return source_digest(scope["select"])

    assert typed("helper = lambda: 1") == typed("\nhelper = lambda: 1") != typed("helper = lambda: 2")


def test_a_queued_job_runs_the_code_that_was_planned(write, forget):
    files = {
        "mine.py": "import late\n\ndef select():\n    return late.bonus()\n",
        "late.py": FILES["late.py"],
    }
    write(files)
    send_by_value(select := import_own("mine:select", "selection"))
    job = cloudpickle.dumps(select)
    forget()
    write(files, "15", "1000")
    assert pickle.loads(job)() == 15


@pytest.mark.parametrize(
    "path", ["kit.mine:select", "kit.mine.select", "kit/mine.py:select", "{}/kit/mine.py:select"]
)
def test_a_selection_is_found_beside_the_parameter_file(write, tmp_path, path):
    write({"kit/mine.py": SIMPLE})
    assert import_own(path.format(tmp_path), "selection")(None, 1) == "first"


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("absent:select", "", "No module named 'absent'"),
        ("absent.py:select", "", "names no file in"),
        ("mine.py", SIMPLE, "must name what it defines too"),
        ("mine:chose", SIMPLE, "no attribute 'chose'"),
        ("mine:select", "select = 3", "is not a function"),
        ("mine:select", "def select(:", "SyntaxError"),
        ("mine:select", "import absent_library", "No module named 'absent_library'"),
        ("mine:select", "raise SystemExit(2)", "SystemExit"),
        ("select:select", SIMPLE, "select.py has the name of another module"),
    ],
)
def test_a_failing_import_says_why_in_one_line(write, path, text, message):
    write({"mine.py": text, "select.py": text})
    with pytest.raises(AlcieError, match=message) as error:
        import_own(path, "selection")
    assert "\n" not in str(error.value)


def test_another_folders_module_of_the_same_name_is_not_taken_in_silence(write, tmp_path):
    write({"mine.py": SIMPLE})
    import_own("mine:select", "selection")
    write({"mine.py": SIMPLE}, "first", "second", folder=tmp_path / "other")
    with pytest.raises(AlcieError, match="has the name of another module"):
        import_own("mine:select", "selection")
