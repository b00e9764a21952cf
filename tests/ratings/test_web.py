import socket
import threading
import urllib.parse
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from alcie.base import files
from alcie.base.errors import AlcieError
from alcie.base.targets import write_targets
from alcie.ratings import database, ratings, statistics, stimuli, web
from alcie.ratings.database import DIMENSIONS


def test_nothing_is_stored_or_shown_before_consent(study, visitor):
    person = visitor(study)
    assert person.post("/consent", person.form()).status_code == 400
    assert person.post("/consent", person.form(agree="yes", age="3")).status_code == 400
    assert person.post("/answer", person.form(position=1)).status_code == 400
    assert person.client.get("/image/1").status_code == 404
    with database.connect(study) as db:
        assert not db.execute("SELECT * FROM participants").fetchall()


def test_a_double_submission_counts_once_and_the_first_stands(study, visitor):
    person = visitor(study)
    agreement = person.form(agree="yes")
    assert all("Page 1 of" in person.post("/consent", agreement).text for _ in range(2))
    form = person.form()
    for change in ({}, {}, {"fluency-1": 5}, {"choice": 2}, {"comment": "more"}, {"novelty-1": []}, {}):
        page = person.post("/answer", form | change).text
        assert "Page 2 of" in page and ("The first answers stand" in page) == bool(change)
    assert list(ratings.collected(study)["fluency"]) == [3, 3, 3]
    with database.connect(study) as db:
        assert len(db.execute("SELECT * FROM participants").fetchall()) == 1


def test_two_tabs_with_the_same_details_are_not_taken_for_one_person(study, visitor):
    person = visitor(study)
    first, second = person.form(agree="yes"), person.form(agree="yes")
    assert [person.post("/consent", form).status_code for form in (first, second)] == [200, 409]
    name = person.client.application.config["COOKIE"]
    earlier = person.client.get_cookie(name).value
    for _ in range(2):  # A double click: both requests carry the earlier cookie.
        person.client.set_cookie(name, earlier)
        assert person.post("/consent", second | {"new": "yes"}).status_code == 200
    with database.connect(study) as db:
        assert len(db.execute("SELECT * FROM participants").fetchall()) == 2


def test_nobody_joins_while_the_consent_cannot_be_read_and_others_carry_on(study, visitor, caplog):
    joined, joining = visitor(study).consent(), visitor(study)
    form = joining.form(agree="yes")
    (database.folder(study) / "consent.txt").write_bytes("été".encode("cp1252"))
    assert joining.post("/consent", form).status_code == joining.client.get("/").status_code == 503
    assert "save it as UTF-8" in caplog.text
    assert joined.post("/answer", joined.form()).status_code == 200


def test_a_cut_photograph_is_named_and_cannot_be_rated_until_it_is_restored(study, visitor, caplog):
    person = visitor(study).consent()
    for file in (database.folder(study) / "images").iterdir():
        file.write_bytes(file.read_bytes()[:-20])
    assert "photograph had not loaded" in person.post("/answer", person.form()).text
    assert ratings.collected(study).empty and "is damaged" in caplog.text
    with pytest.raises(AlcieError, match="is damaged.*restores it"):
        web.create_app(study)
    stimuli.build(study, images="1")
    assert "Page 2 of" in person.post("/answer", person.form()).text


def test_a_browser_that_blocks_cookies_is_told_so(study, visitor):
    form = visitor(study).form(agree="yes")
    client = web.create_app(study).test_client(use_cookies=False)
    assert "blocks the cookie" in client.post("/consent", data=form).text


def test_a_bad_answer_is_refused_and_the_page_keeps_the_rest(study, visitor):
    person = visitor(study).consent()
    wrong = [{"novelty-2": value} for value in (0, 6, -1, "", "2.5", "٣", "three", [1, 2], [])]
    for change in [*wrong, {"choice": 4}, {"choice": []}, {"comment": "x" * 1001}]:
        response = person.post("/answer", person.form(**change))
        assert response.status_code == 400 and "not saved yet" in response.text
        assert response.text.count(" checked>") >= 12
    for position in (0, 2, 99, "x"):
        assert person.post("/answer", person.form(position=position)).status_code == 400
    assert person.post("/answer", person.form(comment="x" * 100_000)).status_code == 413
    assert ratings.collected(study).empty


def test_nobody_reads_or_changes_anothers_answers(study, visitor):
    first, second = visitor(study).consent(), visitor(study).consent()
    form = first.form(comment="a private remark")
    assert second.post("/answer", form).status_code == 403
    assert visitor(study).post("/answer", form).status_code == 403
    assert "private remark" in first.post("/answer", form | {"choice": []}).text
    assert "private remark" not in second.get("/?refused") + first.get("/")
    first.post("/answer", form)
    assert "private remark" not in first.get("/?refused")
    assert "Page 1 of" in second.get("/") and "private remark" not in second.get("/")
    for url in ("/study.sqlite", "/ratings.csv", "/static/../study.sqlite", "/image/7"):
        assert second.client.get(url).status_code == 404
    first.post("/leave", second.form())
    assert "Page 2 of" in first.get("/")
    first.post("/leave", first.form())
    assert "I agree to take part" in first.get("/")
    assert ratings.collected(study)["participant"].nunique() == 1


