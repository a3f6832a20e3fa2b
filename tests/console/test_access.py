"""One test for each access rule."""

import io
import re

import pytest

from assayproc.console.accounts import load_accounts
from assayproc.console.app import MAX_REQUEST_BYTES
from assayproc.console.context import MAX_UPLOAD_BYTES
from assayproc.console.decisions import DECISION_TYPES
from tests.builders import run_command
from tests.console.harness import PASSWORD, SHEET, FormClient
from tests.report.browser import MARKUP_NAMES
from tests.watch.harness import make_plate


@pytest.fixture
def held_lab(lab):
    lab.configure_inbox(require_approval=True)
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    return lab


def is_logged_in(client):
    client.get("/runs")
    return client.url == "/runs"


def test_every_route_but_login_and_styles_needs_a_login(lab):
    http, public_rules = lab.app.test_client(), set()
    for rule in lab.app.url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            response = http.open(re.sub(r"<[^>]+>", "1", rule.rule), method=method)
            if not (response.location or "").startswith("/login"):
                public_rules.add(rule.rule)
    assert public_rules == {"/login", "/report.css", "/static/<path:filename>"}


def test_foreign_host_header_is_refused(lab):
    http = lab.app.test_client()
    for path in ("/login", "/report.css", "/"):
        assert http.get(path, headers={"Host": "other.example"}).status_code == 400
    assert http.get("/login", headers={"Host": "127.0.0.1:8750"}).status_code == 200


@pytest.mark.parametrize("token", ["", "wrong"])
def test_post_needs_the_csrf_token(held_lab, token):
    client = held_lab.log_in("tech")
    client.get("/runs/p/exclude?sample=A")
    client.confirm_decision(csrf_token=token)
    assert (client.status, held_lab.get_revision("p").number) == (400, 1)


def test_only_a_reviewer_accepts_releases_rejects_or_reopens(held_lab):
    client = held_lab.log_in("tech")
    client.get("/runs/p/exclude?sample=A")
    fields = dict(client.page.xpath("//main//form")[0].form_values())
    fields |= {"step": "confirm", "reason": "checked", "password": PASSWORD}
    refused = {name for name in DECISION_TYPES if client.get(f"/runs/p/{name}").status_code == 403}
    assert refused == {"accept", "release", "reject", "reopen", "use-file", "reference-genes"}
    assert {client.post_form(f"/runs/p/{name}", fields).status_code for name in refused} == {403}
    assert held_lab.get_revision("p").number == 1


def test_approval_needs_the_password_and_is_rate_limited(held_lab):
    client = held_lab.log_in("rev")
    client.get("/runs/p/release")
    for _ in range(5):
        client.confirm_decision(password="wrong")
        assert "password is wrong" in client.text
    client.confirm_decision(password=PASSWORD)
    assert ("Too many" in client.text, held_lab.get_revision("p").number) == (True, 1)
    held_lab.clock.elapsed += 301
    client.confirm_decision(password=PASSWORD)
    assert held_lab.read_outbox("p", "status") == {"A": "final", "B": "final"}


@pytest.mark.parametrize("name", ["tech", "absent"])
def test_failed_logins_are_rate_limited(lab, name):
    assert [lab.log_in(name, "wrong").status for _ in range(6)] == [401] * 5 + [429]
    assert lab.log_in(name.upper()).status == 429
    assert is_logged_in(lab.log_in("rev"))
    lab.clock.elapsed += 301
    assert is_logged_in(lab.log_in("tech"))


def test_session_times_out_when_idle(lab):
    client = lab.log_in("tech")
    for minutes, expected in ((29, True), (29, True), (31, False)):
        lab.clock.elapsed += 60 * minutes
        assert is_logged_in(client) == expected


def test_copied_cookie_is_invalid_after_logout(lab):
    client, other = lab.log_in("tech"), FormClient(lab.app)
    cookie = client.http.get_cookie(lab.app.config["SESSION_COOKIE_NAME"])
    assert (cookie.http_only, cookie.same_site) == (True, "Strict")
    other.http.set_cookie(cookie.key, cookie.value)
    assert is_logged_in(other)
    client.post_form("/logout", dict(client.page.xpath("//nav/form[@method]")[0].form_values()))
    assert (is_logged_in(client), is_logged_in(other)) == (False, False)


def test_removal_and_new_password_end_sessions(lab):
    technician, reviewer, other = (lab.log_in(name) for name in ("tech", "rev", "rev"))
    run_command("user", "remove", lab.root, "tech")
    reviewer.get("/password")
    reviewer.submit_form(password=PASSWORD, new_password="x" * 10, repeated_password="x" * 10)
    assert list(map(is_logged_in, (technician, reviewer, other))) == [False, True, False]
    assert (lab.log_in("rev").status, lab.log_in("rev", "x" * 10).status) == (401, 200)
    assert list(load_accounts(lab.root)) == ["rev"]


@pytest.mark.parametrize(
    ("next_path", "expected"), [("/runs", "/runs"), ("//other.example", "/"), ("/%5Cx", "/")]
)
def test_login_redirects_only_within_the_console(lab, next_path, expected):
    client = FormClient(lab.app)
    client.get("/login")
    fields = dict(client.page.forms[0].form_values()) | {"name": "tech", "password": PASSWORD}
    assert client.http.post(f"/login?next={next_path}", data=fields).location == expected


@pytest.mark.parametrize("size", [MAX_UPLOAD_BYTES + 1, MAX_REQUEST_BYTES + 1])
def test_upload_has_a_size_limit(held_lab, size):
    client = held_lab.log_in("tech")
    client.get("/runs/p/sheet")
    client.submit_form(file=(io.BytesIO(b"x" * size), "large.csv"))
    assert "past the limit of 5 MB" in client.text


def test_only_recorded_result_files_are_served(held_lab):
    (held_lab.root.parent / "outside.js").write_text("secret")
    (held_lab.root / "results/p/r1/added.csv").write_text("secret")
    client = held_lab.log_in("tech")
    for path in (
        "/accounts.json",
        "/ledger.sqlite",
        "/results/p/r1/added.csv",
        "/results/p/r1/..%2F..%2F..%2Faccounts.json",
        "/results/p/r1/..%5C..%5C..%5Caccounts.json",
        "/assets/../../outside.js",
        "/assets/..%5C..%5Coutside.js",
        "/static/../app.py",
    ):
        assert client.get(path).status_code == 404, path
    stored = held_lab.root / "results/p/r1/qc.csv"
    assert client.http.get("/results/p/r1/qc.csv").data == stored.read_bytes()
    stored.write_text("edited")
    client.get("/results/p/r1/qc.csv")
    assert "has been changed" in client.text


def test_names_stay_text(lab):
    names = [name.replace('"', "'") for name in MARKUP_NAMES]
    lab.deliver({"p.csv": make_plate(names)})
    client = lab.log_in("tech")
    for path in ("/samples", "/runs/p"):
        client.get(path)
        assert sorted(client.list_column(0, "(//table)[1]")) == sorted(names)
    for link in client.page.xpath("//table[@id='samples']//a/@href"):
        client.get(link)
        assert client.page.xpath("string(//h1)").removeprefix("Exclude sample ") in names
    assert [client.search(query) for query in ('"', "' OR 1=1 --", "zz* NEAR(")] == [[]] * 3
