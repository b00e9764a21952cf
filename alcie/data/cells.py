"""The captions in a table's cell, without the markup, special tokens and list syntax that exports leave there.

An image's references share one cell, a line each. A tidy caption holds no line break.
"""

import ast
import html
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from bs4 import BeautifulSoup

LONGEST_CAPTION = 10_000
_LONGEST_PARSED = 10 * LONGEST_CAPTION
# Only HTML's own tags count, so that "size <M>" and "a < b" stay as they are.
_BLOCKS = (
    "p|br|hr|div|ul|ol|li|dl|dt|dd|h[1-6]|table|thead|tbody|tr|td|th|section|article|blockquote|figure|img"
)
_INLINE = "a|b|i|u|em|strong|span|font|small|sub|sup|mark|meta|style|script|iframe|html|head|body|o:p"
_BLOCK = re.compile(rf"</?(?:{_BLOCKS})(?:\s[^<>]*)?/?>", re.I)
_TAG = re.compile(rf"</?(?:{_BLOCKS}|{_INLINE})(?:\s[^<>]*=[^<>]*|\s*)/?>|<!--", re.I)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[\da-f]{1,6}|[a-z][a-z\d]{1,30});", re.I)
_TOKEN = re.compile(
    r"</?(?i:s|start|end|[bes]os|pad|unk|sep|cls|mask|image|extra_id_\d+)>|<\|\w+\|>"
    r"|\[(?:CLS|SEP|PAD|UNK|MASK)\]|^startseq\b|\bendseq$"
)
# Chat templates name their tokens in snake case, or between bars. The last are a terminal's colours.
_TEMPLATE = re.compile(
    r"<start_of_turn>(?:model|user)\b|<\|im_start\|>(?:assistant|user)\b"
    r"|</?[a-z]+(?:_[a-z\d]+)+>|<[|｜][^<>|｜\s]+[|｜]>|\[/?INST\]|\x1b\[[\d;]*m"
)
_SHORTCODE = re.compile(r"\[(/?)([A-Za-z][\w-]*+)([\s=][^\[\]]*+|/)?\]")
_ATTRIBUTE = re.compile(r"\s[\w-]+=")
# What programs and spreadsheets write where there is no value.
_MISSING = re.compile(
    r"nan|NaN|NULL|null|None|NA|[Nn]/[Aa]|<NA>|undefined|\\N|[-–—]+|#(?:N/A|(?:REF|VALUE|NUM|NULL|DIV/0)!|NAME\?)"
)
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})\s*+,?\s*+)*+\]")  # NumPy writes no commas.
_SUSPECT = re.compile(r"[<&\[]|seq\b")


def join_references(captions: Iterable[str]) -> str:
    """The cell for an image's captions."""
    return "\n".join(captions)


def split_references(cell: str) -> list[str]:
    """The captions in a cell: one, in most catalogues."""
    return cell.split("\n")


def tidy_text(text: str) -> str:
    """Text with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))


def _unquoted(string: str) -> str:
    try:
        return str(json.loads(string) if string[0] == '"' and "\\u" in string else ast.literal_eval(string))
    except (SyntaxError, ValueError):
        return string[1:-1]


def listed(cell: str) -> list[str]:
    """The items of a Python or JSON list of texts; or else the cell itself."""
    return list(map(_unquoted, _STRING.findall(cell))) if _LIST.fullmatch(cell) else [cell]


def is_missing(text: str) -> bool:
    """Whether a whole cell only says that it has no value, as "nan" and "#N/A" do."""
    return bool(_MISSING.fullmatch(text))


def _without_shortcodes(text: str) -> str:
    """Brackets are code if they are closed, or are named or have attributes as code is. "[2 pack]" is not."""
    closed = {code[2] for code in _SHORTCODE.finditer(text) if code[1]}

    def is_code(name: str, rest: str) -> bool:
        return name in closed or (name.islower() and ("_" in name or bool(_ATTRIBUTE.match(rest))))

    return _SHORTCODE.sub(lambda code: " " if is_code(code[2], code[3] or "") else code[0], text)


def _plain(text: str, found: set[str], former: bool) -> str:
    for pattern in (_TOKEN,) if former else (_TEMPLATE, _TOKEN):
        text, tokens = pattern.subn(" ", text)
        if tokens:
            found.add("special tokens, such as <start>")
    if not former and (bare := _without_shortcodes(text)) != text:
        text = bare
        found.add("shortcodes such as [vc_row]")
    if _TAG.search(text):
        # WooCommerce writes a line break as a backslash and an n.
        spaced = _BLOCK.sub(r" \g<0>", text.replace("\\n", " "))
        plain = BeautifulSoup(spaced, "html.parser").get_text()
    else:
        plain = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if plain != text:
        found.add("HTML")
    return tidy_text(plain)


def clean_cells(cells: Iterable[str], former: bool = False) -> tuple[list[str], list[str]]:
    """Each cell as plain captions, a line each; and a sentence for each kind of thing removed.

    A Python or JSON list is several captions. Any other line break is a space. For `former`, see `FormerData`.
    """
    cleaned: list[str] = []
    counts: Counter[str] = Counter()
    for cell in cells:
        found: set[str] = set()
        if len(cell) > _LONGEST_PARSED or not _SUSPECT.search(cell):
            texts = [tidy_text(cell)]
        else:
            texts = [_plain(text, found, former) for text in listed(cell.strip())]
        if not former and any(map(is_missing, texts)):
            texts = [text for text in texts if not is_missing(text)]
            found.add('marks of a missing value such as "nan"')
        cleaned.append(join_references(filter(None, texts)))
        counts.update(found)
    return cleaned, [f"Removed {what} from {count:,} caption(s)" for what, count in sorted(counts.items())]
