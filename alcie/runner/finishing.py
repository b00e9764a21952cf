"""From a run that has reached its end to its folder."""

from collections.abc import Mapping
from pathlib import Path

from alcie.base.files import write_csv, write_json
from alcie.results.damage import SCORED, WEIGHTS, extents
from alcie.results.folders import CHECKPOINT
from alcie.results.held import store_data
from alcie.results.manifests import Manifest
from alcie.results.run_files import write_results
from alcie.training.run import Run


def finish(
    run: Run, folder: Path, manifest: Manifest, neighbours: Mapping[str, list[str]], images: Path
) -> None:
    """Write the results, mark the run finished, and drop its checkpoint. Runs share the folder `images`."""
    table, state = run.dataset.table, run.state
    write_results(folder, table, state, run.samples.charged(state))
    run.save(folder)
    for name, own in run.method.tables(run).items():
        write_csv(folder / name, own)
    shown = state.example.get("ids", [])
    store_data(folder, table, [*(row for row, *_ in run.buffer), *shown], neighbours, images)
    names = [*(path.name for path in folder.glob("[!.]*.csv")), *WEIGHTS]
    manifest = manifest | {"files": extents(folder, sorted({*names} - {*SCORED}))}
    write_json(
        folder / "manifest.json", manifest | {"max_new_tokens": run.decoding.max_new_tokens, "finished": True}
    )
    (folder / CHECKPOINT).unlink(missing_ok=True)
