import html
import re
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from PIL import Image

from alcie.base import files
from alcie.ratings import stimuli, web
from alcie.ratings.database import DIMENSIONS

DOMAINS = ("accessories", "bottoms", "dresses", "outerwear", "shoes", "tops")
STRATEGIES = ("random", "diversity", "uncertainty")


def different_captions(strategy, after, image):
    return f"a soft piece in shade {strategy}, cut {after}, style {image}"


@pytest.fixture
def results(tmp_path):
    """Write a finished study's files, with two views of each product. `caption` gets numbers, not names."""

    def write(caption=different_captions, domains=DOMAINS, strategies=STRATEGIES, products=8):
        out = tmp_path / "out"
        rows = []
        for number in range(len(domains) * products * 2):
            file = tmp_path / f"{number}.png"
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

    return write


@pytest.fixture
def study(results):
    out = results()
    stimuli.build(out)
    return out


class Participant:
    """Fills in forms as a browser would, over any `get` and `post`."""

    def __init__(self, get, post):
        self.get, self.post = get, post

    def form(self, rating=lambda caption, dimension: 3, **changes):
        """The current page's form, filled in. The first caption is preferred."""
        page = self.get("/")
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
        person = Participant(lambda url: client.get(url).text, lambda url, form: client.post(url, data=form))
        person.client = client
        return person

    return visit


@pytest.fixture
def serving():
    """Run the real command on loopback for a block, and then kill it without warning."""

    @contextmanager
    def serve(out, port=0):
        code = "from alcie.cli.ratings import app; app()"
        command = [sys.executable, "-c", code, "serve", str(out), "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                assert address.startswith("http://127.0.0.1:")
                yield address.rstrip("/")
            finally:
                server.kill()

    return serve
