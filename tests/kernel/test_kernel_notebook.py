"""The notebook's 40 lines are the library's method."""

import nbformat
import pytest
from cells import run_cells
from tiny_vlms import write_siglip
from titles import TITLES, embedded

import alcie
from alcie.base.bundled import bundled
from alcie.models.kernel.choosing import Choice
from alcie.models.kernel.space import Space
from alcie.models.kernel.store import Store


@pytest.mark.slow
def test_it_runs_and_writes_the_librarys_captions_with_the_librarys_confidence(tmp_path):
    tower = str(write_siglip(tmp_path / "tower"))
    own = {"data.drawn_products": 12, "data.drawn_views": 1, "data.order": ["shoes", "tops"]}
    own |= {"models.kernel.tower": tower, "embedder.clip": tower}
    names = run_cells("kernel.ipynb", profile=alcie.load_parameters("instant", own), out=tmp_path)
    assert names["compared"]["written"].str.len().min() > 0 and names["scores"]["written"] > 0

    new, stored = TITLES[18::7], [title for title in TITLES[18:] if title not in TITLES[18::7]]
    captions = [" ".join(title).lower().replace("bolt & co.", "bolt") for title in stored]
    place = Space(embedded(*stored), []).place
    points = (place(embedded(*own), [{}] * len(own)).images.astype(float) for own in (stored, new))
    may_follow = names["grammar"](captions)
    plain = [names["write"](p, may_follow) for p in names["detect"](next(points), captions, next(points))]
    store = Store(embedded(*stored), [[text] for text in captions], [{}] * len(stored), Choice(context=2))
    written = store.write(embedded(*new), [{}] * len(new))
    assert [own.text for own in written] == [text for _, text in plain]
    assert [own.confidence for own in written] == pytest.approx([sure for sure, _ in plain], abs=0.01)


def test_the_captioner_takes_about_40_lines():
    cells = nbformat.read(bundled("notebooks") / "kernel.ipynb", 4).cells
    code = "\n".join(cell.source for cell in cells if "captioner" in cell.metadata.get("tags", ()))
    assert 25 < len(code.splitlines()) <= 45
