from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny_vlms import write_siglip

from alcie.catalogue.correcting.command import opened
from alcie.catalogue.correcting.web import create_app

KINDS = {"bag": ("#c02020", 7), "hat": ("#2040c0", 4), "scarf": ("#20a040", 2)}


@pytest.fixture(scope="session")
def tower(tmp_path_factory):
    """The overrides that give `instant` a tiny random tower."""
    folder = str(write_siglip(tmp_path_factory.mktemp("tower")))
    return {
        "models.kernel.tower": folder,
        "embedder.clip": folder,
        "launcher.threads": 1,
        "metrics": ["rouge_l"],
    }


@pytest.fixture
def photos(tmp_path):
    """Made-up products, where each kind has a colour: `bag0.png` and so on. `new.csv` lists them with a brand."""
    (folder := tmp_path / "photos").mkdir()
    rng, rows = np.random.default_rng(0), []
    for kind, (colour, count) in KINDS.items():
        for number in range(count):
            pixels = np.asarray(Image.new("RGB", (8, 8), colour)) + rng.integers(-24, 24, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).resize((48, 64)).save(folder / f"{kind}{number}.png")
            rows.append((f"00{len(rows)}", f"{kind}{number}.png", kind, ["Arno", "Bexa"][number % 2]))
    pd.DataFrame(rows, columns=["id", "image", "category", "brand"]).to_csv(folder / "new.csv", index=False)
    return folder


class Visitor:
    """A tab without a browser."""

    def __init__(self, review, ending):
        self.review, self.ending, self.client = review, ending, create_app(review).test_client()

    def get(self, path="state", **query):
        return self.client.get(f"/api/{path}", query_string=query).json

    def post(self, path, status=200, **body):
        response = self.client.post(f"/api/{path}", json=body)
        assert response.status_code == status, response.json
        return response.json

    def answer(self, caption, card=None, status=200):
        card = card or self.get()["card"]
        shown = {name: card[name] for name in ("key", "seen", "suggested", "confidence", "review")}
        return self.post("answer", status, caption=caption, **shown)

    def undo(self, last=None, status=200):
        last = last or self.get()["last"]
        return self.post("undo", status, key=last["key"], seen=last["seen"])

    def answer_all(self, caption, count=None):
        """Returns the cards."""
        cards = []
        while (card := self.get()["card"]) and len(cards) != count:
            self.answer(caption(card), card)
            self.review.settle()
            cards.append(card)
        return cards

    def finish(self):
        self.post("finish")
        return dict(self.ending.write(self.review))


@pytest.fixture
def visit(tower, photos, tmp_path):
    """Start a review, in place of any earlier one. By default it has no captions, and the folder of photographs."""
    with ExitStack() as running:

        def start(run="instant", path=photos, out=tmp_path / "out", prepare=True, **overrides):
            running.close()
            overrides = (tower if run == "instant" else {}) | overrides
            visitor = Visitor(*running.enter_context(opened(Path(run), [path], out, overrides)))
            if prepare:
                visitor.review.prepare()
            return visitor

        yield start
