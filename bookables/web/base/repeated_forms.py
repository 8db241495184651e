"""Makes every form safe to send twice, as a double click, a reload or the Back button does.

Each page gives its forms a random `form_id`. The first transaction that a posted form commits also
stores a receipt for that id and those values, so only one request can take effect. Any other gets
the first one's answer. A form that commits nothing, such as a preview, leaves no receipt.
"""

import hashlib
import hmac
import json
import secrets
import time
from dataclasses import dataclass

from flask import Flask, current_app, flash, g, has_request_context, request, session, url_for
from flask_login import current_user
from sqlalchemy import event
from sqlalchemy.orm import Session
from werkzeug import Response
from werkzeug.utils import redirect

from bookables import clock, sealing
from bookables.core.i18n import N_, translate
from bookables.db import db, stop_reading
from bookables.services.people import form_receipts
from bookables.web.base import unsent_forms
from bookables.web.base.forms import go_back

# A repeated request waits this long for the first one's answer, before it asks the person to wait.
WAIT_SECONDS = 3
_POLL_SECONDS = 0.1
ALREADY_SENT = N_("You had already sent that form, so nothing was done twice.")


@dataclass
class _Submission:
    key: str
    # The secret of the sender's sign-in, with which the answer is encrypted.
    secret: str
    # Whether this request is the one that stored the receipt.
    is_first: bool = False


def install(app: Flask) -> None:
    """Call this after `security.install`, so that only trusted requests get this far."""
    app.jinja_env.globals["form_id"] = _form_id
    app.before_request(_answer_if_repeated)
    app.after_request(_finish)


def _form_id() -> str:
    value: str = g.setdefault("form_id", secrets.token_urlsafe(16))
    return value


def _answer_if_repeated() -> Response | None:
    is_form = request.method == "POST" and request.endpoint != "auth.sign_in"
    if not (is_form and g.get("csrf_valid") and request.form.get("form_id")):
        return None
    # A receipt is encrypted with the secret of a sign-in, so a visitor's forms have none.
    if not current_user.is_authenticated:
        return None
    submission = _Submission(_key_of_request(), current_user.secret)
    if form_receipts.find(submission.key):
        return _first_answer(submission)
    g.submission = submission
    return None


def _key_of_request() -> str:
    values = [pair for pair in request.form.items(multi=True) if pair[0] != "csrf_token"]
    files = []
    for file in request.files.values():
        files.append(hashlib.sha256(file.read()).hexdigest())
        file.seek(0)
    sent = json.dumps([current_user.user.id, request.full_path, sorted(values), files])
    return hmac.new(current_app.config["SECRET_KEY"].encode(), sent.encode(), "sha256").hexdigest()


@event.listens_for(Session, "before_commit")
def _add_receipt(_session: Session) -> None:
    submission: _Submission | None = g.get("submission") if has_request_context() else None
    if submission and not submission.is_first and not _session.in_nested_transaction():
        form_receipts.add(submission.key)
        submission.is_first = True


def _finish(response: Response) -> Response:
    """Stores the first request's answer. A request that lost the race gets that answer instead."""
    submission: _Submission | None = g.pop("submission", None)
    if submission is None:
        return response
    db.session.rollback()
    if not submission.is_first:
        if form_receipts.find(submission.key) is None:
            return response
        session.pop("_flashes", None)
        return _first_answer(submission)
    if 400 <= response.status_code < 500:
        form_receipts.discard(submission.key)
        return response
    answer = {
        "location": response.location,
        "messages": session.get("_flashes", []),
        "page": response.get_data(as_text=True) if response.status_code == 200 else None,
    }
    form_receipts.store_answer(submission.key, sealing.seal(json.dumps(answer), submission.secret))
    return response


def _first_answer(submission: _Submission) -> Response:
    """Returns what the first request was answered, or else says that the form was already sent."""
    deadline = time.monotonic() + WAIT_SECONDS
    while (receipt := form_receipts.find(submission.key)) and receipt.answer is None:
        # After this long, the first request must have been cut off before it could answer.
        if clock.now() > receipt.sent_at + 10 * form_receipts.REPEAT_ANSWER_FOR:
            break
        if time.monotonic() > deadline:
            return unsent_forms.page(unsent_forms.UnsentForm.of_request(), 409, busy=True)
        stop_reading()
        time.sleep(_POLL_SECONDS)
    if receipt is None:
        # The first request was refused meanwhile. Sending the form again shows why.
        return redirect(request.script_root + request.full_path.rstrip("?"), 307)
    answer = json.loads(sealing.unseal(receipt.answer or "", submission.secret) or "{}")
    if clock.now() <= receipt.sent_at + form_receipts.REPEAT_ANSWER_FOR:
        if answer.get("page"):
            return Response(answer["page"], mimetype="text/html")
        session["_flashes"] = [tuple(message) for message in answer.get("messages", ())]
    flash(translate(ALREADY_SENT), "info")
    location = answer.get("location")
    return redirect(location, 303) if location else go_back(url_for("desktops.mine"))
