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


@pytest.mark.parametrize(
    ("caption", "category", "score"),
    [
        ("Green Shoes", "Casual Shoes", 1),
        ("a shoe", "Sports Shoes", 1),
        ("men blue shorts", "Casual Shoes", 0),
        ("men blue", "Shorts", 0),
        ("", "Shorts", 0),
        ("shoes shoes shoe shorts", "Shorts", 0.5),
        ("red t - shirt", "Tshirts", 1),
        ("red t-shirt", "Shirts", 0),
        ("red tee", "Tshirts", 1),
        ("short sleeve shirt", "Shirts", 1),
        ("a tunic top", "Tops & Tunics", 1),
        ("flip flops", "Flip Flops", 1),
    ],
)
def test_the_share_of_named_kinds_that_fit(kinds, caption, category, score):
    assert kinds.score(caption, category) == score


def test_an_ending_that_most_categories_share_is_no_kind():
    categories = ["Bags", "Hats", "Belts"] * 2
    assert learn_kinds(["made of soft cotton"] * 6, categories).score("cotton", "Bags") == 0
