"""A notebook's cells, run in this process, which is quicker than a kernel."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from alcie.base.files import read_csv, read_json, write_text
from alcie.results import exhibits
from alcie.runner.notebooks import numbered_notebooks


class Skipped(Exception):
    pass


def only_notebooks(folder, *numbers):
    """The options with which `alcie report` runs just these notebooks."""
    (own := folder / "own").mkdir()
    for path in numbered_notebooks():
        if path.name.startswith(numbers):
            shutil.copy(path, own)
    return ["--notebooks", str(own)]


def draw(study, number="", out=None, only="", pictures=False, **parameters):
    """The exhibits, by name, of the notebooks whose names start with `number`: those that match `only`.

    A cell must then not depend on what another exhibit's block defines. A figure's files are written only
    with `pictures`; the figure itself is its exhibit's `.figure`.
    """
    drawn, real, write_figure = {}, exhibits.exhibit, exhibits._write_figure

    def display(bundle, metadata=None, **_):
        if metadata:
            found = SimpleNamespace(
                **metadata["exhibit"], text=bundle["text/plain"], html=bundle["text/html"]
            )
            drawn[found.name] = found

    def keep_figure(shown, folder, figure, data):
        if pictures:
            write_figure(shown, folder, figure, data)
        else:
            write_text(folder / f"{shown.name}.md", shown.markdown(f"![]({shown.name}.png)"))
            shown.show()
        exhibits.pyplot.close(figure)
        drawn[shown.name].figure = figure

    @contextmanager
    def exhibit(results, name, title):
        def skip(*_, **__):
            raise Skipped

        try:
            with real(results, name, title) as save:
                yield save if re.match(only, name) else skip
        except Skipped:
            exhibits.pyplot.close("all")

    def is_wanted(code):
        names = re.findall(r'exhibit\(\s*\w+,\s*(f?)"([^"]*)"', code)
        fixed = names and len(names) == code.count("with exhibit(") and not any(varies for varies, _ in names)
        return not fixed or any(re.match(only, name) for _, name in names)

    with (
        TemporaryDirectory() as scratch,
        patch.multiple(exhibits, display=display, exhibit=exhibit, _write_figure=keep_figure),
    ):
        out = Path(out or scratch)
        for notebook in (path for path in numbered_notebooks() if path.name.startswith(number)):
            scope = {"display": lambda *_: None}
            for cell in read_json(notebook)["cells"]:
                if cell["cell_type"] == "code" and is_wanted(code := "".join(cell["source"])):
                    exec(compile(code, notebook.name, "exec"), scope)
                if "parameters" in cell["metadata"].get("tags", ()):
                    scope |= {"study": study, "out": out, **parameters}
        for name, found in drawn.items():
            found.data = read_csv(path) if (path := out / "figures" / f"{name}.csv").exists() else None
            found.markdown = path.read_text("utf-8") if (path := path.with_suffix(".md")).exists() else None
    return {name: found for name, found in drawn.items() if re.match(only, name)}
