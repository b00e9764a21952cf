"""A trained captioner as files that plain transformers and peft load."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template
from torch import Tensor

from alcie.base.files import read_json, write_json
from alcie.config.models import Decoding, Embedder
from alcie.models import loops
from alcie.models.clip import needs_quick_gelu
from alcie.models.hf import facts
from alcie.models.hf.captioner import Hf
from alcie.models.hub import locate


def _origin(name: str) -> tuple[str, str | None]:
    """A pretrained part's hub name and revision, or its folder."""
    source = locate(name)
    on_hub = source.parent.name == "snapshots" and not Path(name).expanduser().is_dir()
    return (name, source.name) if on_hub else (str(source.resolve()), None)


def _script(template: str, **values: Any) -> str:
    text = Path(__file__).with_name(template).read_text(encoding="utf-8")
    return Template(text, trim_blocks=True, keep_trailing_newline=True).render(repr=repr, **values)


def _carry(module: Any, folder: Path) -> None:
    (folder / Path(module.__file__).name).write_text(inspect.getsource(module), encoding="utf-8")


def save_router(
    embedder: Embedder, domains: list[str], weights: Tensor, folder: Path, names: Sequence[str] = ()
) -> None:
    """Write router.json, and a `caption.py` that sends each image to one of the exports under experts/."""
    part = embedder.vision if embedder.kind == "small" else embedder.clip
    name, revision = _origin(part)
    values: dict[str, Any] = {"kind": embedder.kind, "name": name, "revision": revision, "facts": list(names)}
    if embedder.kind == "small":
        colours = read_json(locate(part) / "preprocessor_config.json")
        values |= {
            "size": embedder.image_size[::-1],
            "mean": colours["image_mean"],
            "std": colours["image_std"],
        }
    elif embedder.kind == "openclip":
        values["quick_gelu"] = needs_quick_gelu(part)
    write_json(folder / "router.json", {"domains": domains, "weights": weights.tolist()})
    (folder / "caption.py").write_text(_script("routed.py.jinja", **values), encoding="utf-8")
    if names:
        _carry(facts, folder)


def save(captioner: Hf, decoding: Decoding, folder: Path, names: Sequence[str] = ()) -> None:
    """Write the adapter or the whole model, its processor, its generation settings and `caption.py`.

    `names` are those of the facts that it was trained with.
    """
    settings, model = captioner.settings, captioner.model
    base, revision = _origin(settings.checkpoint)
    if settings.lora:
        config = captioner.network.peft_config["default"]
        config.base_model_name_or_path, config.revision = base, revision
        config.rank_pattern, config.alpha_pattern = captioner.widened()
        captioner.network.save_pretrained(folder, save_embedding_layers=False)
    else:
        model.save_pretrained(folder)
    captioner.processor.save_pretrained(folder)
    captioner.generation(decoding).save_pretrained(folder)
    script = _script(
        "caption.py.jinja",
        settings=settings,
        base=base,
        revision=revision,
        kind=model.config.model_type,
        prompt=captioner.prompt,
        nested=captioner.takes_nested_images,
        own_decoder=captioner.has_own_decoder,
        cut_loops=decoding.cut_loops,
        facts=list(names),
        tail=captioner.tail if names else 0,
    )
    (folder / "caption.py").write_text(script, encoding="utf-8")
    if decoding.cut_loops:
        _carry(loops, folder)
    if names:
        _carry(facts, folder)
