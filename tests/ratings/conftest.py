import html
import re
import shutil
import threading
from contextlib import contextmanager
from functools import cache, partial
from urllib.parse import urljoin

import pandas as pd
import pytest
from PIL import Image

from alcie.base import files
from alcie.base import serving as server
from alcie.ratings import stimuli, web
from alcie.ratings.database import DIMENSIONS

DOMAINS = ("accessories", "bottoms", "dresses", "outerwear", "shoes", "tops")
STRATEGIES = ("random", "diversity", "uncertainty")


def different_captions(strategy, after, image):
    return f"a soft piece in shade {strategy}, cut {after}, style {image}"


def write_results(folder, caption=different_captions, domains=DOMAINS, strategies=STRATEGIES, products=8):
    """Write a finished study's files, with two views of each product. `caption` gets numbers, not names."""
    out = folder / "out"
    rows = []
    for number in range(len(domains) * products * 2):
        file = folder / f"{number}.png"
        Image.new("RGB", (48, 64), (number * 2, 120, 200 - number)).save(file)
        domain = domains[number // (products * 2)]
        rows.append(
            (
                f"{number:03}",
                str(file),
                "a reference\nand another",
                domain,
                f"product {number // 2}",
                "test",
            )
        )
    catalogue = pd.DataFrame(rows, columns=["id", "image", "caption", "domain", "product", "split"])
    files.write_csv(out / "data" / "catalogue.csv", catalogue)
    data = {"name": "swatches", "synthetic": True, "split_by": "product", "domains": list(domains)}
    for index, strategy in enumerate(strategies):
        run = out / "runs" / f"blip2-{strategy}-42"
        manifest = {"format": 2, "model": "blip2", "strategy": strategy, "seed": 42, "finished": True}
        files.write_json(run / "manifest.json", manifest | {"data": data})
        captions = [
            ("test", after, row.domain, row.id, caption(index, phase, int(row.id)), row.caption)
            for phase, after in enumerate(domains)
            for row in catalogue.itertuples()
            if domains.index(row.domain) <= phase
        ]
        columns = ["split", "after_domain", "test_domain", "id", "caption", "reference"]
        files.write_csv(run / "captions.csv", pd.DataFrame(captions, columns=columns))
    return out


@pytest.fixture
def results(tmp_path):
    return partial(write_results, tmp_path)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Folders that are written once, for tests to copy."""

    @cache
    def original(images, **options):
        out = write_results(tmp_path_factory.mktemp("rated"), **options)
        if images:
            stimuli.build(out, images=images)
        return out

    return original


@pytest.fixture
def unbuilt(originals, tmp_path):
    """A finished study of six domains, with no user study yet."""
    return shutil.copytree(originals(None), tmp_path / "out")


@pytest.fixture
def study(originals, tmp_path):
    """A user study of six pages."""
    return shutil.copytree(originals("1"), tmp_path / "out")


@pytest.fixture
def short(originals, tmp_path):
    """A user study of three pages."""
    return shutil.copytree(originals("3", domains=("bags",), products=3), tmp_path / "out")


class Participant:
    """Fills in forms as a browser would, over any `get` and `post`."""

    def __init__(self, get, post):
        self.get, self.post = get, post

    def form(self, rating=lambda caption, dimension: 3, **changes):
        """The current page's form, filled in. The first caption is preferred."""
        page = self.get("/")
        for photograph in set(re.findall(r'<img src="([^"]+)"', page)):
            self.get(f"/{photograph}")
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', page))
        self.captions = [html.unescape(text) for text in re.findall(r"</small> <[^>]+>(.*?)</", page)]
        for slot, caption in enumerate(self.captions, start=1):
            fields |= {f"{name}-{slot}": rating(caption, name) for name in DIMENSIONS}
        return fields | ({"choice": 1} if len(self.captions) > 1 else {}) | changes

    def consent(self):
        self.post("/consent", self.form(agree="yes"))
        return self


@pytest.fixture
def participant():
    return Participant


@pytest.fixture
def visitor():
    """Open the study of a folder in a new browser, with no server."""

    def visit(out):
        client = web.create_app(out).test_client()

        def post(url, form):
            response = client.post(url, data=form)  # The client itself cannot follow a relative address.
            return client.get(urljoin(url, response.location)) if response.location else response

        person = Participant(lambda url: client.get(url).data.decode(errors="replace"), post)
        person.client = client
        return person

    return visit


class Link:
    """What lies between a browser and the server. For a path in `instead`, a function may answer in its place."""

    def __init__(self):
        self.instead, self.interfered = {}, threading.Event()

    def carry(self, app, request, respond):
        if answer := self.instead.get(request["PATH_INFO"]):
            self.interfered.set()
            app = answer() or app
        return app(request, respond)


@pytest.fixture
def link():
    return Link()


@pytest.fixture
def serving(link):
    """Serve a folder's user study on loopback for a block, from this process."""

    @contextmanager
    def serve(out, port=0):
        app = web.create_app(out)
        app.wsgi_app = partial(link.carry, app.wsgi_app)
        with server.serving(app, server.listen(server.LOOPBACK, int(port))) as address:
            yield address.rstrip("/")

    return serve
