"""Captions that are kept as conversations, as LLaVA, ShareGPT and chat templates write them."""

from typing import Any

_ANSWERERS = ("gpt", "assistant", "model")


def is_conversation(cell: Any) -> bool:
    """Whether a parsed cell is a list of turns."""
    turns = cell if isinstance(cell, list) else []
    return bool(turns) and all(isinstance(turn, dict) and turn.keys() & {"from", "role"} for turn in turns)


def _text(turn: dict[str, Any]) -> str:
    content = turn.get("value") or turn.get("content") or ""
    parts = content if isinstance(content, list) else [content]
    return " ".join(
        str(part.get("text") or f"<{part.get('type')}>" if isinstance(part, dict) else part) for part in parts
    )


def answer(turns: list[dict[str, Any]]) -> tuple[str, str]:
    """The caption in a conversation, and its fault. Only the one answer about one image is a caption."""
    answers = [
        _text(turn) for turn in turns if str(turn.get("from") or turn.get("role")).lower() in _ANSWERERS
    ]
    if len(answers) > 1:
        return "", "conversation of several turns"
    if sum(_text(turn).count("<image") for turn in turns) > 1:
        return "", "conversation about several images"
    return "".join(answers), ""
