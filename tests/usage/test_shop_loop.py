"""A shop's loop with a tiny closed-form captioner: a table in, corrections back, and a product taken down."""

import csv
import io
import shutil
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from openpyxl.worksheet.table import Table
from PIL import Image
from safetensors.numpy import load_file
from small_shop import command, contents, photographs
from tiny_checkpoints import edit_json
from tiny_vlms import write_siglip

import alcie
from alcie.base.files import read_csv, read_json
from alcie.base.frames import table_file
from alcie.catalogue.additions import changed_rows
from alcie.catalogue.filling import filled_table
from alcie.catalogue.marks import answers, mark
from alcie.catalogue.products import find_products
from alcie.data import Data
from alcie.data.facts import join_facts
from alcie.data.readers import read_source
from alcie.data.tags import untagged
from alcie.results.approved import read_approved
from alcie.results.verdict import verdict_text

pytestmark = pytest.mark.slow
COLUMNS = {"image": "photos/{Article}.jpg", "caption": "Title", "category": "Group", "id": "Article"}
ADDED = ["suggested", "confidence", "review", "alcie"]


def products(folder, numbers):
    rows = []
    for number, name in zip(numbers, photographs(folder / "photos", numbers), strict=True):
        (folder / "photos" / name).rename(folder / "photos" / f"{number:05}.jpg")
        brand, kind = ["Acme", "Borel", "Cato"][number % 3], ["bag", "hat"][number % 2]
        rows.append((f"{number:05}", brand, kind, f"{brand} plain {kind} no{number}x", "-5.50"))
    return pd.DataFrame(rows, columns=["Article", "Brand", "Group", "Title", "Margin"])


def train(shop, name, rows, **more):
    rows.to_csv(shop.root / f"{name}.csv", index=False)
    data = {"path": shop.root / f"{name}.csv", "columns": COLUMNS | {"facts": ["Brand"]}, "split_by": "given"}
    own = {"models.kernel.tower": shop.tower, "embedder.clip": shop.tower, "launcher.threads": 1}
    own |= {"data": data, "out": shop.root / name, "metrics": ["rouge_l"], "cache": shop.root / "cache"}
    return next((alcie.run(alcie.load_parameters("instant", own | more)) / "runs").iterdir())


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("loop")
    rows = products(root, range(48)).assign(split=["train"] * 32 + ["validation"] * 10 + ["test"] * 6)
    shop = SimpleNamespace(root=root, rows=rows, tower=str(write_siglip(root / "tower")))
    shop.run, shop.new = train(shop, "study", rows), products(root, range(100, 106)).assign(Title="")
    shop.new.loc[5, "Title"] = "to be written"
    shop.new.to_csv(root / "new.csv", index=False, sep=";")
    shop.filled = root / "out" / "filled.xlsx"
    targets = [
        part for suffix in (".xlsx", ".csv", ".html") for part in ("--to", shop.filled.with_suffix(suffix))
    ]
    shop.status, shop.said = command("caption", shop.run, root / "new.csv", *targets)
    shop.trained = alcie.load(shop.run)
    return shop


def read(file):
    if file.suffix == ".xlsx":
        return pd.read_excel(file, dtype=str, keep_default_na=False)
    return pd.read_csv(
        file, dtype=str, keep_default_na=False, sep=None, engine="python", encoding="utf-8-sig"
    )


def photograph(shop, article):
    return shop.root / "photos" / f"{article}.jpg"


def fill(shop, table, file, answers=None):
    """As `alcie caption`, with suggestions that need no model."""
    found = find_products([table], shop.trained.data)
    suggestions = pd.DataFrame({"suggested": "=a guess", "confidence": 0.5, "review": ""}, found.rows.index)
    file.write_bytes(filled_table(found, suggestions, file, answers))
    return found


