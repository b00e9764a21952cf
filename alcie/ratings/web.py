"""The rating page. A browser learns only positions, never a strategy, checkpoint or image id."""

import logging
import re
import secrets
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from flask import Blueprint, Flask, abort, current_app, g, make_response, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from alcie.base import serving
from alcie.base.errors import AlcieError
from alcie.ratings import database, identity, refusals
from alcie.ratings.database import DIMENSIONS, Answer, Standing
from alcie.ratings.identity import cookie, digest, remember
from alcie.ratings.materials import consent_words, photograph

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


def create_app(out: Path) -> Flask:
    """The WSGI application for the user study in `out`."""
    with database.connect(out) as db:
        key = db.execute("SELECT key FROM study").fetchone()["key"]
        trials = database.trials(db)
    for trial in trials:
        photograph(out, trial)
    consent_words(out)
    app = Flask(__name__)
    app.config.update(
        OUT=out, COOKIE=f"alcie_{key}", ENROLLED_BY={}, REFUSALS={}, MAX_CONTENT_LENGTH=REQUEST_LIMIT
    )
    app.jinja_env.globals.update(
        scale=SCALE, questions=QUESTIONS, demographics=DEMOGRAPHICS, comment_limit=COMMENT_LIMIT
    )
    app.register_blueprint(pages)
    return app


def serve(out: Path, host: str = serving.LOOPBACK, port: int = 8000) -> None:
    """Print the page's address, then serve it until interrupted."""
    app, listener = create_app(out), serving.listen(host, port)
    if not serving.is_local(listener):
        log.warning("Anyone who can reach this machine can take part, over unencrypted HTTP.")
    serving.serve(app, listener)


@pages.before_request
def _admit() -> None:
    identity.identify()
    if request.method == "POST" and request.endpoint != "pages.leave" and not identity.owns_form():
        abort(
            403,
            "Nothing was stored. This browser has been handed to another participant since that page was "
            "opened, or it blocks the cookie that remembers your place.",
        )


@pages.after_request
def _finish(response: Response) -> Response:
    if request.method == "POST":
        response = refusals.set_aside(response)
    response.headers.update(serving.HEADERS)
    if (
        request.endpoint in ("pages.current", "pages.newcomer", "pages.consent")
        and response.status_code < 400
    ):
        # The cookie comes before consent, so that a double click on "Start" enrols one participant.
        remember(response, "", g.token, timedelta(days=180))
    return response


@pages.app_context_processor
def _root() -> dict[str, str]:
    """Links are relative, so that the pages also work under a proxy's prefix."""
    return {"root": "../" * (request.path.count("/") - 1) or "./"}


@pages.app_errorhandler(HTTPException)
def _refused(error: HTTPException) -> ResponseReturnValue:
    return render_template("refused.html", reason=error.description), error.code or 500


@pages.app_errorhandler(AlcieError)
def _unavailable(error: AlcieError) -> ResponseReturnValue:
    log.error("%s", error)
    reason = "Nothing was stored, because of a fault on the server. Tell the person who invited you."
    return render_template("refused.html", reason=reason), 503


def _progress() -> Standing | None:
    with database.connect(current_app.config["OUT"]) as db:
        return database.progress(db, g.token_hash)


def _onward(note: str = "saved") -> Response:
    """Go to the current page, with a note that only that one visit reads. A visit without one is a return."""
    response = redirect("./", 303)
    remember(response, "_note", note, timedelta(minutes=1))
    return response


def _trial_page(at: Standing, entries: Mapping[str, str], **notices: object) -> str:
    return render_template("trial.html", at=at, captions=at.plan[at.answered][1], entries=entries, **notices)


def _receipt(position: int) -> str:
    """A cookie's value that comes with a page's photograph. Unlike a note in memory, it outlasts a restart."""
    return digest(f"photograph {position}", g.token)


def _consent_page(at: Standing | None, problem: str = "") -> str:
    """`at` is the participant whom this browser has had until now."""
    out = current_app.config["OUT"]
    with database.connect(out) as db:
        total = len(database.trials(db))
    words = consent_words(out)
    form = {"words": digest("words", words), "opened": secrets.token_hex(8)}
    return render_template("consent.html", at=at, words=words, total=total, form=form, problem=problem)


@pages.get("/")
def current() -> ResponseReturnValue:
    """Consent, the first page not yet answered, or thanks."""
    if refusal := refusals.asked_for():
        return refusal
    at, note = _progress(), request.cookies.get(cookie("_note"), "")
    notices = {"resuming": not note, "repeated": note if note.isdecimal() else None}
    if at is None:
        page = _consent_page(None)
    elif at.answered == len(at.plan):
        page = render_template("done.html", at=at, **notices)
    else:
        page = _trial_page(at, {}, **notices)
    response = make_response(page)
    response.delete_cookie(cookie("_note"))
    return response


