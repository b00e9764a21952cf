"""A notebook's cells, run in this process."""

import nbformat

from alcie.base.bundled import bundled


def run_cells(notebook, tag=None, **parameters):
    """The names that a notebook leaves. With `tag`, only its parameters and the cells so tagged are run."""
    names = {}
    for cell in nbformat.read(bundled("notebooks") / notebook, 4).cells:
        tags = cell.metadata.get("tags", ())
        if "parameters" in tags:
            exec(cell.source, names)
            assert parameters.keys() <= names.keys()
            names |= parameters
        elif cell.cell_type == "code" and (tag is None or tag in tags):
            exec(cell.source, names)
    return names
