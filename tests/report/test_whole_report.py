"""A study shaped like the thesis's. `simulated.write_study` says why each expected number is right."""

import re

import pytest
from bs4 import BeautifulSoup
from PIL import Image
from report.thesis_numbers import FIGURES, TABLES

from alcie.base.files import read_csv
from alcie.report.exhibits import saved

pytestmark = pytest.mark.slow

# Over seeds 1 and 2: the score just after learning, and later scores by strategy. The floor is 0.2.
FRESH, SPREAD = 0.615, 0.005 * 2**0.5
LATER = {"none": 0.255, "random": 0.415, "random_unbounded": 0.455}


@pytest.fixture
def data(whole_study):
    def read(name, **wanted):
        table = read_csv(whole_study / "figures" / f"{name}.csv")
        return (
            table.query(" and ".join(f"{key} == {value!r}" for key, value in wanted.items()))
            if wanted
            else table
        )

    return read


@pytest.fixture
def markdown(whole_study):
    return lambda name: re.sub(" +", " ", (whole_study / "figures" / f"{name}.md").read_text("utf-8"))


@pytest.mark.parametrize("name", TABLES)
def test_a_table_comes_in_three_formats_that_name_its_source(whole_study, name):
    for suffix in ("csv", "md", "tex"):
        text = (whole_study / "figures" / f"{name}.{suffix}").read_text("utf-8")
        assert "simulated numbers (synthetic), split by product" in text
        assert name == "table_5_1" or "is simulated: seeds 1, 2." in text or "is simulated: seed 1." in text


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_comes_with_its_numbers(whole_study, data, name):
    with Image.open(whole_study / "figures" / f"{name}.png") as image:
        assert image.width > 1000 and len(set(image.convert("L").tobytes())) > 20
    assert (whole_study / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "(synthetic)" in data(name)["source"][0]


def test_a_score_table_shows_test_means_with_spread_retention_and_the_better_of_a_pair(markdown):
    row = "| Bags | 0.615±0.007 | 0.615±0.007 | 0.415±0.007 <sub>(67%)</sub> | **0.455**±0.007 <sub>(74%)</sub> |"
    assert row in markdown("table_5_5")
    assert "| Tops | | | | | 0.615±0.007 | 0.615±0.007 |" in markdown("table_5_5")


@pytest.mark.parametrize(("strategy", "later"), LATER.items())
def test_the_summaries_and_their_figures(data, strategy, later):
    def one(name, *columns, **wanted):
        return data(name, model="ofa", strategy=strategy, **wanted)[list(columns)].squeeze(axis=0).tolist()

    acc, lost, kept, above = (
        (2 * later + FRESH) / 3,
        FRESH - later,
        later / FRESH,
        (later - 0.2) / (FRESH - 0.2),
    )
    assert one("summary_rouge_l", "ACC", "BWT", "FM", "AF") == pytest.approx([acc, -lost, lost, lost])
    assert one("figure_5_2", "ACC", "ACC_sd", "seeds") == pytest.approx([acc, SPREAD, 2])
    assert one("figure_5_3", "AF", "AF_sd") == pytest.approx([lost, 0])
    shares = pytest.approx([kept, above])
    assert one("headline", "retention", "adjusted_retention", metric="rouge_l") == shares
    assert one("figure_5_4", "retention", "adjusted_retention", metric="bleu4", after_domain="tops") == shares
    assert one("learning", "score", "phase", after_domain="shoes") == pytest.approx([(later + FRESH) / 2, 1])


def test_figures_4_2_and_5_5_come_from_the_recorded_buffers(data):
    assert list(data("figure_4_2", strategy="random")["stored"]) == [12, 0, 0, 6, 6, 0, 4, 4, 4]
    assert "none" not in set(data("figure_4_2")["strategy"])
    points = data("figure_5_5", model="blip2", metric="bleu4")
    assert list(points["megabytes"]) == pytest.approx([12 * 0.005, 36 * 0.005])
    assert list(points["retention"]) == pytest.approx([0.415 / FRESH, 0.455 / FRESH], abs=1e-3)


def test_the_cost_of_a_strategy_leaves_out_what_all_pay_alike(data):
    cost = data("cost", model="ofa").set_index("strategy").loc[["none", "hybrid"]]
    assert cost[["training_time", "relative", "captioning"]].to_numpy().tolist() == [
        [10, 1, 100],
        [15, 1.5, 100],
    ]


def test_controls_memory_and_replay(data, markdown):
    controls = data("controls_none", model="ofa", test_domain="bags").squeeze()
    expected = {"just_learned": FRESH, "final": 0.255, "constant": 0.3, "shuffled": FRESH / 2}
    expected |= {"nearest_neighbour": 0.7, "wrong_domain": 0.2}
    assert {name: controls[name] for name in expected} == pytest.approx(expected)
    assert "| 0.700±0.000 | 0.200±0.000 | yes |" in markdown("controls_none")
    last = data("memory_random", model="ofa", after_domain="tops")
    assert last[["replayed", "buffer_size", "stored_bags"]].squeeze().tolist() == [10, 12, 4]
    assert data("claims_7_replay", strategy="random")["per_hundred_new"].tolist() == [0.5, 12.5]


def test_the_set_up_tables(data):
    statistics = dict(data("table_5_1")[["Statistic", "Value"]].to_numpy())
    assert (statistics["Total images (experimental)"], statistics["Test images per domain"]) == ("96", "8")
    assert list(data("leakage")["test_captions_seen"]) == [0.25] * 3
    settings = dict(data("table_4_1")[["Hyperparameter", "OFA"]].to_numpy())
    assert (settings["Memory capacity"], settings["Warm-up"]) == ("12", "10% of a phase")


def test_examples_are_the_run_s_own_captions_of_that_phase(whole_study, markdown):
    row = "| ![](table_5_14-1.png) | Shoes → Tops | a red thing random 2 | a red thing random\\_unbounded 2 |"
    assert row in markdown("table_5_14")
    assert "| No memory | a red thing none 0 | a red thing none 1 | a red thing none 2 |" in markdown(
        "table_5_16"
    )
    with Image.open(whole_study / "figures/table_5_14-1.png") as image:
        assert image.getpixel((5, 5)) == pytest.approx((40, 90, 160), abs=3)  # The first image of shoes.


def test_claims_keep_published_and_measured_rows_apart(data):
    rows = data("claims_5_floor", model="blip2", strategy="none").set_index("origin")
    assert rows["floor"].to_dict() == {"published": 0.831, "measured": 0.2}


def test_the_findings_are_computed(markdown):
    assert "For OFA, Random (DEL-) forgets least, and keeps 61% of the ROUGE-L" in markdown("findings")


def test_every_heading_says_where_its_numbers_come_from_and_every_claim_is_stated(whole_study):
    drawn = {e.name: e for e in saved(whole_study) if e.kind != "unavailable" and e.name != "user_study"}
    claims = {name: e.origin for name, e in drawn.items() if e.claim}
    assert {*claims} == {name for name in drawn if name.startswith("claims_")}
    assert (claims["claims_2_columns"], claims["claims_5_floor"]) == ("Published", "Published and Synthetic")
    assert {e.origin for name, e in drawn.items() if name not in claims} == {"Synthetic"}


def test_the_page_holds_the_findings_then_everything_and_needs_no_other_file(whole_study):
    page = BeautifulSoup((whole_study / "report.html").read_text("utf-8"), "html.parser")
    shown = [article["id"] for article in page("article")]
    assert shown[:4] == ["findings", "headline", "verdict", "key"]
    assert sorted(shown) == sorted(e.name for e in saved(whole_study) if e.kind != "unavailable")
    addresses = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    assert all(address.startswith(("data:", "#")) for address in addresses)
