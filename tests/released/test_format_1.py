"""Format 1 opens whole. Newly trained numbers are not compared with stored ones: processors round differently."""

import http.cookiejar
import json
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
from stored_folders import contents, scored, table, unchanged

import alcie
from alcie.data.drawn import draw

pytestmark = pytest.mark.slow

MODELS = ("blip2", "ofa")
STEPS = 4
"""In a phase: two epochs of two batches."""
BUILT_IN = ["--set", "strategies=[diversity, none]"]


@pytest.mark.parametrize("strategies", [BUILT_IN, []], ids=["built in", "with a user's own"])
def test_a_finished_study_is_not_trained_again(stored, command, steps, strategies):
    out = stored / "finished"
    before, scores = contents(out / "runs"), table(out / "scores.csv")
    command("run", "study.yaml", "--out", out, *strategies)
    assert not steps and contents(out / "runs") == before
    assert table(out / "scores.csv").equals(scores.assign(order=1)) and not (out / "edited").exists()
    assert "6 finished" in command("status", out)


def test_a_stopped_study_repeats_no_step(stored, command, steps):
    out = stored / "stopped"
    assert len(list(out.glob(".first_phases/*/checkpoint.safetensors"))) == len(MODELS)
    for model in MODELS:
        for strategy, left in (("diversity", 1), ("none", STEPS)):  # `none` takes the stored first phase.
            steps.clear()
            command("run", "study.yaml", "--out", out, *BUILT_IN, "--model", model, "--strategy", strategy)
            assert len(steps) == left, (model, strategy)
            resumed, whole = (
                study / "runs" / f"{model}-{strategy}-42" for study in (out, stored / "finished")
            )
            counts = ["after_domain", "steps", "samples", "replay_events", "replayed", "buffer_size"]
            assert table(resumed / "phases.csv")[counts].equals(table(whole / "phases.csv")[counts])
            first = [
                table(run / "captions.csv").query("after_domain == 'accessories'") for run in (resumed, whole)
            ]
            assert len(first[0]) and first[0].equals(first[1])
    assert "4 finished" in command("status", out)


def test_a_finished_study_gains_a_seed_a_strategy_and_a_metric(stored, command, steps):
    out = stored / "finished"
    before, had = contents(out / "runs"), scored(out)
    run = ["run", "study.yaml", "--out", out, *BUILT_IN]
    command(*run, "--model", "ofa", "--strategy", "none", "--seed", 7)
    command(*run, "--model", "blip2", "--strategy", "random")
    assert scored(out) == had | {("ofa", "none", 7), ("blip2", "random", 42)}
    command(*run, "--set", "metrics=[rouge_l, bleu4]", "--model", "ofa", "--strategy", "diversity")
    assert set(table(out / "runs" / "ofa-diversity-42" / "scores.csv")["metric"]) == {"rouge_l", "bleu4"}
    assert len(steps) == 2 * 2 * STEPS
    assert unchanged(
        {
            file: content
            for file, content in before.items()
            if "ofa-diversity-42" not in file.parts or file.name in ("model.safetensors", "captions.csv")
        }
    )


def test_a_study_keeps_captions_that_are_now_cleaned_while_its_table_stays_the_same(
    stored, command, attempt, monkeypatch
):
    """No archive has such a study, so today's code stands in for 46919ba, without its cleaning of captions."""
    rows, file, out = table(stored / "tops/shop.csv"), stored / "tops/markup.csv", stored / "markup"
    rows.loc[1, "caption"] = rows["caption"][0]  # Two views then differ in their paths alone.
    rows.assign(caption=rows["caption"] + " &amp; more", id="one").to_csv(file, index=False)
    run = ["run", "study.yaml", "--out", out, "--model", "blip2", "--set", "strategies=[random, none]"]
    run += [
        "--set",
        f"data={{path: {file}, domains: {{tops: [tops]}}}}",
        "--set",
        "models.blip2.lose_letters=true",
    ]
    with monkeypatch.context() as patch:
        patch.setattr("alcie.data.source.clean_cells", lambda cells, former: (cells, []))
        command(*run, "--strategy", "random")
    manifest = out / "runs/blip2-random-42/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 1}))
    listed = table(out / "data/catalogue.csv")
    command(*run)
    assert scored(out) == {("blip2", "random", 42), ("blip2", "none", 42)}
    assert listed["caption"].str.endswith("&amp; more").all() and table(out / "data/catalogue.csv").equals(
        listed
    )
    assert "split_seed = 0, not 5" in attempt(*run, "--set", "data.split_seed=5")[2]
    file.write_text(file.read_text().replace("more", "less", 1))
    assert "other data" in attempt(*run)[2]


def test_a_finished_study_is_reported_with_its_ratings(stored, command):
    out = stored / "finished"
    before = contents(out)
    command("study", "export", out)
    assert (out / "user_study" / "ratings.csv").read_bytes() == (stored / "exported.csv").read_bytes()
    command("report", out, "--out", stored / "report")
    page = (stored / "report" / "report.html").read_text(encoding="utf-8")
    assert "longest" in page.lower() and "2 participants, 4 images" in page
    results = alcie.load_results(out)
    assert list(results.domains) == ["accessories", "bottoms"] and len(results.gather("phases.csv")) == 6 * 2
    assert unchanged(before)


