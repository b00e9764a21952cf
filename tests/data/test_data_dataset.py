"""Domains, the account of dropped rows, limits, and what is saved."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from data.shops import HEADER, as_text, by_id, load, picture, refusal, shop_rows, write_shop, write_table

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.data import Data, describe, documents, export, load_dataset, save


def test_every_dropped_row_is_counted_with_its_reason(tmp_path):
    rows = shop_rows(tops=14, bags=4, hats=2)
    shop = write_shop(tmp_path, rows)
    rows[0][1] = rows[1][2] = rows[2][3] = " "
    shop.write_text("Stock list\n" + as_text([*rows, [], HEADER, rows[5]]), encoding="utf-8")
    dataset = load(
        shop,
        domains={"tops": ["tops"], "bags": ["bags"]},
        order=["tops"],
        train_per_domain=4,
        validation_per_domain=1,
        test_per_domain=1,
    )
    assert dataset.reading.dropped == {
        "above the header": 1,
        "blank row": 1,
        "repeated header": 1,
        "no image": 1,
        "no caption": 1,
        "no category": 1,
        "repeats an earlier row": 1,
        "category in no domain": 2,
        "domain not in data.order": 4,
        "beyond the per-domain bounds": 5,
    }
    assert "Rows: 24 read, 6 used" in describe(dataset)
    assert "2 dropped: category in no domain" in describe(dataset)


def test_categories_match_whatever_their_case(shop, rows):
    rows[0][3] = " TOPS"
    write_table(shop, rows)
    assert load(shop).domains == ("tops", "bags")
    assert load(shop, domains={"all": ["Tops", "BAGS"]}).table["domain"].tolist() == ["all"] * 12


def test_repeated_and_absent_ids_are_made_unique(shop, rows):
    rows[1][0], rows[2][0] = "000", ""
    captions = by_id(load(write_table(shop, rows)), "caption")
    assert [captions[name] for name in ("000", "000#2", "img/002.png")] == [row[2] for row in rows[:3]]


def test_a_table_with_no_categories_can_be_one_domain(shop, rows):
    write_table(shop, [row[1:3] for row in rows], HEADER[1:3])
    assert load_dataset(Data(path=shop), as_domain="hats").table["domain"].tolist() == ["hats"] * 12


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"domains": {"tops": ["tops"], "feet": ["shoes"]}}, "domain 'feet' is empty"),
        ({"domains": {"a": ["tops"], "b": ["Tops"]}}, "'Tops' in both 'a' and 'b'"),
        ({"domains": {}}, "data.domains is empty"),
        ({"order": ["hats"]}, "data.order names 'hats', which is not among the domains: 'tops', 'bags'"),
        ({"order": ["tops", "tops"]}, "'tops' twice"),
        ({"columns": {"product": "sku"}}, "no column 'sku'"),
    ],
)
def test_a_mistake_in_the_settings_is_named(shop, settings, cause):
    assert cause in refusal(shop, **settings)


def test_a_missing_empty_or_ambiguous_folder_is_named(shop, tmp_path):
    assert f"does not exist: {tmp_path / 'nowhere'}" in refusal(tmp_path / "nowhere")
    assert f"{tmp_path / 'img'} holds no table" in refusal(tmp_path / "img")
    assert "set data.path" in refusal(None)
    (tmp_path / "~$shop.xlsx").touch()
    assert len(load(tmp_path).table) == 12
    shutil.copy(shop, tmp_path / "old.csv")
    assert "'old.csv', 'shop.csv'" in refusal(tmp_path)
    (tmp_path / "img" / "styles.csv").write_text("id,articleType,productDisplayName\n1,Tops,A top\n")
    assert f"{tmp_path / 'img' / 'images'} does not exist" in refusal(tmp_path / "img")


def test_the_caption_limit_is_exact(shop, rows):
    rows[4][2] = "x" * 10_000
    assert len(by_id(load(write_table(shop, rows)), "caption")["004"]) == 10_000
    rows[4][2] += "x"
    assert "'004' has 10,001 characters; the limit is 10,000" in refusal(write_table(shop, rows))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path, ending):
    (tmp_path / "a.csv").write_bytes((b"x" + ending) * (documents.MOST_ROWS + 2))
    assert "more than 5,000,000 lines" in refusal(tmp_path / "a.csv")


def test_too_many_bytes_of_text_are_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(documents.MOST_TEXT_BYTES + 1)
    assert "save it as Parquet" in refusal(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "json"])
def test_the_row_limit_holds_in_every_format(shop, rows, monkeypatch, suffix):
    file, table = shop.with_suffix(f".{suffix}"), pd.DataFrame(rows, columns=HEADER)
    if suffix == "json":
        table.to_json(file, orient="records")
    else:
        (table.to_excel if suffix == "xlsx" else table.to_parquet)(file, index=False)
    monkeypatch.setattr(documents, "MOST_ROWS", 12)
    assert len(load(file).table) == 12
    monkeypatch.setattr(documents, "MOST_ROWS", 11)
    assert "more than 11 rows" in refusal(file)


def test_the_fingerprint_follows_content_and_not_place(tmp_path, rows):
    first = load(write_shop(tmp_path / "a", rows)).fingerprint
    shop = write_shop(tmp_path / "b", rows)
    assert load(shop).fingerprint == first
    assert load(shop, lowercase=True).fingerprint != first
    assert load(shop, order=["bags", "tops"]).fingerprint != first
    (tmp_path / "b/img/003.png").write_bytes(picture("another"))
    assert load(shop).fingerprint != first


def test_an_export_is_safe_in_a_spreadsheet_and_reads_back_the_same(shop, rows, tmp_path):
    rows[0][2] = "=1+1"
    dataset = load(write_table(shop, rows))
    export(dataset, tmp_path / "out.csv")
    text = (tmp_path / "out.csv").read_text("utf-8")
    assert text.startswith("id,image,caption,domain,product,split\n")
    assert ",'=1+1," in text
    assert load(tmp_path / "out.csv").fingerprint == dataset.fingerprint
    with pytest.raises(AlcieError, match="the catalogue itself"):
        export(dataset, shop)


def test_a_studys_data_folder_is_written_once(clean, tmp_path):
    folder = tmp_path / "data"
    save(clean, folder)
    assert files.read_json(folder / "summary.json")["per_domain"]["tops"]["train"] == 4
    assert files.read_csv(folder / "catalogue.csv")["id"].tolist() == clean.table["id"].tolist()
    samples = files.read_csv(folder / "samples.csv")
    assert [by_id(clean, "split")[name] for name in samples["id"]] == ["test", "test"]
    assert all((folder / file).is_file() for file in samples["file"])
    written = {file: file.stat().st_ino for file in folder.rglob("*")}
    save(clean, folder)
    assert {file: file.stat().st_ino for file in folder.rglob("*")} == written


@pytest.mark.slow
def test_reading_data_does_not_import_torch():
    code = "import sys, alcie.data; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
