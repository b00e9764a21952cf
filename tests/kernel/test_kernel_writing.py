"""The closed-form captioner, on made-up embeddings in which each word of a caption has a direction of its own."""

import zlib
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alcie.models.kernel import ridge
from alcie.models.kernel.phrases import phrase_of, text_of
from alcie.models.kernel.ridge import Ridge
from alcie.models.kernel.store import Choice, Store

TITLES = list(
    product(
        ["Acme", "Bolt & Co.", "d'Or", "ZED"],
        ["Men's", "Women's"],
        ["Red", "Blue", "Grey"],
        ["Bag", "Hat", "T-Shirt"],
    )
)


def embedded(*things):
    directions = {
        word: np.random.default_rng(zlib.crc32(word.encode())).normal(size=64)
        for own in things
        for word in own
    }
    return np.array([sum(directions[word] for word in own) for own in things])


def store_of(things, join=" ".join, choice=None):
    return Store(embedded(*things), [[join(own)] for own in things], choice)


def texts(store, *things):
    return [written.text for written in store.write(embedded(*things))]


def points(count, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, 4))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def plain_weights(new, stored, gamma=2, penalty=0.1):
    def kernel(these, those):
        return np.exp(gamma * (these.astype(float) @ those.astype(float).T - 1))

    return kernel(new, stored) @ np.linalg.inv(kernel(stored, stored) + penalty * np.eye(len(stored)))


def test_weights_are_those_of_the_formula_and_leaving_out_equals_fitting_again():
    stored, new = points(30), points(5, seed=1)
    fitted = Ridge(stored, 2, 0.1)
    assert fitted.weights(new)[0].toarray() == pytest.approx(plain_weights(new, stored))
    for row, own in enumerate(fitted.left_out.toarray()):
        again = plain_weights(stored[[row]], np.delete(stored, row, 0))[0]
        assert own == pytest.approx(np.insert(again, row, 0), abs=1e-9)


def test_a_large_store_solves_each_image_on_its_neighbours(monkeypatch):
    monkeypatch.setattr(ridge, "WHOLE", 300)
    monkeypatch.setattr(ridge, "_BLOCK", 300)
    stored, new = points(700), points(3, seed=1)
    fitted = Ridge(stored, 2, 0.1)
    weights, nearest = fitted.weights(new)
    for image, own, rows in zip(new, weights.toarray(), nearest, strict=True):
        assert rows.tolist() == np.argsort(-stored.astype(float) @ image)[: ridge.NEAREST].tolist()
        assert own[rows] == pytest.approx(plain_weights(image[None], stored[rows])[0])
    assert not fitted.left_out.diagonal().any()
    assert np.abs(fitted.left_out @ stored - stored).mean() < 0.02


@given(
    st.lists(
        st.sampled_from(["a", "B,", " ", "(x)", "30 x 20 cm", "赤", "。", "น้ำ", "é", "1,000", "'"]),
        min_size=1,
    )
)
def test_pieces_spell_the_caption_again(parts):
    assert text_of(phrase_of(caption := " ".join("".join(parts).split()))) == caption


def test_it_chooses_to_compose_titles_that_it_never_stored_as_the_catalogue_writes_them():
    new = TITLES[::7]
    store = store_of([title for title in TITLES if title not in new])
    assert store.choice.context is not None
    assert texts(store, *new) == [" ".join(title) for title in new]


def test_it_composes_in_a_script_without_spaces():
    things = list(product(["赤色", "青色", "黒色"], ["男性用", "女性用"], ["かばん。", "帽子。", "シャツ。"]))
    store = store_of(things[1:], "の".join, Choice(context=2))
    assert texts(store, things[0]) == ["赤色の男性用のかばん。"]


def test_words_that_no_caption_joins_are_not_joined():
    things = [("a", "formal", "black", "shoe"), ("a", "black", "casual", "shoe")]
    things = [(*own, f"no.{number}") for own in things for number in range(8)]
    (text,) = texts(store_of(things, choice=Choice(context=1)), ("formal", "casual", "black", "a", "shoe"))
    assert ("formal" in text) != ("casual" in text) and len(text.split()) == len(set(text.split()))


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        (["Box 30 x 20 cm with lid", "Box 50 x 40 cm with lid"], "Box with lid"),
        (["A soft coat, partly recycled.", "A soft coat, partly organic."], "A soft coat."),
        (["A recycled coat.", "A recycled coat."], "A recycled coat."),
    ],
)
def test_a_claim_is_written_only_where_all_alike_products_make_it(captions, expected):
    alike = embedded(*[("thing",)] * 10) + np.random.default_rng(0).normal(0, 0.01, (10, 64))
    assert texts(Store(alike, [[text] for text in captions * 5]), ("thing",)) == [expected]


def test_it_is_surer_of_what_it_knows_and_names_what_it_drew_on():
    known, unknown = store_of(TITLES).write(embedded(TITLES[5], ("something", "else")))
    assert known.rows[0] == 5 and known.confidence > 0.85 and unknown.confidence < 0.6
