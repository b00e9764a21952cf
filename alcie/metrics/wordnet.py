"""WordNet, the source of METEOR's synonyms. Install it with `python -m alcie.metrics.wordnet [FOLDER]`."""

import io
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nltk
from nltk.downloader import Downloader

from alcie.base.errors import AlcieError

DEBIAN = Path("/usr/share/wordnet")
_PARTS = ("noun", "verb", "adj", "adv")
_FILES = [
    "cntlist.rev",
    "index.sense",
    *(name for part in _PARTS for name in (f"index.{part}", f"data.{part}", f"{part}.exc")),
]
# nltk needs the file `lexnames`. Debian has its rows only in a manual page, which slim systems leave out.
_LEXNAMES = (
    "adj.all adj.pert adv.all noun.Tops noun.act noun.animal noun.artifact noun.attribute noun.body "
    "noun.cognition noun.communication noun.event noun.feeling noun.food noun.group noun.location "
    "noun.motive noun.object noun.person noun.phenomenon noun.plant noun.possession noun.process "
    "noun.quantity noun.relation noun.shape noun.state noun.substance noun.time verb.body verb.change "
    "verb.cognition verb.communication verb.competition verb.consumption verb.contact verb.creation "
    "verb.emotion verb.motion verb.perception verb.possession verb.social verb.stative verb.weather adj.ppl"
)


def find() -> Any:
    """nltk's pointer to WordNet, or None."""
    for resource in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(resource)
        except LookupError:
            continue
    return None


def _build(source: Path) -> None:
    corpora = Path(Downloader().default_download_dir()) / "corpora"
    corpora.mkdir(mode=0o755, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=corpora) as scratch:
        folder = Path(scratch) / "wordnet"
        folder.mkdir(mode=0o755)
        for name in _FILES:
            shutil.copyfile(source / name, folder / name)
        rows = [
            f"{number:02}\t{name}\t{_PARTS.index(name.partition('.')[0]) + 1}\n"
            for number, name in enumerate(_LEXNAMES.split())
        ]
        (folder / "lexnames").write_text("".join(rows), encoding="ascii")
        for path in folder.iterdir():
            path.chmod(0o644)  # nltk refuses files that others may write.
        try:
            folder.rename(corpora / "wordnet")
        except OSError:
            if not find():  # Otherwise another process was quicker.
                raise


def ensure(source: Path = DEBIAN) -> Any:
    """nltk's pointer to WordNet. If there is none, build it from the files in `source`, or download it."""
    complaint = io.StringIO()
    if not find():
        if all((source / name).is_file() for name in _FILES):
            _build(source)
        else:
            nltk.download("wordnet", quiet=True, print_error_to=complaint)
    if root := find():
        return root
    reason = " ".join(complaint.getvalue().replace("[nltk_data]", "").split())
    raise AlcieError(
        f"METEOR needs the WordNet corpus, which is missing and could not be downloaded ({reason}): "
        "install Debian's wordnet-base and wordnet-sense-index, set NLTK_DATA to a folder that holds "
        "corpora/wordnet.zip, or leave meteor out of the metrics"
    )


if __name__ == "__main__":
    try:
        print(f"WordNet: {ensure(*map(Path, sys.argv[1:2]))}")
    except AlcieError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
