"""The folders that releases wrote (see released/write_fixtures.py)."""

import io
import json
import lzma
import sys
import tarfile
from functools import cache
from pathlib import Path

import cloudpickle
import pandas as pd
import pytest
from commands import invoke, succeed

ARCHIVES = Path(__file__).with_name("released")


@cache
def _decompressed(name):
    return lzma.decompress((ARCHIVES / f"{name}.tar.xz").read_bytes())


def unpack(folder, *names):
    for name in names:
        with tarfile.open(fileobj=io.BytesIO(_decompressed(name))) as archive:
            archive.extractall(folder, filter="data")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def unchanged(before):
    return before and all(file.read_bytes() == content for file, content in before.items())


def table(file):
    return pd.read_csv(file, keep_default_na=False)


def scored(out):
    return set(table(out / "scores.csv")[["model", "strategy", "seed"]].itertuples(index=False, name=None))


def edit_json(path, change):
    change(record := json.loads(path.read_text(encoding="utf-8")))
    path.write_text(json.dumps(record), encoding="utf-8")


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working directory. The code that is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("alcie.base.plugins._beside", [])
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__spec__")):
            if name in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.unregister_pickle_by_value(module)
            del sys.modules[name]


@pytest.fixture
def attempt():
    return invoke


@pytest.fixture
def command():
    """Where a file imports this one, a command must succeed."""
    return succeed
