"""SigLIP 2's configuration asks for lower case, and its tokenizer.json does not give it."""

import numpy as np
import pytest
from tiny_checkpoints import edit_json, write_blip2
from tiny_vlms import write_siglip

import alcie
from alcie.models.features import Features
from alcie.models.hub import revision

pytestmark = pytest.mark.slow
CAPTIONS = ["A Red Dress", "a red dress"]


@pytest.fixture
def siglip(tmp_path):
    return write_siglip(tmp_path / "siglip")


def embed(siglip):
    """The captions' embeddings, as a study's selection reads them."""
    run = alcie.start(
        alcie.Parameters(
            data={"drawn_products": 6, "drawn_views": 1, "order": ["shoes"]},
            models={"blip2": {"checkpoint": str(write_blip2(siglip.with_name("blip2")))}},
            embedder={"kind": "transformers", "clip": str(siglip)},
            cache=siglip.with_name("cache"),
            device="cpu",
        )
    )
    del run.samples.embeddings
    run.dataset.table.loc[[0, 1], "caption"] = CAPTIONS
    return run.samples.embeddings.texts[np.arange(2)]


@pytest.mark.parametrize("lower", [True, False])
def test_a_text_is_lower_cased_just_where_the_configuration_asks(siglip, lower):
    edit_json(siglip / "tokenizer_config.json", lambda config: config.update(do_lower_case=lower))
    assert np.array_equal(*embed(siglip)) == lower


def test_text_embeddings_that_were_cached_without_lower_case_are_not_served(siglip):
    for packed in ("", " packed"):
        recipe = f"text transformers {revision(str(siglip))}{packed} cpu"
        stale = Features(CAPTIONS, recipe, lambda rows: np.zeros((len(rows), 16)), siglip.with_name("cache"))
        stale.fill(np.arange(2))
    assert embed(siglip).any()
