"""SigLIP 2's configuration asks for lower case, and its tokenizer.json does not give it."""

import numpy as np
import pytest
from tiny_checkpoints import edit_json, write_blip2
from tiny_vlms import write_siglip

import alcie

pytestmark = pytest.mark.slow


@pytest.fixture
def texts(tmp_path):
    """The embeddings of one caption in two cases."""
    siglip, model = write_siglip(tmp_path / "siglip"), str(write_blip2(tmp_path / "blip2"))

    def embed(lower):
        edit_json(siglip / "tokenizer_config.json", lambda config: config.update(do_lower_case=lower))
        data = {"drawn_products": 6, "drawn_views": 1, "order": ["shoes"]}
        embedder = {"kind": "transformers", "clip": str(siglip)}
        run = alcie.start(
            alcie.Parameters(data=data, models={"blip2": {"checkpoint": model}}, embedder=embedder)
        )
        del run.samples.embeddings
        run.dataset.table.loc[[0, 1], "caption"] = ["A Red Dress", "a red dress"]
        return run.samples.embeddings.texts[np.arange(2)]

    return embed


@pytest.mark.parametrize("lower", [True, False])
def test_a_text_is_lower_cased_just_where_the_configuration_asks(texts, lower):
    assert np.array_equal(*texts(lower)) == lower
