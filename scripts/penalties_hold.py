"""Do EWC's and LwF's penalties hold what they name? The figures of docs/comparison.md, as CSV.

python scripts/penalties_hold.py PRODUCTS > figures/methods/penalties.csv

Each try of the profile `methods` learns the second domain from the same first one. Training and validation images only.
"""

import sys

import pandas as pd
import torch
import typer
from torch.nn import functional

import alcie
from alcie.config.loading import sweep_studies
from alcie.config.runs import run_settings
from alcie.methods.ewc import Ewc, penalty
from alcie.methods.lwf import Lwf
from alcie.methods.passes import borrowing, column_ids, evaluating, under
from alcie.models.weights import set_weights, trained_weights
from alcie.training.loop import Phase, learn
from alcie.training.run import Run

KINDS = {"ewc": Ewc, "lwf": Lwf}


def declared(parameters: alcie.Parameters) -> dict[str, tuple[float, ...]]:
    """The strengths that a profile's sweeps try."""
    runs = [run for study in sweep_studies(parameters) for run in run_settings(study)]
    return {name: tuple(run.arguments["strength"] for run in runs if run.method == name) for name in KINDS}


@torch.no_grad()
def divergence(run: Run, domain: str, teacher: dict[str, torch.Tensor], tokens: torch.Tensor) -> float:
    """KL(teacher || student) on a domain's validation captions, over the teacher's tokens at LwF's temperature."""
    rows = run.samples.rows([domain], "validation")
    with evaluating(run.captioner):
        student = run.predict(rows, epoch=0)
        with borrowing(run.captioner, teacher):
            taught = run.predict(rows, epoch=0)
    old = torch.searchsorted(column_ids(run, student), tokens.long())
    logs = [(one.logits[:, old] / Lwf().temperature).log_softmax(-1) for one in (student, taught)]
    return functional.kl_div(*logs, reduction="batchmean", log_target=True).item()


def measure(parameters: alcie.Parameters, tries: dict[str, tuple[float, ...]]) -> pd.DataFrame:
    """A row for no penalty, and one for each try."""
    run = alcie.start(parameters, strategy="none")
    old, new = run.domains[:2]
    learn(run, Phase((old,), ()), alcie.Method(), old)
    first = {name: kind() for name, kind in KINDS.items()}
    for method in first.values():
        method.after_domain(run, old, run.log)
    run.end_phase()
    run.extend_vocabulary([new])  # Every row's losses are then over the same tokens.
    anchor, fisher = trained_weights(run.captioner), under("fisher", first["ewc"].kept)

    def row(name: str, strength: float) -> dict[str, str | float]:
        losses = [run.validation_loss(run.samples.rows([domain], "validation")) for domain in (old, new)]
        with torch.no_grad():
            moved = sum((weight - anchor[key]).square().sum().item() for key, weight in run.weights.items())
            return {
                "method": name,
                "strength": strength,
                "squared_distance": moved,
                "ewc_penalty": penalty(run.weights, anchor, fisher).item(),
                "kl_on_new": divergence(run, new, anchor, first["lwf"].kept["tokens"]),
                "kl_on_old": divergence(run, old, anchor, first["lwf"].kept["tokens"]),
                "old_loss": losses[0],
                "new_loss": losses[1],
            }

    rows = [row("before", 0)]
    for name, strength in [("none", 0), *((name, one) for name, own in tries.items() for one in own)]:
        method = alcie.Method() if name == "none" else KINDS[name](strength)
        method.kept = dict(first[name].kept) if name in first else {}
        set_weights(run.captioner, anchor, "of the first domain")
        run.state.phase = 1  # The phase's number decides its batches.
        learn(run, Phase((new,), ()), method, new)
        run.end_phase()
        rows.append(row(name, strength))
    return pd.DataFrame(rows)


def main(products: str) -> None:
    torch.set_num_threads(1)
    parameters = alcie.load_parameters("methods", {"data.path": products})
    measure(parameters, declared(parameters)).to_csv(sys.stdout, index=False, float_format="%.4g")


if __name__ == "__main__":
    typer.run(main)