def test_orders_are_random_and_nothing_sent_names_a_condition(unbuilt, visitor):
    out = unbuilt
    stimuli.build(out, images="1", paired=True)
    for _ in range(3):
        person = visitor(out).consent()
        for position in range(1, 12):
            for url in ("/", f"/image/{position}"):
                with person.client.get(url) as response:
                    sent = f"{response.headers}{response.data}".lower()
                assert response.status_code == 200
                assert not [w for w in ("random", "diversity", "uncertainty", "early", "late") if w in sent]
            person.post("/answer", person.form())
        assert "Thank you" in person.get("/")
    table = ratings.collected(out)
    assert table.groupby("participant")["image"].agg(tuple).nunique() > 1
    assert table.groupby("strategy")["slot"].nunique().tolist() == [3, 3, 3]


def test_identical_captions_are_rated_once_and_share_the_vote(results, visitor):
    out = results(lambda strategy, after, image: "a bag" if strategy < 2 or image < 16 else "")
    stimuli.build(out, images="1,1,0,0,0,0")
    person = visitor(out).consent()
    for _ in range(2):
        form = person.form(lambda caption, dimension: 4 if caption == "a bag" else 1)
        assert sorted(person.captions) in (["a bag"], ["(no caption)", "a bag"])
        person.post("/answer", form | {"choice": person.captions.index("a bag") + 1})
    ratings.export(out)
    table = ratings.read(ratings.path(out))
    assert list(table.sort_values("phase", kind="stable")["novelty"]) == [4, 4, 4, 4, 4, 1]
    shares = statistics.preferences(table).set_index("label")
    assert shares["mean"].to_dict() == {"random": 50, "diversity": 50, "uncertainty": 0}
    assert set(shares["n"]) == {1}


def test_export_keeps_text_as_text_and_replaces_only_its_own_file(study, visitor):
    with pytest.raises(AlcieError, match="Nobody has answered"):
        ratings.export(study)
    person = visitor(study).consent()
    person.post("/answer", person.form(comment='=1+1\r\n"é"\'); DROP TABLE answers\0'))
    ratings.export(study)
    person.post("/answer", person.form())
    assert "6 rows from 1 participant, 0 finished" in ratings.export(study)
    file = ratings.path(study)
    assert "'=1+1" in file.read_text(encoding="utf-8")
    assert files.read_csv(file)["comment"][0] == '=1+1\n"é"\'); DROP TABLE answers'
    files.write_csv(file, ratings.collected(study).assign(participant="on paper"))
    for target in (file, database.path(study), database.folder(study)):
        with pytest.raises(AlcieError, match="not as ALCIE wrote it"):
            ratings.export(study, target)
    assert "on paper" in file.read_text(encoding="utf-8")


def test_an_export_too_early_to_analyse_can_be_renewed(study, visitor):
    person = visitor(study).consent()
    person.post("/answer", person.form())
    write_targets({ratings.path(study): files.csv_text(ratings.collected(study).assign(checkpoint="early"))})
    with pytest.raises(AlcieError, match="late checkpoint"):
        ratings.read(ratings.path(study))
    assert "3 rows" in ratings.export(study)


def test_a_participant_keeps_their_place_if_the_study_was_rebuilt_while_serving(study, visitor):
    person = visitor(study)
    stimuli.build(study, images="2")
    person.consent().post("/answer", person.form())
    person.client.application = web.create_app(study)
    assert "Page 2 of 12" in person.get("/")


def test_a_busy_port_is_named(study):
    with socket.create_server(("127.0.0.1", 0)) as ours, pytest.raises(AlcieError, match="--port"):
        web.serve(study, port=ours.getsockname()[1])


@pytest.mark.slow
def test_fifty_participants_at_once_lose_nothing(short, serving, participant):
    together = threading.Barrier(50)

    def rating(number, caption, dimension):
        return zlib.crc32(f"{number}{caption}{dimension}".encode()) % 5 + 1

    def take_part(number):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

        def send(url, form=None):
            with opener.open(address + url, form and urllib.parse.urlencode(form).encode(), 120) as response:
                return response.read().decode(errors="replace")

        together.wait(60)
        person = participant(send, send).consent()
        for page in range(3):
            form = person.form(lambda *what: rating(number, *what), comment=number)
            for _ in range(2 if page == 1 else 1):
                send("/answer", form)

    with serving(short) as address, ThreadPoolExecutor(50) as pool:
        list(pool.map(take_part, range(50)))
    table = ratings.collected(short)
    assert table.groupby(["participant", "comment"]).size().tolist() == [3 * 3] * 50
    for row in table.to_dict("records"):
        assert [row[name] for name in DIMENSIONS] == [
            rating(row["comment"], row["caption"], n) for n in DIMENSIONS
        ]
        assert row["preferred"] == (row["slot"] == 1)
