"""The rating page. A browser learns only positions, never a strategy, checkpoint or image id."""

import hashlib
import ipaddress
import logging
import re
import secrets
import socket
from datetime import timedelta
from pathlib import Path

import waitress
from flask import Blueprint, Flask, abort, current_app, g, redirect, render_template, request, send_file
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from alcie.errors import AlcieError
from alcie.study import database
from alcie.study.database import DIMENSIONS, Progress

log = logging.getLogger(__name__)
pages = Blueprint("pages", __name__)

COMMENT_LIMIT = 1000
REQUEST_LIMIT = 64_000
SCALE = {"1": "Very poor", "2": "Poor", "3": "Fair", "4": "Good", "5": "Excellent"}
QUESTIONS = {
    "relevance": "Is it true of the image?",
    "fluency": "Is it correct, natural language?",
    "descriptiveness": "Does it give enough detail?",
    "novelty": "Is it fresh rather than generic?",
}
DEMOGRAPHICS = {
    "age": ("18-24", "25-34", "35-44", "45-54", "55-64", "65 or over"),
    "gender": ("female", "male", "non-binary", "another"),
}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; style-src 'self'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def create_app(out: Path) -> Flask:
    """The WSGI application for the user study in `out`."""
    with database.connect(out) as db:
        key = db.execute("SELECT key FROM study").fetchone()["key"]
        files = [database.folder(out) / "images" / trial.file for trial in database.trials(db)]
    consent = database.folder(out) / "consent.txt"
    for file in [consent, *files]:
        if not file.is_file():
            raise AlcieError(
                f"{file} is missing: the same `alcie study build` restores it, and keeps answers."
            )
    try:
        words = consent.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise AlcieError(f"{consent} is not UTF-8 text: save it as UTF-8.") from error
    app = Flask(__name__)
    app.config.update(OUT=out, COOKIE=f"alcie_{key}", CONSENT=words, MAX_CONTENT_LENGTH=REQUEST_LIMIT)
    app.jinja_env.globals.update(scale=SCALE, questions=QUESTIONS, comment_limit=COMMENT_LIMIT)
    app.register_blueprint(pages)
    return app


