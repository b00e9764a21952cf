import pandas as pd
from PIL import Image

from alcie.data.facts import join_facts
from alcie.results.approved import Approved, pixel_digest


def test_an_approved_caption_does_not_go_to_a_product_with_other_facts():
    image = Image.new("RGB", (4, 4), "red")
    row = {
        "digest": "d",
        "pixels": pixel_digest(image),
        "facts": join_facts({"size": "S"}),
        "caption": "Cap, S",
    }
    approved = Approved(pd.DataFrame([row]))
    asked = [{"size": "S"}, {}, {"size": "S", "brand": "Acme"}, {"size": "L"}]
    assert [approved.caption(image, facts) for facts in asked] == ["Cap, S"] * 3 + [None]