@pytest.mark.parametrize("name", ["finished/runs/ofa-none-42", "finished/runs/blip2-longest-42", "taught"])
def test_a_stored_run_writes_the_captions_that_it_wrote(stored, command, name):
    run = stored / name
    rows = table(run / "captions.csv")
    rows = rows[(rows["after_domain"] == rows["after_domain"].iloc[-1]) & (rows["test_domain"] != "shoes")]
    designs = table(run / "held.csv").set_index("id")["image"]
    images = [stored / f"{image}.png" for image in rows["id"]]
    for image in images:
        draw(designs[image.stem].removeprefix("drawn:")).save(image)
    captions = alcie.caption(run, images)
    assert (rows["caption"] != "").any() and (
        rows["caption"] == captions
    ).mean() >= 0.75  # Near ties may flip.
    assert command("caption", run, images[0]) == f"{images[0]}\t{captions[0]}\n"


@pytest.mark.parametrize(
    ("name", "domains"),
    [("finished/runs/ofa-longest-42", []), ("finished/runs/ofa-diversity-42", []), ("taught", ["shoes"])],
)
def test_a_stored_run_learns_one_more_domain(stored, name, domains):
    run, before = stored / name, contents(stored / name)
    scores = alcie.learn(
        run, "tops/shop.csv", "tops", stored / "more", trust_code="longest" in name
    ).set_index("domain")
    old = (
        table(run / "scores.csv").query("split == 'test'").groupby("test_domain", sort=False)["score"].last()
    )
    assert list(scores.index) == ["accessories", "bottoms", *domains, "tops"]
    assert list(scores["before"][old.index]) == pytest.approx(list(old))
    assert table(stored / "more" / "phases.csv")["replayed"].iloc[-1] > 0
    assert unchanged(before)


def test_a_taught_run_is_not_taught_again(stored, command, steps):
    before, parent = contents(stored / "taught"), stored / "finished" / "runs" / "blip2-diversity-42"
    printed = command(
        "learn", parent, "--data", "shoes/shop.csv", "--domain", "shoes", "--out", stored / "taught"
    )
    assert "shoes" in printed and not steps
    assert unchanged({file: content for file, content in before.items() if file.suffix != ".json"})


def lost(old, new, key=""):
    """The dotted keys of `old` that `new` lacks, or holds with another value."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key}: {old!r} is now {new!r}"]
    return [line for name in old for line in lost(old[name], new.get(name, "(gone)"), f"{key}.{name}")]


def test_a_copy_of_each_released_profile_means_what_it_meant(stored):
    files = sorted((stored / "profiles").glob("*.yaml"))
    assert len(files) == 8
    for file in files:
        old = json.loads(file.with_suffix(".json").read_text())
        assert not lost(old, alcie.load_parameters(file).model_dump(mode="json")), file.name
        assert alcie.load_parameters(file.stem).name == old["name"]


def test_a_selection_sees_all_that_it_saw(stored):
    seen = []

    def reads_everything(batch: alcie.Batch, k, offset):
        arrays = [batch.ids, batch.losses, batch.lengths, batch.draws, batch.entropies, batch.embeddings]
        seen.append({len(array) for array in arrays})
        scores = batch.rng.random(len(batch.ids)) + offset
        return batch.top(scores, k), scores

    strategy = {"label": "all", "selection": reads_everything, "arguments": {"offset": 1}}
    parameters = alcie.load_parameters("study.yaml", {"out": stored / "new", "strategies": [strategy]})
    assert alcie.run(parameters, models=["ofa"], strategies=["all"], seeds=[42], redo=False) == stored / "new"
    assert seen and all(sizes == {4} for sizes in seen)


def test_a_participant_comes_back_and_every_route_answers(stored, command):
    out = stored / "finished"
    shutil.rmtree(out / "user_study" / "images")
    strategies = [word for name in ("diversity", "none", "longest") for word in ("--strategy", name)]
    command("study", "build", out, *strategies, "--images", 2)  # The same stimuli, so the answers stay.
    jar, routes = http.cookiejar.CookieJar(), set()
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(jar)
    )
    opener.addheaders = [("Cookie", "=".join(json.loads((stored / "cookie.json").read_text())))]

    def send(url, form=None):
        routes.add(f"{'POST' if form else 'GET'} {re.sub(r'[0-9]+', '<int:position>', url)}")
        with opener.open(address + url, form and urllib.parse.urlencode(form).encode(), 60) as response:
            return response.read().decode(errors="replace")

    def check(page):
        return {"check": re.search(r'name="check" value="(\w+)"', page)[1]}

    serve = [sys.executable, "-m", "alcie", "study", "serve", out, "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().rstrip("/")
            page = send("/")
            opener.addheaders = []
            assert "Page 2 of 4" in page and "JFIF" in send("/image/2")
            form = dict.fromkeys(re.findall(r'type="radio" name="([\w-]+)"', page), 1) | {"position": 2}
            assert "Page 3 of 4" in send("/answer", form | check(page))
            page = send("/leave", check(page))
            assert "Page 1 of 4" in send("/consent", check(page) | {"agree": "yes"})
        finally:
            server.kill()
    assert routes == {"GET /", "GET /image/<int:position>", "POST /answer", "POST /consent", "POST /leave"}
    command("study", "export", out, "--to", stored / "now.csv")
    old, new = ((stored / name).read_text(encoding="utf-8") for name in ("exported.csv", "now.csv"))
    assert new.startswith(old) and new.count("\n") == old.count("\n") + 3
