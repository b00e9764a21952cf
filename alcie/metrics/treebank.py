"""COCO's tokens: those of Stanford's Penn Treebank tokeniser, in lower case and less most punctuation."""

from functools import lru_cache

import regex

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