def given(file):
    """What `learn` would take from a file."""
    found = answers(read_source(Data(path=file, columns=COLUMNS | {"category": None})))
    return dict(found[found != ""])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_table_comes_back_as_it_was_with_captions_from_its_facts(shop, suffix):
    table = read(shop.filled.with_suffix(suffix))
    assert shop.status == 0 and list(table) == [*shop.new, *ADDED]
    assert table[list(shop.new)].equals(shop.new)
    assert [text.split()[0] for text in table["suggested"]] == list(shop.new["Brand"])
    images, facts = [photograph(shop, one) for one in table["Article"]], table[["Brand"]].to_dict("records")
    assert shop.trained.caption(images, facts) == list(table["suggested"])
    with pytest.raises(alcie.AlcieError, match="no fact 'colour'"):
        shop.trained.caption(images[0], {"colour": "red"})


def test_many_products_get_the_same_captions_through_the_cache(shop, monkeypatch):
    images, facts = (
        [photograph(shop, one) for one in shop.rows["Article"]],
        shop.rows[["Brand"]].to_dict("records"),
    )
    plain, cached = shop.trained.caption(images, facts), alcie.load(shop.run, {"cache": shop.root / "cache"})
    monkeypatch.setattr(cached.model.captioner, "encode", None)
    assert list(cached.review(images, facts=facts)["caption"]) == plain


def test_one_verdict_is_shown_everywhere(shop):
    verdict = verdict_text(shop.root / "study").split("\n\n")[-1]
    status, printed = command("caption", shop.run, shop.root / "new.csv")
    page = BeautifulSoup(shop.filled.with_suffix(".html").read_text(), "html.parser")
    assert "ROUGE-L" in verdict and verdict in shop.said and verdict in printed and page.p.text == verdict
    assert status == 0 and "00100\tBorel" in printed and "alcie review" in page.code.text


