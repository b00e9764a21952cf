"""Updates: phases in which `alcie learn` taught a run more of the domains that it knew."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import pandas as pd


def update_names(manifest: dict[str, Any]) -> Iterator[str]:
    """The `after_domain` of each of a run's next updates."""
    taken = {*manifest.get("updates", ()), *manifest["data"]["domains"]}
    return (name for number in count(1) if (name := f"(update {number})") not in taken)


def last_phase(manifest: dict[str, Any]) -> str:
    """The `after_domain` of what the stored weights wrote."""
    return str(manifest.get("last_phase") or manifest["data"]["domains"][-1])


def by_domain(table: pd.DataFrame, manifest: dict[str, Any]) -> pd.DataFrame:
    """A run's file with one phase a domain, as a score matrix has it. The last stands for the stored weights."""
    if "after_domain" not in table or "updates" not in manifest:
        return table
    last, domain = last_phase(manifest), manifest["data"]["domains"][-1]
    kept = table[~table["after_domain"].isin({*manifest["updates"], domain} - {last})]
    return kept.assign(after_domain=kept["after_domain"].replace(last, domain))


def update_notes(manifest: dict[str, Any]) -> list[str]:
    """What a reader of that matrix must know."""
    if not (updates := manifest.get("updates")):
        return []
    grown = ", ".join(dict.fromkeys(domain for domains in updates.values() for domain in domains))
    return [
        f"This run was taught more of {grown}. Its scores after {manifest['data']['domains'][-1]} are those of its "
        "latest weights, on old and new test images; earlier phases were scored on the images that it had then."
    ]
