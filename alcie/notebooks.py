"""Executing the notebooks of a study whose runs are finished."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import papermill
import yaml
from tqdm import tqdm

from alcie.bundled import bundled
from alcie.config import Parameters
from alcie.errors import AlcieError
from alcie.experiment import JUST_RUN
from alcie.storage import write_text


def execute_notebooks(parameters: Parameters) -> Path:
    """Run every numbered notebook through papermill, and return the path of the report."""
    from alcie.report.exhibits import clear
    from alcie.report.page import write_page

    out = parameters.out.resolve()
    resolved = out / "notebooks" / "parameters.yaml"
    write_text(
        resolved, yaml.safe_dump(parameters.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    )
    clear(out)
    with patch.dict(os.environ, {JUST_RUN: str(out), "PYTHONPATH": os.pathsep.join(sys.path)}):
        for notebook in tqdm(
            sorted(bundled("notebooks").glob("[0-9]*.ipynb")), "notebooks", leave=False, disable=None
        ):
            executed = resolved.with_name(notebook.name)
            try:
                papermill.execute_notebook(
                    notebook,
                    executed,
                    {"profile": str(resolved), "out": str(out)},
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                )
            except papermill.PapermillExecutionError as error:
                raise AlcieError(
                    f"{executed} stopped at cell {error.exec_count}: {error.ename}: {error.evalue}"
                ) from None
    write_page(out)
    return parameters.out / "report.html"
