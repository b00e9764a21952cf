"""The closed-form captioner, on made-up embeddings in which each word of a caption has a direction of its own."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from titles import TITLES, embedded

from alcie.models.kernel import ridge
from alcie.models.kernel.calibration import AS_ESTIMATED, calibrated, fit_curve
from alcie.models.kernel.choosing import Choice
from alcie.models.kernel.phrases import phrase_of, text_of
from alcie.models.kernel.ridge import Kernel, Ridge
from alcie.models.kernel.space import Points
from alcie.models.kernel.store import Store


def store_of(things, join=" ".join, choice=None):
    return Store(embedded(*things), [[join(own)] for own in things], [{}] * len(things), choice)


def texts(store, *things):
    return [written.text for written in store.write(embedded(*things), [{}] * len(things))]


def points(count, seed=0):
    rows = (rng := np.random.default_rng(seed)).normal(size=(count, 4))
    images = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    return Points(images, sparse.csr_array(np.eye(3)[rng.integers(3, size=count)]))


KERNEL = Kernel(gamma=2, penalty=0.1, facts=0.3)


def plain_kernel(these, those):
    images = np.exp(2 * (these.images.astype(float) @ those.images.astype(float).T - 1))
    return images + 0.3 * these.facts.toarray() @ those.facts.toarray().T


def plain_weights(new, stored):
    return plain_kernel(new, stored) @ np.linalg.inv(plain_kernel(stored, stored) + 0.1 * np.eye(len(stored)))


def test_weights_are_those_of_the_formula_and_leaving_out_equals_fitting_again():
    stored, new = points(30), points(5, seed=1)
    fitted = Ridge(stored, KERNEL)
    assert fitted.weights(new)[0].toarray() == pytest.approx(plain_weights(new, stored))
    for row, own in enumerate(fitted.left_out.toarray()):
        again = plain_weights(stored[[row]], stored[np.arange(30) != row])[0]
        assert own == pytest.approx(np.insert(again, row, 0), abs=1e-9)


def test_a_large_store_solves_each_image_on_its_neighbours(monkeypatch):
    monkeypatch.setattr(ridge, "WHOLE", 300)
    monkeypatch.setattr(ridge, "_BLOCK", 300)
    stored, new = points(700), points(3, seed=1)
    fitted = Ridge(stored, KERNEL)
    weights, nearest = fitted.weights(new)
    for at, (own, rows) in enumerate(zip(weights.toarray(), nearest, strict=True)):
        assert rows.tolist() == np.argsort(-plain_kernel(new, stored)[at])[: ridge.NEAREST].tolist()
        assert own[rows] == pytest.approx(plain_weights(new[[at]], stored[rows])[0])
    assert not fitted.left_out.diagonal().any()
    assert np.abs(fitted.left_out @ stored.images - stored.images).mean() < 0.02


@given(st.lists(st.booleans(), min_size=12, max_size=12))
def test_dropping_and_adding_points_gives_the_weights_of_starting_again(stays):
    stored, more, new = points(12), points(4, seed=1), points(2, seed=2)
    (fitted := Ridge(stored, KERNEL)).weights(new)
    changed = stored[np.flatnonzero(stays)] + more
    weights = fitted.with_points(changed, [*stays, False].index(False)).weights(new)[0]
    assert weights.toarray() == pytest.approx(plain_weights(new, changed))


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
    assert texts(Store(alike, [[text] for text in captions * 5], [{}] * 10), ("thing",)) == [expected]


def test_it_is_surer_of_what_it_knows_and_names_what_it_drew_on():
    known, unknown = store_of(TITLES).write(embedded(TITLES[5], ("something", "else")), [{}, {}])
    assert known.rows[0] == 5 and known.confidence > 0.85 and unknown.confidence < 0.6


def branded(write, brand=str):
    """A store whose images do not show the brand."""
    facts = [{"brand": brand(own[0])} for own in TITLES]
    return Store(embedded(*(own[1:] for own in TITLES)), [[write(*own)] for own in TITLES], facts)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        ("{} {} {} {}".format, "van der Meer Men's Red Hat"),
        ("{1} {2} {3} ({0}), new".format, "Men's Red Hat (van der Meer), new"),
        (lambda *words: " ".join(words).lower(), "van der meer men's red hat"),
    ],
)
def test_it_copies_a_fact_that_it_never_stored_to_where_the_catalogue_writes_it(write, expected):
    (written,) = branded(write).write(embedded(("Men's", "Red", "Hat")), [{"brand": "van der Meer"}])
    assert written.text == expected and written.confidence > 0.8


def test_without_the_fact_it_writes_what_the_image_suggests():
    facts = [{"brand": own[0]} for own in TITLES]
    store = Store(embedded(*TITLES), [[" ".join(own)] for own in TITLES], facts)
    assert texts(store, TITLES[20], TITLES[40]) == [" ".join(TITLES[20]), " ".join(TITLES[40])]


def test_a_fact_that_no_caption_names_still_decides_the_words():
    alike = embedded(*[("coat",)] * 60) + np.random.default_rng(0).normal(0, 0.01, (60, 64))
    captions = [[f"A {kind} coat no. {n}"] for n in range(30) for kind in ("warm", "light")]
    store = Store(alike, captions, [{"season": "AW"}, {"season": "SS"}] * 30)
    written = store.write(alike[:2] + 0.01, [{"season": "SS"}, {"season": "AW"}])
    assert [own.text.split()[1] for own in written] == ["light", "warm"]


@pytest.mark.parametrize(("notes", "expected"), [("Recycled wool", ", partly recycled."), ("Wool", "coat.")])
def test_a_claim_is_written_where_the_facts_state_it(notes, expected):
    alike = embedded(*[("thing",)] * 10) + np.random.default_rng(0).normal(0, 0.01, (10, 64))
    captions = [["A soft coat, partly recycled."]] * 7 + [["A soft coat, partly organic."]] * 3
    (written,) = Store(alike, captions, [{}] * 10).write(embedded(("thing",)), [{"notes": notes}])
    assert written.text.endswith(expected)


@pytest.mark.parametrize(("notes", "kept"), [("Shell 100% wool", True), ("Shell 100% cotton", False)])
def test_a_share_is_stated_only_of_the_same_thing(notes, kept):
    alike = embedded(*[("thing",)] * 10) + np.random.default_rng(0).normal(0, 0.01, (10, 64))
    captions = [["A soft coat, 100% wool."]] * 7 + [["A soft coat, 60% wool."]] * 3
    (written,) = Store(alike, captions, [{}] * 10).write(embedded(("thing",)), [{"notes": notes}])
    assert written.text == ("A soft coat, 100% wool." if kept else "A soft coat.")


def test_a_row_is_learned_at_once_and_dropped_without_a_trace():
    store, new = store_of(TITLES), ("Nova", "Kids'", "Teal", "Cap")
    before = store.write(embedded(new, TITLES[3]), [{}, {}])
    store.add(embedded(new), [["Nova Kids' Teal Cap"]], [{}])
    assert texts(store, new) == ["Nova Kids' Teal Cap"]
    store.keep(np.arange(len(TITLES)))
    assert store.write(embedded(new, TITLES[3]), [{}, {}]) == before


def test_estimates_are_calibrated_to_how_often_they_came_true():
    estimates = [{"hat": 0.2, "red": 0.6}] * 1000
    references = [[phrase_of("hat red")]] * 50 + [[phrase_of("red")]] * 850 + [[phrase_of("bag")]] * 100
    chances = calibrated(estimates[0], fit_curve(estimates, references))
    assert chances == pytest.approx({"hat": 0.05, "red": 0.9}, abs=0.015)
    assert fit_curve([{}], references[:1]) == AS_ESTIMATED


@pytest.mark.parametrize(
    ("notes", "written"),
    [("Not recycled", False), ("non-recycled wool", False), ("Recycled, not dyed", True)],
)
def test_a_fact_that_denies_a_claim_does_not_state_it(notes, written):
    alike = embedded(*[("thing",)] * 10) + np.random.default_rng(0).normal(0, 0.01, (10, 64))
    captions = [["A soft coat, partly recycled."]] * 7 + [["A soft coat, partly organic."]] * 3
    (found,) = Store(alike, captions, [{}] * 10).write(embedded(("thing",)), [{"notes": notes}])
    assert ("recycled" in found.text) == written


def test_a_copied_fact_keeps_its_denial():
    alike = embedded(*[("thing",)] * 10) + np.random.default_rng(0).normal(0, 0.01, (10, 64))
    facts = [{"rain": "waterproof"}] * 10
    store = Store(alike, [["A waterproof coat"]] * 7 + [["A coat"]] * 3, facts)
    assert store.write(embedded(("thing",)), [{"rain": "not waterproof"}])[0].text == "A not waterproof coat"


def test_a_copied_fact_has_no_capital_after_its_apostrophe():
    store = branded("{} {} {} {}".format, str.upper)
    (written,) = store.write(embedded(("Men's", "Red", "Hat")), [{"brand": "O'NEILL'S"}])
    assert written.text == "O'Neill's Men's Red Hat"


@pytest.mark.parametrize(
    ("title", "stored", "new"), [("No Show Socks", "No", "Yes"), ("Socks Pack of 2", "2", "9")]
)
def test_a_word_that_equals_a_fact_by_chance_is_not_replaced(title, stored, new):
    things = [*TITLES, ("socks",)]
    store = Store(
        embedded(*things),
        [[" ".join(own)] for own in TITLES] + [[title]],
        [{"code": stored}] * len(things),
        Choice(),
    )
    assert store.write(embedded(("socks",)), [{"code": new}])[0].text == title
    store.keep(np.array([len(TITLES)]))  # Now every caption names its fact.
    assert store.write(embedded(("socks",)), [{"code": new}])[0].text == title.replace(stored, new)
