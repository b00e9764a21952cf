"""A finished run as a captioner. torch is imported only once the arguments have been checked."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from PIL.Image import Image

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.config.data import Data
from alcie.config.loading import load_parameters
from alcie.config.schema import Parameters
from alcie.data.facts import join_facts, split_facts
from alcie.data.headers import fold
from alcie.data.images import inspect, open_image
from alcie.methods import build_method
from alcie.models.hub import pin
from alcie.results.approved import Approved, read_approved
from alcie.results.folders import finished_manifest, only_run, require_files
from alcie.results.run_files import read_image_root
from alcie.results.trust import trusted_settings

if TYPE_CHECKING:
    from alcie.catalogue.restored import Restored
    from alcie.catalogue.review import Reviewer

Picture = str | os.PathLike[str] | bytes | Image
Known = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None
CARRIED = ("lowercase", "split_by", "split_seed", "columns", "reader", "domains", "clusters")
"""The keys of a run's `data` that hold for later tables. Its bounds chose among other rows."""


def checked(images: Picture | Iterable[Picture]) -> list[str | bytes | Image]:
    """One image or several, as `open_image` takes them. Refuses any that cannot be read."""
    alone = isinstance(images, str | os.PathLike | bytes | bytearray | Image) or not isinstance(
        images, Iterable
    )
    found: list[Any] = []
    for image in [images] if alone else images:  # type: ignore[union-attr]
        if isinstance(image, str | os.PathLike):
            if (path := Path(image).absolute()).is_dir():
                raise AlcieError(f"{path} is a folder. Name its images, as in {path / '*.jpg'}")
            inspect(str(path))
            found.append(str(path))
        elif isinstance(image, bytes | bytearray | Image):
            found.append(bytes(image) if isinstance(image, bytearray) else image)
            open_image(found[-1])
        else:
            raise AlcieError(f"An image is a path, a file's bytes or a PIL image, not {type(image).__name__}")
    return found


class Trained:
    """What `alcie.load` gives. The run's folder is only read."""

    def __init__(
        self, run: str | Path, overrides: Mapping[str, Any] | None = None, trust_code: bool = False
    ) -> None:
        self.folder, overrides = only_run(Path(run)), overrides or {}
        self.manifest = manifest = finished_manifest(self.folder)
        if other := [
            key for key in overrides if key.partition(".")[0] not in ("decoding", "device", "cache")
        ]:
            raise AlcieError(f"'{other[0]}' is the run's own; only decoding.*, device and cache can be set")
        require_files(self.folder, "model.safetensors")
        self.settings = trusted_settings(self.folder, manifest, trust_code)
        own = {"models": {manifest["model"]: self.settings.model}, "decoding": self.settings.decoding}
        self.parameters = load_parameters(validate(Parameters, own), overrides)

    def __repr__(self) -> str:
        return f"The captioner of {self.folder}: {self.manifest['description']}"

    @cached_property
    def data(self) -> Data:
        """How a table of products to caption is read: by the run's columns, and never by a reader of its own."""
        stored = self.manifest["data"]["settings"]
        return validate(
            Data, {key: stored[key] for key in CARRIED if key in stored and key != "reader"}, "data"
        )

    @property
    def image_root(self) -> Path | None:
        """Where the run's own photographs lay, if it was told."""
        return read_image_root(self.folder)

    @cached_property
    def model(self) -> "Restored":
        """The model with its trained weights."""
        from alcie.catalogue.restored import Restored
        from alcie.models.devices import Device, choose_device
        from alcie.models.embedders import Embeddings

        device = choose_device(self.parameters.device, self.settings.training.precision)
        if device.kind == "cpu" and self.manifest.get("device") != "cpu":
            device = Device()  # Most CPUs are far slower in half precision.
        model, decoding = Restored(self.settings, device, build_method=build_method), self.parameters.decoding
        model.restore(self.folder, self.manifest)
        limit = decoding.max_new_tokens or self.manifest["max_new_tokens"]
        model.decoding = decoding.model_copy(update={"max_new_tokens": limit})
        no_rows = pd.DataFrame(columns=["image", "digest", "caption"])
        model.embeddings = Embeddings(self.settings.embedder, no_rows, device, None)
        model.approved = Approved(read_approved(self.folder))
        return model

    @cached_property
    def reviewer(self) -> "Reviewer":
        """What judges its captions."""
        from alcie.catalogue.review import Reviewer

        return Reviewer(self.model, self.folder, self.parameters.cache)

    def _facts(self, facts: Known, count: int) -> list[dict[str, str]]:
        """Each image's facts as text, under the run's names for them."""
        given: list[Any] = (
            [{}] * count if facts is None else [facts] if isinstance(facts, Mapping) else list(facts)
        )
        if len(given) != count or not all(isinstance(own, Mapping) for own in given):
            raise AlcieError(f"facts must be a dict for each of the {count:,} image(s)")
        names = {fold(name): name for name in self.data.columns.facts or ()}
        if unknown := [name for own in given for name in own if fold(str(name)) not in names]:
            raise AlcieError(
                f"The run has no fact {unknown[0]!r}. It has {', '.join(names.values()) or 'none'}"
            )
        return [split_facts(join_facts({names[fold(str(name))]: own[name] for name in own})) for own in given]

    def caption(self, images: Picture | Iterable[Picture], facts: Known = None) -> list[str]:
        """A caption for each image: a path, a file's bytes or a PIL image. `facts` has a dict for each."""
        found = checked(images)
        known = self._facts(facts, len(found))
        pin(self.manifest["revisions"])  # The embedder is loaded on first use, perhaps after another run's.
        return self.model.caption(found, known)

    def review(
        self, images: Picture | Iterable[Picture], claims: Iterable[str] = (), facts: Known = None
    ) -> pd.DataFrame:
        """Each image's `caption`, its `confidence` from 0 to 1, and in `review` why a person should check it.

        `suggested` repeats the caption, so that `learn` can tell which rows a person has corrected since.
        `claims` are words or phrases that a photograph cannot show, besides the built-in ones.
        """
        found = checked(images)
        known = self._facts(facts, len(found))
        pin(self.manifest["revisions"])
        return self.reviewer.review(found, [claims] if isinstance(claims, str) else claims, known)


def load(run: str | Path, overrides: Mapping[str, Any] | None = None, *, trust_code: bool = False) -> Trained:
    """The finished run in the folder `run`, with its model loaded once for all calls of `caption` and `review`.

    `overrides` may set `decoding.*`, `device` and `cache`. Code that the run names is run only with `trust_code`.
    """
    trained = Trained(run, overrides, trust_code)
    _ = trained.model
    return trained


def caption(run: str | Path, images: Picture | Iterable[Picture], *, trust_code: bool = False) -> list[str]:
    """A caption for each image, from the finished run in the folder `run`. For several calls, see `load`."""
    return Trained(run, None, trust_code).caption(images)
