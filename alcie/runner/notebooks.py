"""Drawing a study: its numbered notebooks run through papermill, and their outputs make the report."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from alcie.base.bundled import bundled
from alcie.base.errors import AlcieError
from alcie.results.edits import keeping_edits
from alcie.results.loading import load_results
from alcie.results.page import write_page

log = logging.getLogger(__name__)


@contextmanager
def _kernel(cwd: Path) -> Iterator[KernelManager]:
    """One kernel for all the notebooks, since starting one and importing into it costs more than drawing."""
    manager = KernelManager(
        kernel_name="python3",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # This Python, whatever else is installed.
        client_class="jupyter_client.asynchronous.AsyncKernelClient",  # papermill notices a dead kernel.
    )
    with TemporaryDirectory() as private:
        if os.name == "posix":  # Other users of the machine can reach a TCP port.
            manager.transport, manager.ip = "ipc", f"{private}/k"
        manager.start_kernel(
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # This very ALCIE.
            cwd=str(cwd),
            extra_arguments=["--HistoryManager.enabled=False"],
        )
        try:
            yield manager
        finally:
            manager.shutdown_kernel(now=True)


def _reset(manager: KernelManager) -> None:
    """Forget the last notebook's variables and cells. Modules stay imported."""
    client = manager.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready()
        client.execute("get_ipython().reset()", silent=True, reply=True)
    finally:
        client.stop_channels()


def numbered_notebooks(folder: Path | None = None) -> list[Path]:
    """Those that draw a study. Notebook 00 trains runs of its own."""
    found = sorted((folder or bundled("notebooks")).glob("[0-9]*.ipynb"))
    return [path for path in found if not path.name.startswith("00")]


def execute(notebooks: list[Path], folder: Path, parameters: dict[str, str], cwd: Path) -> list[NotebookNode]:
    """Run notebooks with these parameters, and keep the executed copies in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    executed = []
    with _kernel(cwd) as manager:
        for notebook in notebooks:
            log.info("Running %s", notebook)
            copy = folder / notebook.name
            _reset(manager)
            try:
                executed.append(
                    papermill.execute_notebook(
                        notebook,
                        copy,
                        parameters,
                        progress_bar=False,
                        request_save_on_cell_execute=False,
                        km=manager,
                    )
                )
            except papermill.PapermillExecutionError as error:
                raise AlcieError(
                    f"{copy} stopped at cell {error.exec_count}: {error.ename}: {error.evalue}"
                ) from None
            except DeadKernelError:
                raise AlcieError(f"The kernel died in {copy}, perhaps for lack of memory") from None
    return executed


def build_report(folder: Path | str, out: Path | str | None = None, notebooks: Path | None = None) -> Path:
    """Draw every table and figure of the study in `folder`, and return the path of its report.

    With `out`, everything is written there and `folder` is only read.
    """
    results = load_results(folder, out or folder)
    if not (paths := numbered_notebooks(notebooks)):
        raise AlcieError(f"{notebooks} holds no numbered notebook, such as 08_comparison.ipynb")
    if paths[0].parent.resolve() == (copies := results.out / "notebooks").resolve():
        raise AlcieError(f"The executed notebooks would replace those in {copies}. Name another --out")
    parameters = {"study": str(results.folder.resolve()), "out": str(results.out.resolve())}
    with keeping_edits(results.out, "report.html", "figures/[!.]*", "notebooks/*.ipynb") as last_report:
        for path in last_report:
            path.unlink()
        # A kernel imports from its working directory, which therefore must not be someone else's results.
        return write_page(results, execute(paths, copies, parameters, paths[0].parent))
