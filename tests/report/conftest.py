import pytest
from bs4 import BeautifulSoup
from report.simulated import HOSTILE_CAPTION, HOSTILE_DOMAINS, write_study

from alcie.runner.notebooks import build_report


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """A simulated study whose names and captions are full of markup, drawn as `alcie report` draws it."""
    folder = tmp_path_factory.mktemp("reported")
    own = {"domains": HOSTILE_DOMAINS, "caption": HOSTILE_CAPTION}
    build_report(write_study(folder, ["none", "random"], ["ofa", "blip2"], metrics=["bleu4"], **own))
    return folder


@pytest.fixture(scope="session")
def page(reported):
    return BeautifulSoup((reported / "report.html").read_text("utf-8"), "html.parser")
