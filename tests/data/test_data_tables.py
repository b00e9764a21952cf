"""A table, however it was saved, gives the clean file's dataset or a message that names the cause."""

import csv
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.shops import HEADER, as_text, by_id, colour, load, picture, refusal, shop_rows, write_table

from alcie.data import describe, open_image, read_table

ROWS = shop_rows()
TEXT = as_text(ROWS)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "semicolons.csv": as_text(ROWS, delimiter=";"),
    "bars.csv": as_text(ROWS, delimiter="|"),
    "tabs.tsv": as_text(ROWS, delimiter="\t"),
    "tabs.csv": as_text(ROWS, delimiter="\t"),
    "quoted.CSV": as_text(ROWS, quoting=csv.QUOTE_ALL),
    "padded.csv": TEXT.replace(",", ", "),
    "crlf.csv": TEXT.replace("\n", "\r\n"),
    "cr.csv": TEXT.replace("\n", "\r"),
    "unended.csv": TEXT.rstrip(),
    "bom.csv": TEXT.encode("utf-8-sig"),
    "windows.csv": TEXT.encode("cp1252"),
    "unicode.txt": as_text(ROWS, delimiter="\t").encode("utf-16"),
    "decomposed.csv": TEXT.replace("ê", "e\u0302"),
    "headings.csv": as_text(ROWS, [" ID", "Image Path", "CAPTION ", "Category", "Product-ID"]),
    "titled.csv": "Spring range, exported today\n\n" + TEXT,
    "hinted.csv": "sep=;\n" + as_text(ROWS, delimiter=";"),
    "gaps.csv": TEXT.replace("\n", "\n\n,,,,\n"),
    "trailing.csv": TEXT.replace("\n", ",,\n"),
    "joined.csv": as_text(ROWS[:5]) + as_text(ROWS[5:]),
    "reordered.csv": as_text([row[::-1] for row in ROWS], HEADER[::-1]),
    "indexed.csv": pd.DataFrame(RECORDS).to_csv(),
    "backslashes.csv": TEXT.replace("img/", ".\\img\\"),
    "drive.csv": TEXT.replace("img/", "C:\\Users\\me\\shop\\img\\"),
    "letter_case.csv": TEXT.replace("img/", "IMG/").replace(".png", ".PNG"),
    "kept_zeros.csv": as_text([[f'="{row[0]}"', *row[1:]] for row in ROWS]),
    "wrapped.csv": as_text([[*row[:2], row[2].replace(" ", "\r\n", 1), *row[3:]] for row in ROWS]),
    "lines.jsonl": LINES,
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "list.json": json.dumps(RECORDS, indent=2),
}


def test_the_clean_file_is_read_as_written(clean, rows):
    table = clean.table.sort_values("id")
    assert table[["id", "caption", "domain", "product"]].to_numpy().tolist() == [
        [row[0], *row[2:]] for row in rows
    ]
    assert [open_image(image).getpixel((0, 0)) for image in table["image"]] == [colour(r[0]) for r in rows]
    assert clean.domains == ("tops", "bags")
    assert not clean.synthetic