def test_a_workbook_keeps_its_sheets_formats_and_odd_rows(shop, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    rows = [
        ["Autumn"],
        [],
        ["Article", "Brand", "review", "Total"],
        [100, "Acme", "5 stars", "=1+1"],
        [],
        [999, "Cato"],
    ]
    for row in rows:
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    book.create_sheet("Notes")["A1"] = "keep me"
    book.save(table := shop.root / "book.xlsx")
    found = fill(shop, table, file := tmp_path / "filled.xlsx")
    assert list(found.rows["id"]) == ["00100"] and "999.jpg is missing" in found.skipped[1]
    book = openpyxl.load_workbook(file)
    after = [list(row) for row in book.active.values]
    assert [row[: len(was)] for row, was in zip(after, rows, strict=True)] == rows
    assert after[2][4:] == ["Title", "alcie_suggested", "alcie_confidence", "alcie_review", "alcie"]
    assert (book.active["F4"].data_type, book.active["A4"].number_format) == ("s", "00000")
    assert book["Notes"]["A1"].value == "keep me" and after[5][7].startswith("skipped") and given(file) == {}


def test_a_text_keeps_its_title_separator_and_cells(shop, tmp_path):
    text = 'Für den Herbst\r\nArticle;Brand;Title;Note\r\n00100;Acme;; -2 \r\n\r\n00101;Cato;;"a;\nb"\r\n'
    (table := shop.root / "odd.csv").write_bytes(text.encode("cp1252"))
    fill(shop, table, file := tmp_path / "filled.csv", {1: "mine"})
    was, now = (
        list(csv.reader(io.StringIO(own, newline=""), delimiter=";"))
        for own in (text.replace("Cato;", "Cato;mine"), file.read_bytes().decode("utf-8-sig"))
    )
    assert [row[:4] for row in now] == was and now[2][4] == "'=a guess" and given(file) == {1: "mine"}
    fill(shop, file, again := tmp_path / "again.xlsx")
    assert given(again) == {1: "mine"}


@pytest.fixture(scope="module")
def edited(shop):
    table = read(shop.filled)
    table.loc[0, "Title"], table.loc[1, "suggested"], table.loc[2, "review"] = (
        "Grüne Tasche",
        "=a tall hat",
        "OK",
    )
    table.loc[1, "Group"] = "gloves"
    return table


SAVED = {
    "semicolons.csv": lambda table, file: table.to_csv(file, index=False, sep=";", encoding="cp1252"),
    "unicode.txt": lambda table, file: table.to_csv(file, index=False, sep="\t", encoding="utf-16"),
    "sorted.csv": lambda table, file: (
        table.iloc[::-1, ::-1].rename(columns=str.upper).to_csv(file, index=False)
    ),
    "padded.csv": lambda table, file: (table + " ").to_csv(file, index=False, encoding="utf-8-sig"),
    "titled.xlsx": lambda table, file: table.drop(index=1).to_excel(file, index=False, startrow=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_answers_are_the_same_however_the_file_is_saved(edited, tmp_path, name):
    SAVED[name](edited, tmp_path / name)
    expected = {"Grüne Tasche", edited["suggested"][2], *([] if name == "titled.xlsx" else ["=a tall hat"])}
    assert set(found := given(tmp_path / name).values()) == expected and len(found) == len(expected)


def test_only_answers_are_learned_in_their_categories_and_they_stick(shop, edited, tmp_path):
    assert "0 of 6 captions" in command("learn", shop.run, "--data", shop.filled, "--out", tmp_path / "no")[1]
    edited.to_csv(file := shop.filled.with_name("edited.csv"), index=False)
    alcie.learn(shop.run, file, out=(out := tmp_path / "out"))
    new, texts = (
        read_csv(out / "held.csv", ("facts",))[48:],
        ["Grüne Tasche", "=a tall hat", edited["suggested"][2]],
    )
    assert list(new["caption"]) == texts and list(new["category"]) == ["bag", "gloves", "bag"]
    assert list(new["facts"]) == [join_facts({"Brand": brand}) for brand in edited["Brand"][:3]]
    first, second, third = (photograph(shop, article) for article in edited["Article"][:3])
    pictures, learned = [first, second.read_bytes(), Image.open(third)], alcie.load(out)
    assert learned.caption(pictures) == texts and set(learned.review(pictures)["confidence"]) == {1}

    status, said = command("forget", out, "--product", "00100", "--out", left := tmp_path / "left")
    assert status == 0 and list(read_approved(left)["caption"]) == texts[1:], said
    assert not [name for name, content in contents(left).items() if b"Tasche" in content]


def test_an_answer_never_joins_the_images_that_are_scored(shop, tmp_path):
    table = read(shop.filled)[:1].assign(Title="a fine bag", split="test")
    table.to_csv(file := shop.filled.with_name("tied.csv"), index=False)
    alcie.learn(shop.run, file, out=tmp_path)
    assert len(read_csv(tmp_path / "held.csv")) == 48
    assert list(read_approved(tmp_path)["caption"]) == list(table["Title"])


def test_curled_quotes_are_no_edit(tmp_path):
    row = {"Article": "1", "Title": "", "suggested": "Men’s hat", "alcie": mark("", "Men's hat", "")}
    pd.DataFrame([row, row | {"suggested": "Men’s cap"}]).to_csv(tmp_path / "curled.csv", index=False)
    assert given(tmp_path / "curled.csv") == {1: "Men’s cap"}


@pytest.mark.parametrize(
    ("name", "text", "captioned"),
    [
        ("list.jsonl", '{"id": "007", "image": ["photos/none.jpg", "photos/00100.jpg"]}', ["=a guess"]),
        (
            "shopify.csv",
            "Handle,Title,Type,Image Src\nb,Bag,bag,photos/00100.jpg\nb,,,\nb,,,photos/00101.jpg",
            ["=a guess", "", "=a guess"],
        ),
    ],
)
def test_rows_of_several_images_or_none_come_back_once(shop, tmp_path, name, text, captioned):
    (shop.root / name).write_text(text)
    found = fill(shop, shop.root / name, file := tmp_path / "filled.xlsx")
    assert list(read(file)["suggested"]) == captioned and not found.skipped


def test_a_held_out_caption_sticks_untrained_and_changed_facts_are_taken_over(shop, tmp_path):
    rows = shop.rows.copy()
    rows.loc[47, "Title"] = "Quite another hat"
    rows.to_csv(file := shop.root / "whole.csv", index=False)
    scores = alcie.learn(shop.run, file, out=(first := tmp_path / "first"))
    assert alcie.caption(first, photograph(shop, "00047")) == ["Quite another hat"]
    assert (first / "held.csv").read_bytes() == (shop.run / "held.csv").read_bytes()
    assert scores["before"].equals(scores["after"])

    rows.loc[[0, 46], "Brand"] = "Dune"
    rows.to_csv(file, index=False)
    alcie.learn(first, file, out=(second := tmp_path / "second"))
    held = read_csv(second / "held.csv", ("facts",))
    assert list(held["id"][held["facts"].str.contains("Dune")]) == ["00000", "00046"]
    assert b"Dune" in (second / "model.safetensors").read_bytes() and len(read_approved(second)) == 1


def test_products_that_share_a_photograph_are_corrected_apart():
    old = pd.DataFrame(
        {"id": ["a", "b"], "digest": "d", "caption": ["red", "blue"], "image": "", "facts": ""}
    )
    table = old.assign(caption=["crimson", "blue"])
    assert [dict(changed_rows(rows, old, [])["caption"]) for rows in (table, table[:1])] == [
        {0: "crimson"}
    ] * 2


def test_an_update_that_does_harm_leaves_the_old_model_and_the_approved_captions(shop, tmp_path, monkeypatch):
    shop.rows[:32].assign(Title="utter nonsense").to_csv(file := shop.root / "harm.csv", index=False)
    arguments = ["learn", shop.run, "--data", file, "--out"]
    status, said = command(*arguments, out := tmp_path / "out")
    assert status == 0 and "lowered the validation ROUGE-L" in said and "keeps the old model" in said
    assert (out / "model.safetensors").read_bytes() == (shop.run / "model.safetensors").read_bytes()
    written = alcie.caption(out, [photograph(shop, "00000"), photograph(shop, "00100")])
    assert written[0] == "utter nonsense" and "plain" in written[1]

    assert "to 0.000" in command(*arguments, forced := tmp_path / "forced", "--even-if-worse")[1]
    assert alcie.caption(forced, photograph(shop, "00100")) == ["utter nonsense"]
    monkeypatch.setattr("alcie.training.loop.train", None)
    assert "keeps the old model" in command(*arguments, out)[1]
    assert command(*arguments, forced)[0] == 0 and "updates" in read_json(forced / "manifest.json")


@pytest.mark.parametrize("removed", [["--product", "00004"], ["--domain", "BAG"]])
def test_forgetting_gives_the_run_that_never_saw_it(shop, tmp_path, removed):
    gone = shop.rows["Article"] == "00004" if removed[0] == "--product" else shop.rows["Group"] == "bag"
    never, cache = (
        train(shop, removed[1], shop.rows[~gone]),
        shutil.copytree(shop.root / "cache", tmp_path / "cache"),
    )
    digest = read_csv(shop.run / "held.csv").set_index("id")["digest"]["00004"].encode()
    embedding = alcie.load(shop.run).model.captioner
    embedding = embedding.embeddings[embedding.ids.index("00004")].numpy().tobytes()
    traces = [
        b"no4x",
        b'"00004"',
        b"\n00004,",
        untagged(str(photograph(shop, "00004")))[-300:],
        embedding,
        digest,
    ]

    def found(folder):
        return [any(trace in content for content in contents(folder).values()) for trace in traces]

    assert all(found(shop.run)) and found(cache)[-1]
    status, said = command(
        "forget", shop.run, *removed, "--out", out := tmp_path / "out", "--set", f"cache={cache}"
    )
    assert status == 0 and "never saw it" in said and not any(found(out)) and not found(cache)[-1]
    ours, theirs = (load_file(run / "model.safetensors") for run in (out, never))
    assert all(ours[key].tobytes() == theirs[key].tobytes() for key in theirs)
    assert (out / "held.csv").read_bytes() == (never / "held.csv").read_bytes()
    for file in ("captions.csv", "scores.csv", "controls.csv"):
        ours, theirs = (read_csv(run / file).query("after_domain in ('hat', '')") for run in (out, never))
        assert sorted(ours.to_numpy().tolist()) == sorted(theirs.to_numpy().tolist())
    again = train(shop, f"{removed[1]} again", shop.rows[~gone], cache=cache)
    assert (again / "model.safetensors").read_bytes() == (never / "model.safetensors").read_bytes()


def test_what_cannot_be_done_is_named(shop, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "no product '4'" in command("forget", shop.run, "--product", "4", *out)[1]
    assert "either --product" in command("forget", shop.run, *out)[1]
    every = [part for article in ("00042", "00044", "00046") for part in ("--product", article)]
    assert "no test image left" in command("forget", shop.run, *every, *out)[1]
    assert f"alcie.load('{shop.run}').caption(" in command("export", shop.run, *out)[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["finished", "scoring", "revisions", "data.domains", "parameters.embedder"])
def test_a_manifest_that_lacks_a_key_is_named(shop, tmp_path, key):
    group, _, name = key.rpartition(".")
    file = shutil.copy(shop.run / "manifest.json", tmp_path)
    edit_json(tmp_path / "manifest.json", lambda stored: (stored[group] if group else stored).pop(name))
    status, said = command("caption", tmp_path, photograph(shop, "00000"))
    assert status == 2 and file in said and f"no '{key}'" in said


def test_forgetting_takes_the_product_out_of_the_cached_tables(shop, tmp_path):
    cache, content = tmp_path / "cache", photograph(shop, "00004").read_bytes()
    frame = shop.rows.assign(image=[photograph(shop, one).read_bytes() for one in shop.rows["Article"]])
    earlier = frame.assign(Title=frame["Title"].replace("Borel plain bag no4x", "its first title"))
    holding = [table_file(own, cache) for own in (frame, earlier, frame[4:5][["Title"]].map(str.upper))]
    unrelated = pd.DataFrame({"Article": ["00004"], "Title": ["another shop's"]})
    others = [table_file(own, cache) for own in (frame.drop(index=4), unrelated)]
    command("forget", shop.run, "--product", "00004", "--out", tmp_path / "out", "--set", f"cache={cache}")
    assert not any(file.parent.exists() for file in holding) and all(file.is_file() for file in others)
    images = [file.read_bytes() for file in (cache / "tables/images").iterdir()]
    assert content not in images and len(images) == len(frame) - 1


@pytest.mark.parametrize("lacking", [[], ["Group"]])
def test_forgetting_finds_a_product_under_both_of_its_names(shop, tmp_path, lacking):
    shoes = products(shop.root, range(200, 213)).assign(Group="shoe", sku=lambda rows: "S" + rows["Article"])
    shoes = shoes.assign(split=["train"] * 7 + ["validation", "test"] * 3)
    shoes[:12].to_csv(first := shop.root / "shoes.csv", index=False)
    shoes[12:].assign(sku="S00200", split="train").drop(columns=lacking).to_csv(
        more := shop.root / "more shoes.csv", index=False
    )
    by_sku = {"data.columns.product": "sku"}
    alcie.learn(shop.run, first, "shoes", tmp_path / "first", by_sku)
    alcie.learn(tmp_path / "first", more, None, both := tmp_path / "both", by_sku)
    assert {"S00200", "shoes/S00200"} < set(read_csv(both / "held.csv")["product"])
    for at, name in enumerate(["S00200", "shoes/S00200"]):
        said = command("forget", both, "--product", name, "--out", out := tmp_path / str(at))[1]
        left = b"".join(contents(out).values())
        assert "Gone are 2 photograph" in said and b"no200x" not in left and b"no212x" not in left


@pytest.mark.parametrize(
    ("group", "product", "kept"), [("hat", "new", False), ("", "00047", False), ("bag", "new", True)]
)
def test_an_answer_that_was_not_trained_on_goes_with_its_domain(shop, tmp_path, group, product, kept):
    table = read(shop.filled)[:1].assign(Title="a side view", split="test", Group=group, sku=product)
    table.to_csv(file := shop.filled.with_name("side.csv"), index=False)
    alcie.learn(shop.run, file, None, learned := tmp_path / "learned", {"data.columns.product": "sku"})
    assert len(read_csv(learned / "held.csv")) == 48
    command("forget", learned, "--domain", "hat", "--out", out := tmp_path / "out", "--set", "cache=null")
    assert (b"side view" in b"".join(contents(out).values())) == kept and (out / "held.csv").is_file()


@pytest.mark.parametrize("kind", ["filter", "table"])
def test_a_workbooks_sort_buttons_and_column_spans_take_in_the_added_columns(shop, tmp_path, kind):
    book = openpyxl.Workbook()
    for row in [["Autumn"], ["Article", "Brand", "Title"], ["00100", "Acme"], ["00101", "Cato"]]:
        book.active.append(row)
    if kind == "filter":
        book.active.auto_filter.ref = "A2:C4"
    else:
        book.active.add_table(Table(displayName="Products", ref="A2:C4"))
    span = book.active.column_dimensions["B"]
    span.min, span.max, span.width = 2, 26, 17
    book.save(table := shop.root / f"{kind}.xlsx")
    fill(shop, table, file := tmp_path / "filled.xlsx")
    sheet = openpyxl.load_workbook(file).active
    if kind == "table":
        own = sheet.tables["Products"]
        assert own.ref == "A2:G4" and own.column_names == ["Article", "Brand", "Title", *ADDED]
        assert [column.id for column in own.tableColumns] == list(range(1, 8))
    assert (sheet.auto_filter if kind == "filter" else own.autoFilter).ref == "A2:G4"
    spans = [(own.min, own.max, own.width, own.hidden) for own in sheet.column_dimensions.values()]
    added = [(at, at, width, at == 7) for at, width in enumerate([50, 12, 30, 50], 4)]
    assert spans == [(2, 3, 17, False), *added, (8, 26, 17, False)]


def test_columns_that_were_sorted_apart_are_refused_but_a_copied_row_is_not(shop, edited, tmp_path):
    apart = edited[::-1].reset_index(drop=True).assign(**edited[ADDED])
    apart.to_csv(file := shop.filled.with_name("apart.csv"), index=False)
    status, said = command("learn", shop.run, "--data", file, "--out", tmp_path / "out")
    assert status == 2 and "6 row(s) belong to other products" in said
    copied = edited.copy()
    copied.loc[4, [*ADDED, "Title"]] = [*edited.loc[3, ADDED], "a copied row"]
    copied.to_csv(file, index=False)
    assert given(file)[4] == "a copied row"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, {1: "mine"}),
        ({"suggested": "better"}, {1: "better"}),
        ({"suggested": "better", "Title": "best"}, {1: "best"}),
        ({"suggested": ""}, {1: "mine"}),
        ({"Title": ""}, {}),
    ],
)
def test_an_answer_from_the_page_can_be_edited_in_its_table(shop, tmp_path, edits, expected):
    fill(shop, shop.root / "new.csv", file := tmp_path / "filled.xlsx", {1: "mine"})
    table = read(file)
    table.loc[1, list(edits)] = list(edits.values())
    table.to_csv(saved := tmp_path / "saved.csv", index=False)
    assert given(saved) == expected


def test_a_known_product_keeps_its_name_when_its_table_puts_it_in_a_group(shop, tmp_path):
    known = read_csv(shop.run / "held.csv").query("split == 'train'")["product"].iloc[0]
    later = products(shop.root, range(220, 222)).assign(product_id=[known, "new"], item_group_id=["g1", "g2"])
    later.assign(split="train").to_csv(file := shop.root / "grouped.csv", index=False)
    alcie.learn(shop.run, file, None, tmp_path / "out", {"data.columns.product": "item_group_id"})
    assert list(read_csv(tmp_path / "out/held.csv")["product"][-2:]) == [known, "g2"]


def test_a_filter_on_whole_columns_is_widened(shop, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Article", "Brand", "Title"], ["00100", "Acme"]]:
        book.active.append(row)
    book.active.auto_filter.ref = "A:C"
    book.save(table := shop.root / "columns.xlsx")
    fill(shop, table, file := tmp_path / "filled.xlsx")
    assert openpyxl.load_workbook(file).active.auto_filter.ref == "A:G"


def test_rows_without_an_image_are_not_taken_for_each_other(shop):
    read(shop.root / "new.csv")[:2].assign(Article=["00100", ""]).to_csv(
        table := shop.root / "gap.csv", index=False
    )
    fill(shop, table, file := shop.root / "gap filled.csv")
    rows = read(file)
    rows.loc[1, ["Article", "Title"]] = "00101", "now pictured"
    rows.loc[2, "Brand"] = "Acme"
    rows.to_csv(file, index=False)
    assert given(file) == {1: "now pictured"}
