"""The page's routes, from no captions at all, with a tiny random tower."""

import io
from pathlib import Path

import pytest
from PIL import Image

from alcie.catalogue.correcting import reviewing
from alcie.catalogue.correcting.answers import FILE, Answers
from alcie.catalogue.correcting.learner import Learner
from alcie.data.cells import LONGEST_CAPTION


def kind(card):
    return Path(card["name"]).stem.rstrip("0123456789")


def title(card):
    return f"a fine {kind(card)}"


def stored(tmp_path):
    return [answer.caption for answer in Answers(tmp_path / "out" / FILE).history]


def test_one_caption_of_each_kind_is_asked_for_first_and_then_suggested_for_the_rest(visit):
    cards = visit().answer_all(title)
    assert sorted(map(kind, cards[:3])) == ["bag", "hat", "scarf"] and kind(cards[0]) == "bag"
    assert cards[0]["suggested"] == "" and cards[0]["similar"] == [] and len(cards) == 13
    assert [card["suggested"] for card in cards[3:]] == list(map(title, cards[3:]))
    assert all(card["similar"][0]["caption"] == title(card) for card in cards[3:])


def test_undo_and_a_restart_each_give_back_the_very_same_page(visit, tmp_path):
    tab = visit()
    tab.answer_all(title, 2)
    before, waiting = tab.get(), tab.get("upcoming")
    tab.answer("  a   wrong\none ")
    assert stored(tmp_path)[-1] == "a wrong one" and tab.get("upcoming") != waiting
    assert tab.undo() == before and tab.get("upcoming") == waiting and len(stored(tmp_path)) == 2
    again = visit()
    assert again.get() == before and again.get("upcoming") == waiting
    again.undo()
    assert again.undo()["card"]["suggested"] == ""


def test_a_skip_teaches_nothing_and_can_be_gone_through_again(visit):
    tab = visit()
    cards = tab.answer_all(lambda card: "")
    assert {card["suggested"] for card in cards} == {""}
    assert tab.get()["stage"] == "answered" and tab.get()["counts"]["skipped"] == 13
    assert tab.post("again")["card"] == cards[0]
    assert list(tab.finish()) == ["The table", "No run"]


def test_an_earlier_answer_is_found_and_changed_and_undo_brings_it_back(visit):
    tab = visit()
    tab.answer_all(title, 3)
    (found,) = tab.get("answers", text="FINE HAT")["latest"]
    tab.answer("a cap", tab.get(key=found["key"])["card"])
    assert {card["suggested"] for card in tab.answer_all(lambda card: "") if kind(card) == "hat"} == {"a cap"}
    tab.post("again")
    assert tab.undo()["card"]["caption"] == "a fine hat"


def test_a_tab_replaces_or_undoes_only_what_it_has_seen(visit, tmp_path):
    tab = visit()
    card = tab.get()["card"]
    last = tab.answer("from one tab", card)["last"]
    tab.answer("from one tab", card)  # A repeat, after a lost reply.
    tab.answer("", card)
    refusal = tab.answer("from the other", card, 409)
    assert "from one tab" in refusal["problem"] and stored(tmp_path) == ["from one tab"]
    tab.answer("from the other", refusal["state"]["card"])
    tab.undo(last, 409)
    assert stored(tmp_path) == ["from one tab", "from the other"]
    tab.post("finish")
    tab.answer("too late", card, 409)


def test_an_answer_that_cannot_be_stored_is_neither_confirmed_nor_learned(visit, tmp_path):
    tab = visit()
    before = tab.get()
    (tmp_path / "out" / FILE).unlink()
    assert FILE in tab.answer("a bag", status=422)["problem"]
    assert tab.get() == before and not (tmp_path / "out" / FILE).exists()


def test_an_old_tab_can_answer_while_a_restart_is_still_preparing(visit):
    card = visit().get()["card"]
    tab = visit(prepare=False)
    assert tab.answer("a fine bag", card)["stage"] == "preparing"
    tab.review.prepare()
    assert tab.get()["card"]["suggested"] == "a fine bag"


def test_answering_begins_before_every_photograph_has_been_looked_at(visit, monkeypatch):
    tab, prepare, seen = visit(prepare=False), Learner.prepare, []

    def look(self, photographs):
        seen.append(tab.get()["stage"])
        tab.answer_all(title)
        prepare(self, photographs)

    monkeypatch.setattr(reviewing, "BATCH", 3)
    monkeypatch.setattr(reviewing, "PATIENCE", 0)
    monkeypatch.setattr(Learner, "enough", 6)
    monkeypatch.setattr(Learner, "prepare", look)
    tab.review.prepare()
    assert seen == ["preparing", "preparing", "reviewing", "reviewing", "reviewing"]
    assert len(tab.answer_all(title)) == 1 and tab.get()["counts"]["approved"] == 13


