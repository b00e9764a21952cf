"""What a review ends with, and what it refuses to begin with."""

import re
import socket
import threading
from zipfile import ZipFile

import pandas as pd
import pytest
import small_shop
from commands import succeed
from openpyxl import load_workbook
from PIL import Image

import alcie
from alcie.catalogue.correcting import finishing
from alcie.catalogue.correcting.command import until_finished
from alcie.catalogue.review import Reviewer
from alcie.results.approved import read_approved
from alcie.results.verdict import run_verdict

pytestmark = pytest.mark.slow


def table_of(file):
    read = pd.read_excel if file.suffix == ".xlsx" else pd.read_csv
    return read(file, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def kernel(tower, tmp_path_factory):
    root = tmp_path_factory.mktemp("kernel")
    data = {
        "path": small_shop.table(root / "shop.csv", root / "photos", ["top"]),
        "image_root": root / "photos",
    }
    study = alcie.run(alcie.load_parameters("instant", tower | {"data": data, "out": root / "study"}))
    return next((study / "runs").iterdir())


def test_a_workbook_without_captions_ends_filled_and_with_a_run_that_has_learned(visit, photos, tmp_path):
    given = table_of(photos / "new.csv").set_index("id", drop=False)
    given.to_excel(book := photos / "new.xlsx", index=False)
    tab, written = visit(path=book, **{"data.columns.facts": ["brand"]}), {}

    def title(card):
        row = given.loc[card["name"]]
        return written.setdefault(row["id"], f"{row['brand']} {row['category']} no. {len(written)}")

    tab.answer_all(title, 2)
    assert "three products" in tab.finish()["No run"] and not (tmp_path / "out/run").exists()
    tab = visit(path=book, **{"data.columns.facts": ["brand"]})
    tab.answer_all(title, 7)
    outcome, table = tab.finish(), table_of(tmp_path / "out/captions.xlsx").set_index("id", drop=False)
    assert table[list(given)].equals(given)
    assert table.query("review == 'approved'")["caption"].to_dict() == written
    rest = table.drop(index=list(written))
    assert (rest["caption"] == "").all() and len(rest) == 4
    assert all(row.suggested.startswith(f"{row.brand} {row.category}") for row in rest.itertuples())
    run, rows = tmp_path / "out/run", given.loc[list(written)]
    images, facts = [photos / name for name in rows["image"]], rows[["brand"]].to_dict("records")
    assert alcie.load(run).caption(images, facts) == list(written.values())
    assert outcome["Verdict"] == run_verdict(run).text and not list(run.parent.glob(".learning*"))

    later = visit(run, book, tmp_path / "later")
    assert later.get()["counts"]["approved"] == 9
    assert {card["name"] for card in later.answer_all(lambda card: "")} == set(rest["id"])


def test_a_table_that_is_sorted_meanwhile_still_gets_each_caption_in_its_own_row(visit, photos, tmp_path):
    tab = visit(path=(file := photos / "new.csv"))
    (card,) = tab.answer_all(lambda card: "a bag", 1)
    table_of(file)[::-1].to_csv(file, index=False)
    with pytest.raises(alcie.AlcieError, match="new.csv has changed"):
        tab.finish()
    visit(path=file).finish()
    assert table_of(tmp_path / "out/captions.csv").query("caption == 'a bag'")["id"].tolist() == [
        card["name"]
    ]


def test_a_table_from_caption_keeps_what_was_approved_in_it_and_a_shops_own_words_come_first(
    visit, kernel, photos, tmp_path
):
    table_of(photos / "new.csv").assign(caption=["our own"] + [""] * 12).to_csv(
        photos / "own.csv", index=False
    )
    succeed("caption", kernel, photos / "own.csv", "--to", filled := tmp_path / "filled.csv")
    table = table_of(filled)
    table.loc[7, "caption"], table.loc[1, "review"] = "a woolly hat", "ok"
    table.to_csv(filled, index=False)
    cards = {card["name"]: card for card in visit(kernel, filled).answer_all(lambda card: "")}
    assert len(cards) == 11 and not {"007", "001"} & {*cards} and cards["008"]["suggested"] == "a woolly hat"
    assert {name: card["earlier"] for name, card in cards.items() if card["earlier"]} == {"000": "our own"}


def test_a_kernel_run_first_suggests_what_caption_does_and_then_learns(visit, kernel, photos, tmp_path):
    Image.new("RGB", (40, 40), "white").save(photos / "blank.png")
    before, tab = small_shop.contents(kernel), visit(kernel)
    assert tab.get()["verdict"] == run_verdict(kernel)._asdict()
    cards = tab.answer_all(lambda card: "")
    plain = alcie.load(kernel).review([photos / card["name"] for card in cards])
    columns = ["suggested", "confidence", "review"]
    assert pd.DataFrame(cards)[columns].to_dict("records") == plain[columns].to_dict("records")
    assert tab.client.get(f"/photographs/{cards[0]['similar'][0]['key']}?small").mimetype == "image/jpeg"

    one, other, *_ = (card for card in cards if "hat" in card["name"])
    tab.answer("=a woolly hat", one)
    taught = tab.get(key=other["key"])["card"]
    assert taught["suggested"] == "=a woolly hat" and "unlike" not in taught["review"]
    tab.finish()
    assert "'=a woolly hat" in (tmp_path / "out/captions.csv").read_text()
    assert (
        alcie.caption(tmp_path / "out/run", [photos / one["name"], photos / other["name"]])
        == ["=a woolly hat"] * 2
    )
    assert small_shop.contents(kernel) == before

    tab = visit(kernel)
    tab.answer("a felt hat", tab.get(key=one["key"])["card"])
    tab.finish()
    assert alcie.caption(tmp_path / "out/run", photos / other["name"]) == ["a felt hat"]


def test_a_stored_photograph_takes_its_correction_in_place_of_its_caption(visit, kernel):
    tab = visit(kernel, kernel.parents[2] / "photos")
    cards = tab.answer_all(lambda card: "")
    tab.post("again")
    stored, other = next((one, card) for card in cards for one in card["similar"])
    tab.answer("a blouse", tab.get(key=stored["key"])["card"])
    assert tab.get(key=other["key"])["card"]["similar"][0]["caption"] == "a blouse"
    tab.undo()
    assert tab.get(key=other["key"])["card"] == other


def test_a_trained_run_collects_the_answers_for_one_update(visit, photos, tmp_path, monkeypatch):
    run = small_shop.train(tmp_path / "shop")
    cards = visit(run).answer_all(lambda card: "")
    ranks = [(-len(card["doubts"]), card["confidence"]) for card in cards]
    assert ranks == sorted(ranks) and len(set(ranks)) > 1
    with monkeypatch.context() as patch:
        patch.delattr(Reviewer, "review")  # A restart captions nothing again.
        tab = visit(run)
    tab.post("again")
    assert tab.answer("a red bag")["card"] == cards[1]
    tab.finish()
    assert alcie.caption(tmp_path / "out/run", photos / cards[0]["name"]) == ["a red bag"]


def test_after_a_failed_ending_the_review_goes_on_and_an_edited_table_is_never_replaced(
    visit, kernel, tmp_path, monkeypatch
):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    class Enough(threading.Event):
        def clear(self):
            super().clear()
            raise InterruptedError

    tab, table = visit(kernel), tmp_path / "out/captions.csv"
    tab.answer("a bag")
    monkeypatch.setattr(finishing, "teach", full)
    tab.review.finishing = Enough()
    tab.post("finish")
    with pytest.raises(InterruptedError):
        until_finished(tab.review, tab.ending)
    assert "is written, but nothing was learned: The disk is full" in tab.get()["problem"]
    assert tab.answer("a hat")["problem"] == ""
    table.write_text(edited := table.read_text().replace("a bag", "my bag"))
    for attempt in (tab.finish, lambda: visit(kernel)):
        with pytest.raises(alcie.AlcieError, match="someone's work. Move it away"):
            attempt()
    assert table.read_text() == edited


def test_what_cannot_work_is_refused_before_the_page_opens(refused, visit, kernel, photos, tmp_path):
    def why(run=kernel, path=photos, out=tmp_path / "new", port=0):
        return refused("review", run, path, "--out", out, "--port", port)

    assert "no run's folder results/typo" in why("results/typo")
    assert "Only one run of the kind kernel" in why("tiny")
    assert "holds no review" in why(out=photos)
    assert "only read" in why(out=kernel / "inside")
    assert "missing" in why(path=photos / "absent.png")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in why(port=taken.getsockname()[1])
    assert not (tmp_path / "new").exists()
    visit(kernel, out=tmp_path / "used").answer("a bag")
    visit(kernel, prepare=False)
    assert "other photographs" in why(path=kernel.parents[2] / "photos", out=tmp_path / "used")
    assert "second tab" in why(out=tmp_path / "out")
    assert "what this review writes" in why(path=tmp_path / "out/captions.csv", out=tmp_path / "out")


def test_a_workbook_whose_paths_and_facts_are_formulas_is_learned(visit, photos, tmp_path):
    given = table_of(photos / "new.csv")
    formulas = given.assign(**{name: '="' + given[name] + '"' for name in ("image", "brand")})
    formulas.to_excel(unsaved := tmp_path / "unsaved.xlsx", index=False, engine="openpyxl")
    with ZipFile(unsaved) as parts, ZipFile(book := photos / "new.xlsx", "w") as saved:
        for name in parts.namelist():  # A spreadsheet saves each formula with its value.
            cell, valued = rb'><f>"([^"]*)"</f><v ?/?>(?:</v>)?', rb' t="str"><f>"\1"</f><v>\1</v>'
            saved.writestr(name, re.sub(cell, valued, parts.read(name)))
    tab = visit(path=book, **{"data.columns.facts": ["brand"]})
    names = [card["name"] for card in tab.answer_all(lambda card: f"thing {card['name']}", 6)]
    assert "The run" in tab.finish()
    approved = read_approved(tmp_path / "out/run")
    brands = given.set_index("id")["brand"]
    assert dict(zip(approved["caption"], approved["facts"], strict=True)) == {
        f"thing {name}": f'{{"brand": "{brands[name]}"}}' for name in names
    }
    assert load_workbook(tmp_path / "out/captions.xlsx").active["B2"].value == '="bag0.png"'


def test_products_that_share_a_photograph_keep_their_own_words(visit, kernel, photos, tmp_path):
    rows = {"id": [*"abcd"], "image": ["bag0.png"] * 2 + ["hat0.png"] * 2}
    given = pd.DataFrame(rows | {"caption": ["small tote", "large tote", "", "a cap"]})
    given.to_csv(file := photos / "sizes.csv", index=False)
    tab = visit(kernel, file)
    assert len(tab.answer_all(lambda card: card["earlier"].title())) == 3
    tab.finish()
    expected = ["Small Tote", "Large Tote", "A Cap", "A Cap"]
    assert list(table_of(filled := tmp_path / "out/captions.csv")["caption"]) == expected
    tab = visit(kernel, filled, tmp_path / "again")
    assert not tab.get()["card"] and "The run" in tab.finish()
    assert list(table_of(tmp_path / "again/captions.csv")["caption"]) == expected


def test_a_table_that_contradicts_the_runs_approval_is_asked_about(visit, kernel, photos, tmp_path):
    given = table_of(photos / "new.csv")[:3]
    given.to_csv(file := photos / "three.csv", index=False)
    tab = visit(kernel, file)
    tab.answer_all(lambda card: f"bag {card['name']}")
    tab.finish()
    given.assign(caption=["newer words", "bag 001", ""]).to_csv(file, index=False)
    tab = visit(tmp_path / "out/run", file, tmp_path / "later")
    assert [card["earlier"] for card in tab.answer_all(lambda card: card["earlier"])] == ["newer words"]
    tab.finish()
    assert list(table_of(tmp_path / "later/captions.csv")["caption"]) == ["newer words", "bag 001", "bag 002"]


def test_a_table_that_still_has_the_corrected_caption_does_not_undo_the_correction(
    visit, kernel, photos, tmp_path
):
    table_of(photos / "new.csv")[:2].assign(caption=["old a", "old b"]).to_csv(
        file := photos / "stale.csv", index=False
    )
    tab = visit(kernel, file)
    tab.answer_all(lambda card: card["earlier"].replace("old", "my"))
    tab.finish()
    tab = visit(run := tmp_path / "out/run", file, tmp_path / "later")
    assert not tab.get()["card"] and "already" in tab.finish()["No run"]
    assert list(table_of(tmp_path / "later/captions.csv")["caption"]) == ["my a", "my b"]
    table_of(file).assign(caption=["old a", "newer b"]).to_csv(file, index=False)
    alcie.learn(run, file, None, tmp_path / "learned")
    assert sorted(read_approved(tmp_path / "learned")["caption"]) == ["my a", "newer b"]
    assert "old a" not in set(table_of(tmp_path / "learned/held.csv")["caption"])


@pytest.mark.parametrize(("first", "then"), [([0, 1], [0]), ([0, 1], [1]), ([0], [1, 0])])
def test_an_answer_stays_with_its_row_when_one_with_its_photograph_comes_or_goes(
    visit, kernel, photos, tmp_path, first, then
):
    rows = pd.DataFrame({"id": [*"ab"], "image": "bag0.png", "caption": ["small tote", "large tote"]})
    rows.loc[first].to_csv(file := photos / "siblings.csv", index=False)
    visit(kernel, file).answer_all(lambda card: f"my {card['earlier']}")
    rows.loc[then].to_csv(file, index=False)
    tab = visit(kernel, file)
    asked = tab.answer_all(lambda card: f"my {card['earlier']}")
    assert [card["name"] for card in asked] == [rows["id"][row] for row in then if row not in first]
    tab.finish()
    assert list(table_of(tmp_path / "out/captions.csv")["caption"]) == list("my " + rows["caption"][then])