@pages.get("/new")
def newcomer() -> ResponseReturnValue:
    """Where "Not you?" leads. The earlier participant keeps their place until the new one agrees."""
    return _consent_page(_progress())


@pages.get("/answer")
@pages.get("/consent")
@pages.get("/leave")
def reopened() -> ResponseReturnValue:
    """A form's address, opened from the address bar or the history."""
    return redirect("./", 303)


@pages.post("/consent")
def consent() -> ResponseReturnValue:
    """Enrol a participant. Where the browser already has one, ask whether this is someone else."""
    if request.form.get("agree") != "yes":
        abort(400, "You can start only if you agree to take part.")
    given = {name: request.form.get(name, "") for name in DEMOGRAPHICS}
    for name, value in given.items():
        if value not in ("", *DEMOGRAPHICS[name]):
            abort(400, f"Choose the {name} from the list, or leave it out.")
    out, opened = current_app.config["OUT"], request.form.get("opened", "")
    words = consent_words(out)
    if request.form.get("words") not in (None, digest("words", words)):
        problem = "These words have changed since you opened the page. Please read them, and agree again."
        return _consent_page(_progress(), problem), 409
    if request.form.get("new"):
        identity.become(identity.newcomers_token())
    # The form that enrolled each participant tells a double click from another tab. After a restart, both are asked.
    forms, form = current_app.config["ENROLLED_BY"], digest(opened, str(given))
    with database.connect(out) as db:
        at = database.progress(db, g.token_hash)
        if at is None:
            database.enrol(db, g.token_hash, words, **given)
            forms[g.token_hash] = form
        elif at.answered or forms.get(g.token_hash) != form:
            return render_template("taken.html", at=at), 409
    return _onward()


@pages.post("/answer")
def answer() -> ResponseReturnValue:
    """Store one page. The first answer to a page stands, and whoever sends another is told so."""
    position = request.form.get("position", 0, type=int)
    with database.connect(current_app.config["OUT"]) as db:
        at = database.progress(db, g.token_hash)
        if at is None or not 1 <= position <= min(at.answered + 1, len(at.plan)):
            abort(400, "That is not the page you are on. Nothing was stored.")
        given, faulty = _read_form(len(at.plan[position - 1][1]))
        if position <= at.answered:
            return _onward() if given == database.recorded(db, at, position) else _onward(str(position))
        if request.cookies.get(cookie("_shown")) != _receipt(position):
            return _trial_page(at, {"comment": given.comment}, unseen=True), 409
        if faulty:
            return _trial_page(at, request.form, faulty=faulty), 400
        database.record(db, at, given)
    return _onward()


def _read_form(captions: int) -> tuple[Answer, list[str]]:
    """The entries, and the fields that are skipped or out of range, from top to bottom."""
    faulty = []

    def number(field: str, highest: int) -> int:
        values = request.form.getlist(field)
        if len(values) == 1 and values[0] in map(str, range(1, highest + 1)):
            return int(values[0])
        faulty.append(field)
        return 0

    ratings = [{name: number(f"{name}-{n}", 5) for name in DIMENSIONS} for n in range(1, captions + 1)]
    choice = number("choice", captions) if captions > 1 else None
    # A browser sends a line break as CR LF but counts it as one character. CSV readers stop at a NUL.
    comment = re.sub(r"[\x00-\x08\x0b-\x1f]", "", request.form.get("comment", "")).strip()
    if len(comment) > COMMENT_LIMIT:
        faulty.append("comment")
    return Answer(ratings, choice, comment), faulty


@pages.get("/image/<int:position>")
def image(position: int) -> ResponseReturnValue:
    """The image on one of the participant's own pages."""
    out, at = current_app.config["OUT"], _progress()
    if at is None or not 1 <= position <= len(at.plan):
        abort(404, "An image is shown only to the participant whose page it is on.")
    with database.connect(out) as db:
        trial = database.trials(db)[at.plan[position - 1][0]]
    response = Response(photograph(out, trial), mimetype="image/jpeg")
    if position == at.answered + 1:
        remember(response, "_shown", _receipt(position))
    return response


@pages.post("/leave")
def leave() -> ResponseReturnValue:
    """Forget the browser's participant, so that the next person can use it."""
    response = redirect("./", 303)
    if identity.owns_form():  # If not, the participant has left already, perhaps by a double click.
        response.delete_cookie(cookie())
    return response