@pytest.mark.parametrize("name", SAVED)
def test_an_ordinary_file_gives_the_clean_dataset(clean, tmp_path, name):
    content = SAVED[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = load(tmp_path / name)
    assert dataset.fingerprint == clean.fingerprint
    assert by_id(dataset, "product") == by_id(clean, "product")


def workbook(file, sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"]:
            cell.number_format = "000"
    book.save(file)
    return file


def test_a_workbook_is_read_as_the_spreadsheet_shows_it(clean, tmp_path):
    numbered = [[int(row[0]), *row[1:]] for row in ROWS]
    sheets = {"Notes": [["Ask about prices"]], "Stock": [["Spring range"], [], HEADER, *numbered]}
    assert load(workbook(tmp_path / "shop.xlsx", sheets)).fingerprint == clean.fingerprint


def test_two_sheets_with_the_columns_are_ambiguous(tmp_path):
    sheets = {"Spring": [HEADER, *ROWS], "Autumn": [HEADER, *ROWS]}
    assert "'Spring', 'Autumn'" in refusal(workbook(tmp_path / "shop.xlsx", sheets))


def test_parquet_with_paths(clean, tmp_path):
    pd.DataFrame(RECORDS).astype({"category": "category"}).to_parquet(tmp_path / "shop.parquet")
    assert load(tmp_path / "shop.parquet").fingerprint == clean.fingerprint


@pytest.mark.parametrize("cell", [bytes, lambda content: {"bytes": content, "path": "unused.png"}])
def test_parquet_shards_with_embedded_images(clean, tmp_path, cell, monkeypatch):
    reads, read = [], pq.ParquetFile.read_row_group
    monkeypatch.setattr(pq.ParquetFile, "read_row_group", lambda *a, **k: reads.append(a) or read(*a, **k))
    table = pa.Table.from_pylist([record | {"image": cell(picture(record["id"]))} for record in RECORDS])
    (folder := tmp_path / "mirror" / "data").mkdir(parents=True)
    pq.write_table(table[:7], folder / "train-0.parquet", row_group_size=3)
    pq.write_table(table[7:], folder / "train-1.parquet", row_group_size=3)
    assert load(folder.parent).fingerprint == clean.fingerprint
    assert sum(len(read) == 2 for read in reads) == 5  # each row group's images once


def test_parquet_class_numbers_get_their_names(clean, tmp_path):
    names = ["bags", "tops"]
    table = pa.Table.from_pylist(
        [record | {"category": names.index(record["category"])} for record in RECORDS]
    )
    about = {"info": {"features": {"category": {"_type": "ClassLabel", "names": names}}}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), tmp_path / "a.parquet")
    assert load(tmp_path / "a.parquet").fingerprint == clean.fingerprint


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [0, 1, 3, 4, 2]])
def test_a_caption_that_spills_over_commas_is_rejoined(shop, rows, order):
    rows[3][2] = "Shirt, blue, long sleeves"
    shop.write_text("\n".join(",".join(row[at] for at in order) for row in [HEADER, *rows]), encoding="utf-8")
    dataset = load(shop)
    assert by_id(dataset, "caption") == {row[0]: row[2] for row in rows}
    assert by_id(dataset, "product") == {row[0]: row[4] for row in rows}
    assert "rejoined 1 text" in describe(dataset)


def test_tab_separated_text_may_hold_bare_quotes(shop, rows):
    rows[0][2] = '"Classic" tee'
    shop.write_text("\n".join(map("\t".join, [HEADER, *rows])), encoding="utf-8")
    assert by_id(load(shop), "caption")["000"] == '"Classic" tee'


def test_words_that_look_like_missing_values_or_numbers_stay_text(tmp_path):
    words = ["NA", "null", "None", "007", "1e5", "1.50", "TRUE"]
    file = write_table(tmp_path / "words.csv", [[word] for word in words], ["Word"])
    assert read_table(file, ["word"])["word"].tolist() == words


def test_a_guessed_encoding_is_said_aloud(shop, caplog):
    load(shop)
    assert not caplog.text
    shop.write_bytes(TEXT.encode("cp1252"))
    load(shop)
    assert "was read as windows-1252" in caplog.text


def test_columns_and_encoding_can_be_named(shop, rows):
    rows[0][2] = "Платье"
    text = as_text(rows, ["sku", "photo", "title", "kind", "model"]).replace("ê", "e")
    shop.write_bytes(text.encode("cp1251"))
    columns = dict(zip(HEADER, ["sku", "photo", "title", "kind", "model"], strict=True))
    dataset = load(shop, columns=columns, encoding="cp1251")
    assert by_id(dataset, "caption")["000"] == "Платье"
    assert "caption   <- title" in describe(dataset)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", as_text([]), "no usable rows"),
        (
            "a.csv",
            TEXT.replace("caption", "title"),
            "'title', 'category', 'product'; name yours in data.columns",
        ),
        ("a.csv", TEXT.replace("product", "caption"), "2 columns named 'caption'"),
        ("a.csv", TEXT.replace("style 3", "style,3"), "row 5: 6 cells under 5 headings"),
        ("a.csv", TEXT.replace("003.png,", '003.png,"'), "line 5: a quoted cell does not end"),
        ("a.csv", "\0\1\2", "is not text"),
        ("a.jsonl", LINES[:-10], "line 12: not valid JSON"),
        ("a.jsonl", json.dumps(RECORDS[0] | {"category": ["a", "b"]}), "'category' holds several values"),
        ("a.xlsx", TEXT, "cannot be read"),
        ("a.parquet", TEXT, "cannot be read"),
        ("a.xls", TEXT, "save it as CSV"),
        ("a.pkl", TEXT, ".pkl is not read"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, encoding="utf-8")
    message = refusal(tmp_path / name)
    assert cause in message
    assert name in message
