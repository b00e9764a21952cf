"""A trained captioner as files that plain transformers and peft load."""

import inspect
from pathlib import Path

from jinja2 import Template

from alcie.models import loops
from alcie.models.hf.captioner import Hf
from alcie.models.hub import locate
from alcie.models.settings import Decoding


def save(captioner: Hf, decoding: Decoding, folder: Path) -> None:
    """Write the adapter or the whole model, its processor, its generation settings and `caption.py`."""
    settings, model = captioner.settings, captioner.model
    source = locate(settings.checkpoint)
    on_hub = source.parent.name == "snapshots" and not Path(settings.checkpoint).expanduser().is_dir()
    base, revision = (settings.checkpoint, source.name) if on_hub else (str(source.resolve()), None)
    if settings.lora:
        config = captioner.network.peft_config["default"]
        config.base_model_name_or_path, config.revision = base, revision
        captioner.network.save_pretrained(folder, save_embedding_layers=False)
    else:
        model.save_pretrained(folder)
    captioner.processor.save_pretrained(folder)
    captioner.generation(decoding).save_pretrained(folder)
    template = Path(__file__).with_name("caption.py.jinja").read_text(encoding="utf-8")
    script = Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        repr=repr,
        settings=settings,
        base=base,
        revision=revision,
        kind=model.config.model_type,
        prompt=captioner.prompt,
        nested=captioner.takes_nested_images,
        own_decoder=captioner.has_own_decoder,
        cut_loops=decoding.cut_loops,
    )
    (folder / "caption.py").write_text(script, encoding="utf-8")
    if decoding.cut_loops:
        (folder / "loops.py").write_text(inspect.getsource(loops), encoding="utf-8")
