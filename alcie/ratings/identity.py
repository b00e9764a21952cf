"""Whose browser a request comes from. A random cookie is the only identity.

Each request gets `g.token`, the cookie; `g.token_hash`, which the database knows a participant by; and `g.check`,
which forms carry and other sites cannot know.
"""

import hashlib
import re
import secrets
from datetime import timedelta

from flask import current_app, g, request
from werkzeug.wrappers import Response


def digest(purpose: str, text: str) -> str:
    """A value that tells nothing of `text`, nor of its digests for other purposes."""
    return hashlib.sha256(f"{purpose}:{text}".encode()).hexdigest()


def cookie(suffix: str = "") -> str:
    """The name of one of this study's cookies."""
    return f"{current_app.config['COOKIE']}{suffix}"


def remember(response: Response, suffix: str, value: str, lasting: timedelta | None = None) -> None:
    """Set one of them, by default until the browser closes."""
    response.set_cookie(cookie(suffix), value, lasting, httponly=True, samesite="Lax")


def become(token: str) -> None:
    """Treat the rest of the request as this token's."""
    g.token, g.token_hash, g.check = token, digest("participant", token), digest("form", token)


def identify() -> None:
    """Take the browser's token, or make one up."""
    known = request.cookies.get(cookie(), "")
    become(known if re.fullmatch(r"[0-9a-f]{64}", known) else secrets.token_hex(32))


def newcomers_token() -> str:
    """The token that a "Not you?" form gives. The form alone decides it, so a double click enrols one person."""
    return digest(f"after {request.form.get('opened', '')}", request.form.get("check", ""))


def owns_form() -> bool:
    """Whether the form was made for this token, or is the very one that gave the browser this token."""
    if secrets.compare_digest(request.form.get("check", "").encode(), g.check.encode()):
        return True
    return "new" in request.form and secrets.compare_digest(newcomers_token(), g.token)
