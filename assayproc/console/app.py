"""The Flask application factory, with the access rules that apply to every request."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

import jinja2
import msgspec
from flask import Flask, Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, current_user
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, SecurityError

from assayproc.console.authentication import Authenticator
from assayproc.console.context import MAX_UPLOAD_BYTES, ConsoleState, close_ledger, get_state
from assayproc.console.decisions import needs_approval
from assayproc.console.grids import MAX_GRID_CELLS
from assayproc.console.search_index import SearchIndex
from assayproc.console.views import browse, decisions, files, history, login, todo
from assayproc.platforms import PLATFORMS, has_cq_scale
from assayproc.report.page import RESEARCH_USE, capitalize_sentence, format_number
from assayproc.timestamps import format_local_time
from assayproc.version import VERSION
from assayproc.workspace.config import ConsoleConfig
from assayproc.workspace.ledger import open_ledger
from parsers.core.errors import InputError
from parsers.core.message_format import format_count

# The confirmation form returns an upload in base64, which is a third larger.
MAX_REQUEST_BYTES = 2 * MAX_UPLOAD_BYTES
_PUBLIC_ENDPOINTS = ("login.log_in", "static", "files.send_report_style")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def create_app(
    root: Path, config: ConsoleConfig, get_time: Callable[[], float] = time.time
) -> Flask:
    """Create the console of the workspace at `root`. Sessions end when its process does."""
    app = Flask(__name__)
    with open_ledger(root) as ledger:
        root, workspace_id = ledger.root, ledger.get_workspace_id()
    app.config.update(
        SECRET_KEY=secrets.token_bytes(),
        TRUSTED_HOSTS=["127.0.0.1", "localhost", *map(str.lower, config.host_names)],
        # Browsers share cookies between the ports of a host.
        SESSION_COOKIE_NAME=f"assayproc-{workspace_id}",
        SESSION_COOKIE_SAMESITE="Strict",
        SESSION_COOKIE_SECURE=bool(config.certificate),
        WTF_CSRF_TIME_LIMIT=None,  # the token lasts as long as the session
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES,
        MAX_FORM_PARTS=2 * MAX_GRID_CELLS,
    )
    authenticator = Authenticator(root, config.session_minutes * 60, get_time)
    app.extensions["assayproc"] = ConsoleState(root, authenticator, SearchIndex(root))
    LoginManager(app).user_loader(authenticator.resume_session)
    app.before_request(_check_access)
    CSRFProtect(app)
    app.after_request(_add_security_headers)
    app.teardown_appcontext(close_ledger)
    for exception_type in (HTTPException, InputError, OSError):
        app.register_error_handler(exception_type, _render_error)
    for module in (login, todo, browse, history, decisions, files):
        app.register_blueprint(module.blueprint)
    app.jinja_env.undefined = jinja2.StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters |= {
        "encode_json": lambda value: msgspec.json.encode(value).decode(),
        "local_time": format_local_time,
        "number": format_number,
        "count_of": format_count,
        "sentence": capitalize_sentence,
    }
    app.jinja_env.globals |= {
        "workspace_name": root.name,
        "platform_names": {name: platform.label for name, platform in PLATFORMS.items()},
        "has_cq_scale": has_cq_scale,
        "needs_approval": needs_approval,
        "research_use": RESEARCH_USE,
        "version": VERSION,
        "max_upload_bytes": MAX_UPLOAD_BYTES,
    }
    return app


def _check_access() -> ResponseReturnValue | None:
    """Require a trusted Host and, for every endpoint that is not listed as public, a login."""
    if isinstance(request.routing_exception, SecurityError):
        return Response("This host name is not among the console's `host_names`.", 400)
    if request.endpoint in _PUBLIC_ENDPOINTS or current_user.is_authenticated:
        return None
    next_path = request.script_root + request.url.removeprefix(request.root_url[:-1])
    is_resumable = request.method == "GET" and next_path != "/"
    return redirect(url_for("login.log_in", next=next_path if is_resumable else None), 303)


def _add_security_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _render_error(error: Exception) -> ResponseReturnValue:
    status, message = 500, str(error)
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or ""
    if isinstance(error, CSRFError):
        message = "This form has expired, and nothing was changed. Reload its page and try again."
    elif isinstance(error, RequestEntityTooLarge):
        message = f"The upload is past the limit of {MAX_UPLOAD_BYTES // 2**20} MB."
    elif isinstance(error, HTTPException) and status == 500:
        message = "An internal error occurred. Check the run's history before you try again."
    elif not isinstance(error, HTTPException) and request.endpoint in _PUBLIC_ENDPOINTS:
        message = f"The workspace {get_state().root.name} cannot be read. Run `assayproc status`."
    try:
        return render_template("error.html", message=message), status
    except InputError:  # Flask-Login loads the user for every template, from a damaged file here
        return Response("accounts.json is damaged. Run `assayproc user list`.", 500)
