"""A notebook's cells, run in this process, which is quicker than a kernel."""

import ast
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from alcie.base.files import read_csv, read_json, write_text
from alcie.results import exhibits
from alcie.runner.notebooks import numbered_notebooks


class OnlyWanted(ast.NodeTransformer):
    """Puts each `with exhibit(results, NAME, ...)` under `if is_wanted(NAME)`."""

    def visit_With(self, block):
        match block.items[0].context_expr:
            case ast.Call(func=ast.Name(id="exhibit"), args=[_, name, *_]):
                return ast.If(ast.Call(ast.Name("is_wanted", ast.Load()), [name], []), [block], [])
        return self.generic_visit(block)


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
    drawn, write_figure = {}, exhibits._write_figure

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

    with (
        TemporaryDirectory() as scratch,
        patch.multiple(exhibits, display=display, _write_figure=keep_figure),
    ):
        out = Path(out or scratch)
        for notebook in (path for path in numbered_notebooks() if path.name.startswith(number)):
            scope = {"display": lambda *_: None, "is_wanted": re.compile(only).match}
            for cell in read_json(notebook)["cells"]:
                if cell["cell_type"] == "code":
                    code = ast.fix_missing_locations(OnlyWanted().visit(ast.parse("".join(cell["source"]))))
                    exec(compile(code, notebook.name, "exec"), scope)
                if "parameters" in cell["metadata"].get("tags", ()):
                    scope |= {"study": study, "out": out, **parameters}
        for name, found in drawn.items():
            found.data = read_csv(path) if (path := out / "figures" / f"{name}.csv").exists() else None
            found.markdown = path.read_text("utf-8") if (path := path.with_suffix(".md")).exists() else None
    return drawn
