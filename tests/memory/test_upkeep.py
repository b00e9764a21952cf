"""The simulated logs on which the speed notebook times selection and the buffer."""

import pytest
from cells import run_cells

from alcie.memory.selection import Selector


@pytest.mark.parametrize(
    ("name", "scale", "sizes"),
    [
        ("uncertainty", 1, [45, 68, 91, 100]),
        ("uncertainty", 10, [450, 675, 900, 1000]),
        ("herding", 1, [90, 100]),
    ],
)
def test_they_fill_the_buffer_and_make_it_delete(monkeypatch, name, scale, sizes):
    fill, found = Selector.fill, []

    def watched(self, buffer, *rest):
        fill(self, buffer, *rest)
        found.append(len(buffer))

    monkeypatch.setattr(Selector, "fill", watched)
    run_cells("speed.ipynb", "upkeep")["upkeep_seconds"](name, 90 * scale, 100 * scale)
    assert found == sizes
