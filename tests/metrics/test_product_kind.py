import pytest

from alcie.metrics.kinds import learn_kinds

TITLES = {
    "Tshirts": ["men short sleeve t-shirt", "short sleeve t-shirt 2", "short fit tee", "women blue tee"],
    "Shorts": ["men blue shorts", "red shorts"],
    "Shirts": ["men check shirt", "blue shirts"],
    "Casual Shoes": ["men black shoes", "canvas shoe"],
    "Sports Shoes": ["white running shoes", "men blue shoes"],
    "Tops & Tunics": ["red top", "long tunic"],
}


@pytest.fixture(scope="module")
def kinds():
    rows = [(title, category) for category, titles in TITLES.items() for title in titles]
    return learn_kinds(*zip(*rows, strict=True), all_categories=["Flip Flops"])


def test_the_score_is_the_share_of_named_kinds_that_fit(kinds):
    assert kinds.score("Green Shoes", "Casual Shoes") == kinds.score("a shoe", "Sports Shoes") == 1
    assert kinds.score("shoes shoes shoe shorts", "Shorts") == 0.5
    assert [kinds.score(caption, "Shorts") for caption in ("men blue shoes", "men blue", "")] == [0, 0, 0]


def test_a_t_shirt_has_three_names_and_is_no_shirt(kinds):
    for caption in ("red t-shirt", "red t - shirt", "red tee"):
        assert (kinds.score(caption, "Tshirts"), kinds.score(caption, "Shirts")) == (1, 0)


def test_short_sleeves_are_no_shorts(kinds):
    assert kinds.score("short sleeve shirt", "Shirts") == 1


@pytest.mark.parametrize("category", ["Tops & Tunics", "Flip Flops"])
def test_a_category_goes_by_its_own_name_even_with_no_training_caption(kinds, category):
    assert kinds.score(category.lower(), category) == 1


def test_an_ending_that_most_categories_share_is_no_kind():
    categories = ["Bags", "Hats", "Belts"] * 2
    assert learn_kinds(["made of soft cotton"] * 6, categories).score("cotton", "Bags") == 0
