"""Executing the notebooks of a study whose runs are finished."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import papermill
import yaml
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from tqdm import tqdm

from alcie.base.bundled import bundled
from alcie.base.errors import AlcieError
from alcie.base.files import write_text
from alcie.config.schema import Parameters
from alcie.report.exhibits import clear
from alcie.report.page import write_page


@contextmanager
def _kernel() -> Iterator[KernelManager]:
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
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # Own strategies.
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


def execute_notebooks(parameters: Parameters) -> Path:
    """Run every numbered notebook through papermill, and return the path of the report."""
    out = parameters.out.resolve()
    resolved = out / "notebooks" / "parameters.yaml"
    write_text(
        resolved, yaml.safe_dump(parameters.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    )
    clear(out)
    notebooks = sorted(bundled("notebooks").glob("[0-9]*.ipynb"))
    notebooks = [path for path in notebooks if not path.name.startswith("00")]  # It trains runs of its own.
    with _kernel() as manager:
        for notebook in tqdm(notebooks, "notebooks", leave=False, disable=None):
            executed = resolved.with_name(notebook.name)
            _reset(manager)
            try:
                papermill.execute_notebook(
                    notebook,
                    executed,
                    {"profile": str(resolved), "out": str(out)},
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    km=manager,
                )
            except papermill.PapermillExecutionError as error:
                raise AlcieError(
                    f"{executed} stopped at cell {error.exec_count}: {error.ename}: {error.evalue}"
                ) from None
            except DeadKernelError:
                raise AlcieError(f"The kernel died in {executed}, perhaps for lack of memory") from None
    write_page(out)
    return parameters.out / "report.html"
