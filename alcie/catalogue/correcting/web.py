"""The page's routes. It answers only its own tabs, on this machine, and serves only photographs that it lists."""

import io
import logging
import re
from typing import Any, TypeVar

from flask import Flask, Response, abort, jsonify, request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from werkzeug.exceptions import HTTPException

from alcie.base.errors import AlcieError, explain
from alcie.base.serving import HEADERS
from alcie.catalogue.correcting.answers import Suggestion
from alcie.catalogue.correcting.reviewing import Conflict, Review
from alcie.data.cells import LONGEST_CAPTION
from alcie.data.images import open_reduced

log = logging.getLogger(__name__)
Body = TypeVar("Body", bound=BaseModel)
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
"""With any port, since a tunnel may lead here from another."""
_SIDE, _SMALL_SIDE = 1600, 160


class _Undo(BaseModel):
    model_config = ConfigDict(strict=True)
    key: str
    seen: int
    """The number of the photograph's latest answer that the tab knows, or 0."""


class _Answer(_Undo):
    caption: str
    suggested: str
    confidence: float = Field(allow_inf_nan=False)
    review: str


def _body(kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(request.get_data())
    except ValidationError as error:
        abort(400, f"{error.errors()[0]['msg']}.")


def _refuse_strangers() -> None:
    """Another site can make a browser ask, or point its own host name at this machine."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _OWN_HOST.fullmatch(host):
        abort(403, "This page answers only at 127.0.0.1 or localhost.")
    asker = request.headers.get("Sec-Fetch-Site", "none")
    if asker not in ("none", "same-origin") or origin not in (None, f"http://{host}"):
        abort(403, "This page does not answer other sites. Paste its address into the browser's address bar.")
    if request.method == "POST" and not request.is_json:  # No other site's form can send that.
        abort(415, "Send JSON.")


def _with_headers(response: Response) -> Response:
    for name, value in (HEADERS | {"Cross-Origin-Resource-Policy": "same-origin"}).items():
        response.headers.setdefault(name, value)
    return response


def _problem(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(problem=error.description), error.code or 500
    if isinstance(error, Conflict):
        return jsonify(problem=str(error), state=error.state), 409
    if not (message := explain(error)):
        log.error("A request failed", exc_info=error)
        return jsonify(problem="ALCIE met a fault, which its terminal shows."), 500
    return jsonify(problem=message), 422


def create_app(review: Review) -> Flask:
    """The page of one review."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 20 * LONGEST_CAPTION
    app.before_request(_refuse_strangers)
    app.after_request(_with_headers)
    app.register_error_handler(Exception, _problem)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/photographs/<key>")
    def photograph(key: str) -> Response:
        """Drawn anew, so that nothing of the file but its pixels reaches the browser."""
        side, content = _SMALL_SIDE if "small" in request.args else _SIDE, io.BytesIO()
        try:
            image = open_reduced(review.locator(key), side)
        except AlcieError as error:
            abort(404, str(error))
        image.thumbnail((side, side))
        image.save(content, "JPEG", quality=90)
        kept = {"Cache-Control": "private, max-age=600"}  # A key is a digest of the content.
        return Response(content.getvalue(), mimetype="image/jpeg", headers=kept)

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        return review.state(request.args.get("key", ""))

    @app.get("/api/upcoming")
    def upcoming() -> list[dict[str, str]]:
        return review.upcoming(request.args.get("after", ""))

    @app.get("/api/answers")
    def answers() -> dict[str, Any]:
        return review.search(request.args.get("text", ""))

    @app.post("/api/answer")
    def answer() -> dict[str, Any]:
        given = _body(_Answer)
        shown = Suggestion(given.suggested, given.confidence, given.review)
        return review.answer(given.key, given.seen, given.caption, shown)

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        given = _body(_Undo)
        return review.undo(given.key, given.seen)

    app.post("/api/again")(review.again)
    app.post("/api/finish")(review.ask_to_finish)
    return app
