"""A refused form leads to an address of its own.

A page that answers a POST cannot be reached by Back, or reloaded, without sending the form again. So a refusal is
kept in memory until that browser's next form, and the browser is sent to fetch it.
"""

from flask import current_app, g, redirect, request
from werkzeug.wrappers import Response

from alcie.ratings.identity import cookie

_MOST_BROWSERS = 500


def set_aside(response: Response) -> Response:
    """The answer to send to a form. A fault of the server's is sent as it is, so that a reload tries again."""
    kept, token = current_app.config["REFUSALS"], request.cookies.get(cookie())
    kept.pop(token, None)
    if not token or not 400 <= response.status_code < 500:
        return response
    kept[g.token] = response.get_data(), response.status_code
    for oldest in list(kept)[:-_MOST_BROWSERS]:
        kept.pop(oldest, None)
    return redirect("./?refused", 303)


def asked_for() -> tuple[bytes, int] | None:
    """The page and status of this browser's refusal, if the address names it and no form has come since."""
    return current_app.config["REFUSALS"].get(g.token) if "refused" in request.args else None