def test_answers_follow_a_renamed_file_and_wait_for_one_that_is_gone(visit, photos, tmp_path):
    renamed, gone = (photos / card["name"] for card in visit().answer_all(title, 2))
    renamed.rename(photos / "renamed.png")
    gone.rename(tmp_path / "aside.png")
    (photos / "broken.png").write_text("no picture")
    state = (tab := visit()).get()
    assert tab.review.left_out.startswith("1 saved caption(s)")
    assert state["counts"]["approved"] == 1 and state["last"]["name"].endswith("renamed.png")
    assert "broken.png is damaged" in state["unreadable"]["first"][0]
    (tmp_path / "aside.png").rename(gone)
    assert visit().get()["counts"]["approved"] == 2


def test_after_a_fact_changes_its_caption_is_offered_for_another_look(visit, photos):
    table, facts = photos / "new.csv", {"data.columns.facts": ["brand"]}
    (card,) = visit(path=table, **facts).answer_all(lambda card: "a bag", 1)
    table.write_text(table.read_text().replace("Arno", "Arna").replace("Bexa", "Bexo"))
    cards = visit(path=table, **facts).answer_all(lambda card: "")
    assert {one["name"]: one["earlier"] for one in cards if one["earlier"]} == {card["name"]: "a bag"}


def test_only_its_own_tabs_are_answered(visit, tmp_path):
    tab = visit()
    card = tab.get()["card"]
    body = {name: card[name] for name in ("key", "seen", "suggested", "confidence", "review")} | {
        "caption": "x"
    }
    hosts = [
        "shop.example",
        "localhost.shop.example",
        "127.0.0.1.shop.example:8001",
        "shop.example#localhost",
    ]
    origins = ["http://shop.example", "null", "http://localhost:9", "https://localhost"]
    for headers in [
        *({"Host": host} for host in hosts),
        *({"Origin": origin} for origin in origins),
        *({"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")),
    ]:
        for path in ("/", "/static/page.js", "/api/state", f"/photographs/{card['key']}"):
            assert tab.client.get(path, headers=headers).status_code == 403, (headers, path)
        assert tab.client.post("/api/answer", json=body, headers=headers).status_code == 403
    assert tab.client.post("/api/finish", data={"form": "field"}).status_code == 415
    assert tab.client.get("/api/finish").status_code == 405
    assert stored(tmp_path) == [] and tab.get()["stage"] == "reviewing"
    own = {"Host": "127.0.0.1:9", "Origin": "http://127.0.0.1:9", "Sec-Fetch-Site": "same-origin"}
    response = tab.client.post("/api/answer", json=body, headers=own)
    assert (
        stored(tmp_path) == ["x"] and "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    )


def test_only_the_pixels_of_a_listed_photograph_are_served(visit, photos):
    with (photos / "bag0.png").open("ab") as file:
        file.write(b"private note")
    tab = visit()
    key = next(card["key"] for card in tab.answer_all(lambda card: "") if card["name"].endswith("bag0.png"))
    content = tab.client.get(f"/photographs/{key}").data
    assert Image.open(io.BytesIO(content)).size == (48, 64) and b"private note" not in content
    others = ["bag0.png", "..%2Fnew.csv", str(photos / "bag0.png"), key[:-1], f"../{FILE}"]
    for path in [*(f"/photographs/{name}" for name in others), "/static/../web.py", f"/{FILE}"]:
        assert tab.client.get(path, follow_redirects=True).status_code == 404, path
    (photos / "hat0.png").replace(photos / "bag0.png")
    assert "has changed" in tab.client.get(f"/photographs/{key}").json["problem"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"caption": "x" * (LONGEST_CAPTION + 1)}, 422),
        ({"caption": "x" * 30 * LONGEST_CAPTION}, 413),
        ({"caption": "\ud800"}, 400),
        ({"caption": ["x"]}, 400),
        ({"confidence": float("nan")}, 400),
        ({"key": "other"}, 422),
    ],
    ids=["long", "huge", "no Unicode", "no text", "no number", "not listed"],
)
def test_a_bad_answer_is_refused_with_a_reason(visit, tmp_path, change, status):
    tab = visit()
    card = tab.get()["card"] | {"caption": "x"} | change
    assert tab.answer(card["caption"], card, status)["problem"] and stored(tmp_path) == []
