"""Input that is small as a file and huge once read is refused by name, and an image is never blamed for the machine."""

import subprocess
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFile

from alcie import AlcieError
from alcie.data import Data, load_dataset

ROW = {"image": "a.png", "caption": "a bag", "category": "bags"}


def workbook(folder, part, change):
    """A workbook with one of its parts changed."""
    pd.DataFrame([ROW]).to_excel(folder / "plain.xlsx", index=False)
    with (
        zipfile.ZipFile(folder / "plain.xlsx") as plain,
        zipfile.ZipFile(folder / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
    ):
        for name in plain.namelist():
            with packed.open(name, "w") as file:
                file.writelines(change(plain.read(name)) if name.endswith(part) else [plain.read(name)])
    return folder / "a.xlsx"


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    file = workbook(tmp_path, "sheet1.xml", lambda _: [b"\0" * 10**6] * 501)
    with pytest.raises(AlcieError, match="a.xlsx unpacks to more than 500,000,000 bytes"):
        load_dataset(Data(path=file))


@pytest.mark.parametrize("listed", [False, True])
def test_a_parquet_file_that_repeats_a_long_text_is_refused(tmp_path, listed):
    captions = pa.DictionaryArray.from_arrays([0] * 501, ["x" * 10**6])
    captions = pa.ListArray.from_arrays(range(502), captions) if listed else captions
    table = pa.table({"image": ["a.png"] * 501, "caption": captions, "category": ["bags"] * 501})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False, compression="zstd")
    with pytest.raises(AlcieError, match="a.parquet unpacks to more than 500,000,000 bytes"):
        load_dataset(Data(path=tmp_path / "a.parquet"))


@pytest.mark.parametrize("depth", [60, 700, 100_000])
def test_deeply_nested_json_is_refused(tmp_path, depth):
    (tmp_path / "a.jsonl").write_text(
        f'{{"image": "a.png", "caption": "a", "x": {"[" * depth}{"]" * depth}}}'
    )
    with pytest.raises(AlcieError, match="a.jsonl nests lists or objects more than 50 deep"):
        load_dataset(Data(path=tmp_path / "a.jsonl"))


def test_an_image_that_does_not_fit_in_memory_stops_the_reading(tmp_path, monkeypatch):
    def prepare(image, original=ImageFile.ImageFile.load_prepare):
        if image.width == 9:
            raise MemoryError
        original(image)

    for number in range(12):
        Image.new("L", (number + 1, 8)).save(tmp_path / f"{number}.png")
    rows = [ROW | {"image": f"{number}.png", "caption": f"bag {number}"} for number in range(12)]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", prepare)
    with pytest.raises(AlcieError, match="not enough memory to open the image .*8.png"):
        load_dataset(Data(path=tmp_path / "a.csv"))


SHORT_OF_MEMORY = """
import pathlib, resource, sys
from PIL import Image
from alcie.data import open_image
Image.init()
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 50_000_000, resource.getrlimit(resource.RLIMIT_AS)[1]))
for file in sys.argv[1:]:
    try:
        open_image(file)
    except Exception as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_no_decoder_that_runs_out_of_memory_makes_an_image_damaged(tmp_path):
    files = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "png", "webp")]
    for file in files:
        Image.new("RGB", (3200, 3200), "red").save(file, progressive=True, method=0, compress_level=1)
    done = subprocess.run([sys.executable, "-c", SHORT_OF_MEMORY, *files], capture_output=True, text=True)
    assert done.stdout.count("not enough memory") == 3, done.stdout + done.stderr