def serve(out: Path, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Print the page's address, then serve it until interrupted."""
    app = create_app(out)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise AlcieError(
            f"Cannot listen on {host}:{port} ({error}): try another --host or --port."
        ) from error
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who can reach this machine can take part, over unencrypted HTTP.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A short queue is normal with a full room.
    print(f"http://{f'[{address}]' if ':' in address else address}:{port}/", flush=True)
    waitress.serve(
        app, sockets=[listener], connection_limit=500, max_request_body_size=REQUEST_LIMIT, _quiet=True
    )


def _digest(purpose: str, token: str) -> str:
    return hashlib.sha256(f"{purpose}:{token}".encode()).hexdigest()


@pages.before_request
def _identify() -> None:
    """The cookie is the only identity. Forms carry a value made from it, which other sites cannot know."""
    known = request.cookies.get(current_app.config["COOKIE"], "")
    g.token = known if re.fullmatch(r"[0-9a-f]{64}", known) else secrets.token_hex(32)
    g.token_hash, g.check = _digest("participant", g.token), _digest("form", g.token)
    sent = request.form.get("check", "")
    if request.method == "POST" and not secrets.compare_digest(sent.encode(), g.check.encode()):
        abort(403, "This page is out of date, or your browser blocks its cookie. Nothing was stored.")


@pages.after_request
def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    if request.endpoint == "pages.current":
        # The cookie comes before consent, so that a double click on "Start" enrols one participant.
        response.set_cookie(
            current_app.config["COOKIE"], g.token, timedelta(days=180), httponly=True, samesite="Lax"
        )
    return response


@pages.app_errorhandler(HTTPException)
def _refused(error: HTTPException) -> ResponseReturnValue:
    return render_template("refused.html", reason=error.description), error.code or 500


def _progress() -> Progress | None:
    with database.connect(current_app.config["OUT"]) as db:
        return database.progress(db, g.token_hash)


def _trial_page(at: Progress, problem: str = "") -> str:
    texts = at.plan[at.answered][1]
    return render_template(
        "trial.html", position=at.answered + 1, total=len(at.plan), captions=texts, problem=problem
    )


@pages.get("/")
def current() -> ResponseReturnValue:
    """Consent, the first page not yet answered, or thanks."""
    at = _progress()
    if at is None:
        with database.connect(current_app.config["OUT"]) as db:
            total = len(database.trials(db))
        words = current_app.config["CONSENT"]
        return render_template("consent.html", words=words, total=total, demographics=DEMOGRAPHICS)
    if at.answered == len(at.plan):
        return render_template("done.html", total=len(at.plan))
    return _trial_page(at)


@pages.post("/consent")
def consent() -> ResponseReturnValue:
    """Enrol the browser's participant."""
    if request.form.get("agree") != "yes":
        abort(400, "The study can start only if you agree to take part.")
    given = {name: request.form.get(name, "") for name in DEMOGRAPHICS}
    for name, value in given.items():
        if value not in ("", *DEMOGRAPHICS[name]):
            abort(400, f"Choose the {name} from the list, or leave it out.")
    with database.connect(current_app.config["OUT"]) as db:
        database.enrol(db, g.token_hash, current_app.config["CONSENT"], **given)
    return redirect("./", 303)


@pages.post("/answer")
def answer() -> ResponseReturnValue:
    """Store one page. The first answer to a page stands, so sending it again is harmless."""
    position = request.form.get("position", 0, type=int)
    with database.connect(current_app.config["OUT"]) as db:
        at = database.progress(db, g.token_hash)
        if at is None or not 1 <= position <= min(at.answered + 1, len(at.plan)):
            abort(400, "That is not the page you are on. Nothing was stored.")
        if position > at.answered:
            try:
                given = _read_form(len(at.plan[at.answered][1]))
            except ValueError as problem:
                return _trial_page(at, str(problem)), 400
            database.record(db, at, *given)
    return redirect("./", 303)


def _read_form(captions: int) -> tuple[list[dict[str, int]], int | None, str]:
    def number(field: str, highest: int, problem: str) -> int:
        values = request.form.getlist(field)
        if len(values) != 1 or values[0] not in map(str, range(1, highest + 1)):
            raise ValueError(problem)
        return int(values[0])

    ratings = [
        {
            name: number(f"{name}-{n}", 5, f"Rate the {name} of caption {n} from 1 to 5.")
            for name in DIMENSIONS
        }
        for n in range(1, captions + 1)
    ]
    choice = number("choice", captions, "Choose the caption you prefer.") if captions > 1 else None
    # A browser sends a line break as CR LF but counts it as one character. CSV readers stop at a NUL.
    comment = re.sub(r"[\x00-\x08\x0b-\x1f]", "", request.form.get("comment", "")).strip()
    if len(comment) > COMMENT_LIMIT:
        raise ValueError(f"Shorten the comment to {COMMENT_LIMIT} characters.")
    return ratings, choice, comment


@pages.get("/image/<int:position>")
def image(position: int) -> ResponseReturnValue:
    """The image on one of the participant's own pages."""
    out, at = current_app.config["OUT"], _progress()
    if at is None or not 1 <= position <= len(at.plan):
        abort(404)
    with database.connect(out) as db:
        trial = database.trials(db)[at.plan[position - 1][0]]
    return send_file(database.folder(out) / "images" / trial.file, download_name="image.jpg", etag=False)


@pages.post("/leave")
def leave() -> ResponseReturnValue:
    """Forget the browser's participant, so that the next person can use it."""
    response = redirect("./", 303)
    response.delete_cookie(current_app.config["COOKIE"])
    return response
