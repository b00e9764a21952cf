"""The metrics of COCO's evaluation, as papers report them: pycocoevalcap's scorers, with no need of Java.

Its tokens are those of Stanford's Penn Treebank tokeniser, in lower case and less most punctuation.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import regex
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from alcie.metrics import overlap
from alcie.metrics.seam import References

_ABBREVIATIONS = (
    "mr mrs ms dr prof st mt ft ave blvd rd jr sr bros inc co corp ltd assn univ dept vs etc sq "
    "jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri"
)
_LETTER, _PART = r"[\p{L}\p{M}]", r"(?:[dol]'(?=[\p{L}\d]{2}))?[\p{L}\p{M}\d]+"
_END = rf"(?!{_LETTER})"
# As in Stanford's lexer, the longest match wins.
_RULES = [
    regex.compile(rule, regex.IGNORECASE)
    for rule in (
        rf"{_PART}(?:[-_‐‑]{_PART})*",  # t-shirt, o'clock
        r"[a-z\d]+(?:-[a-z]+){0,2}(?:/[a-z\d]+(?:-[a-z]+){0,2}){1,2}",  # black/white, 3/4
        rf"{_LETTER}[\p{{L}}\p{{M}}\d]*(?:[.!?]{_LETTER}[\p{{L}}\p{{M}}\d]*)+",  # shop.com
        r"[a-z\d][a-z\d.,]*(?:-[a-z\d]+)+",  # 2.5-inch
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?:\d{1,4} )?\d{1,4}/\d{1,4}",  # 2 1/2
        rf"(?:[a-z]\.)+|(?:{'|'.join(_ABBREVIATIONS.split())})\.",
        r"no\.(?= ?\d)",
        r"(?-i:[A-Z]+(?:[+&][A-Z]+)+)",  # AT&T
        rf"n't{_END}|'(?:[smd]|re|ve|ll){_END}|'n'|'n{_END}|'em|'[2-9]0s|'\d\d(?= |$)",
        rf"{_LETTER}+[aeiouy]'[aeiou]{_LETTER}*",  # ma'am
        rf"</?[a-z][a-z\d_:.-]*/?>|#{_LETTER}+|@[a-z_]\w*",
        r"\.{3,}|-{2,4}|[?!]+|\*+|_+|#+|''|``",
        r"\S",
    )
]
_SPLIT = regex.compile(
    rf"(?<=[a-mo-z])(?=n't{_END})|\b(?:can\K(?=not\b)|(?:gon|wan)\K(?=na\b)|got\K(?=ta\b)|(?:lem|gim)\K(?=me\b))",
    regex.IGNORECASE,
)
_RENAMED = {
    **dict(zip("()[]{}", ["-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"], strict=True)),
    **{"£": "#", "€": "$", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4"},
}
# COCO means to drop round and curly brackets too, but looks for their names in capitals.
_DROPPED = regex.compile(r"""[.?!,:;'`"“”‘«»‹›–—…]|''|``|\.{3,}|-{1,4}|[\p{C}\U00010000-\U0010ffff]""")


@lru_cache(2**14)
def coco_tokens(caption: str) -> tuple[str, ...]:
    """What pycocoevalcap's `PTBTokenizer` leaves of a caption."""
    text = _SPLIT.sub(" ", " ".join(caption.replace("’", "'").replace("&amp;", "&").split()))
    tokens, at = [], 0
    while at < len(text):
        end = max((match.end() for rule in _RULES if (match := rule.match(text, at))), default=at + 1)
        if (token := text[at:end]) != " " and not _DROPPED.fullmatch(token):
            tokens.append(_RENAMED.get(token, token.lower().replace(" ", "\xa0")))
        at = end
    return tuple(tokens)


@lru_cache(2**10)  # One call gives all four orders, and each is a metric.
def _bleus(candidates: tuple[str, ...], references: tuple[tuple[str, ...], ...]) -> tuple[list, list]:
    return Bleu(4).compute_score(*overlap.as_coco(candidates, references, coco_tokens), verbose=0)


def _bleu(order: int, candidates: Sequence[str], references: References) -> tuple[float, list[float]]:
    corpus, each = _bleus(tuple(candidates), tuple(map(tuple, references)))
    return corpus[order - 1], each[order - 1]


bleu1, bleu2, bleu3, bleu4 = (partial(_bleu, order) for order in (1, 2, 3, 4))


def rouge_l(candidates: Sequence[str], references: References) -> Sequence[float]:
    """From the best precision and the best recall among the references, with beta = 1.2."""
    scores = Rouge().compute_score(*overlap.as_coco(candidates, references, coco_tokens))[1]
    # The library takes two captions without a word for a perfect match.
    return [score if coco_tokens(ours) else 0.0 for ours, score in zip(candidates, scores, strict=True)]


def cider(candidates: Sequence[str], references: References) -> Sequence[float]:
    """CIDEr-D."""
    return overlap.cider(candidates, references, coco_tokens)
