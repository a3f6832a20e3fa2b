"""Each action in headless Chromium against the real server, from the login to the outbox row."""

import pytest

from assayproc.console.server import run_server
from assayproc.demo.ncounter import simulate_rcc
from assayproc.demo.specimens import Specimen
from assayproc.workspace.config import ConsoleConfig
from tests.console.harness import PASSWORD, SHEET
from tests.watch.harness import make_plate
from tests.workspace.lab import make_lanes

NAMED = {"A": "Patient One", "B": "Patient Two"}
PASTE_SCRIPT = """(input, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


class KeyboardUser:
    """Reaches each link and button with Tab alone, and activates it with Enter."""

    def __init__(self, page, url):
        self.page, self._url = page, url

    def log_in(self, name):
        self.page.goto(self._url)
        self.fill_field("Name", name)
        self.fill_field("Password", PASSWORD)
        self.activate_controls("Log in")

    def focus_element(self, locator):
        element = locator.first.element_handle()
        for _ in range(100):
            if element.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {locator}")

    def fill_field(self, label, text):
        self.focus_element(self.page.locator("main").get_by_label(label))
        self.page.keyboard.insert_text(text)

    def activate_controls(self, *names):
        for name in names:
            link = self.page.get_by_role("link", name=name, exact=True)
            self.focus_element(link.or_(self.page.get_by_role("button", name=name, exact=True)))
            with self.page.expect_navigation():
                self.page.keyboard.press("Enter")

    def confirm_decision(self, label):
        self.fill_field("Reason", "checked against the form")
        self.activate_controls(label)
        assert self.page.get_by_role("status").inner_text().startswith("Done")

    def paste_text(self, label, text):
        self.page.get_by_label(label, exact=True).evaluate(PASTE_SCRIPT, text)


@pytest.fixture
def user(browser, lab):
    errors = []
    with run_server(lab.root, ConsoleConfig(port=0)) as url, browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda r: r.url.startswith((url, "data:", "blob:")) or errors.append(r))
        yield KeyboardUser(page, url)
    assert errors == []


def test_apply_and_dismiss_candidates(lab, user):
    lab.deliver({"p.csv": make_plate(), "list.csv": SHEET})
    lab.deliver({"q.csv": make_plate("XY", shift=1), "old.csv": "sample,name\nX,Other\n"})
    user.log_in("tech")
    user.activate_controls("Check and apply… list.csv")
    assert "A Patient One SP-001" in " ".join(user.page.locator("#pairing").inner_text().split())
    user.confirm_decision("Apply file")
    assert lab.read_outbox("p", "sample_id") == NAMED
    user.activate_controls("To do", "Dismiss… old.csv")
    user.confirm_decision("Dismiss file")
    assert lab.read_outbox("q", "sample_id") == {"X": "X", "Y": "Y"}
    lab.deliver()
    user.activate_controls("To do")
    assert "No run, sample or file is waiting" in user.page.inner_text("main")


def test_paste_a_map_and_a_sheet_then_upload_a_sheet(lab, user):
    lab.deliver({"p.csv": make_plate(named=False)})
    user.log_in("tech")
    user.activate_controls("Plate map… p")
    user.paste_text("p A1 sample", "1\t2\r\nA\tA\r\nB\tB\r\n")
    assert "Nothing was pasted" in user.page.inner_text("#input-error")
    user.paste_text("p A1 sample", "A\tA\r\nB\tB\r\n")
    user.paste_text("p A1 target", "ACTB\tTP63\r\nACTB\tTP63\r\n")
    user.activate_controls("Preview")
    user.confirm_decision("Apply plate map")
    assert lab.read_outbox("p", "value") == {"A": 5, "B": 5}
    user.activate_controls("Sample sheet…")
    user.paste_text("A name", 'First\tSP-8\r\n"Second\nline"\tSP-9\r\n')
    user.activate_controls("Preview", "Back to the form", "Preview")
    user.confirm_decision("Apply sample sheet")
    assert lab.read_outbox("p", "sample_id") == {"A": "First", "B": "Second line"}
    user.activate_controls("Sample sheet…")
    upload = {"name": "names.csv", "mimeType": "text/csv", "buffer": SHEET.encode()}
    user.page.get_by_label("Upload").set_input_files(upload)
    user.activate_controls("Preview")
    user.confirm_decision("Apply sample sheet")
    assert lab.read_outbox("p", "sample_id") == NAMED


def test_exclude_restore_omit_change_lot_search_and_download(lab, user):
    lab.deliver({"p.csv": make_plate() + "A3,A,TP63,26.00\n", "p_samples.csv": SHEET})
    user.log_in("tech")
    user.activate_controls("Runs", "p", "Exclude… B")
    user.confirm_decision("Exclude sample")
    assert lab.read_outbox("p", "status") == {"A": "final", "B": "failed"}
    user.activate_controls("Restore… B")
    user.confirm_decision("Restore sample")
    assert lab.read_outbox("p", "value") == {"A": 5.5, "B": 5}
    user.activate_controls("Omit wells…")
    user.focus_element(user.page.get_by_label("Omit p:A3"))
    user.page.keyboard.press("Space")
    user.activate_controls("Preview")
    user.confirm_decision("Omit wells")
    assert lab.read_outbox("p", "value") == {"A": 5, "B": 5}
    user.activate_controls("Change lot…")
    user.fill_field("Lot", "L7")
    user.activate_controls("Preview")
    user.confirm_decision("Change lot")
    assert lab.read_outbox("p", "lot") == {"A": "L7", "B": "L7"}
    with user.page.expect_download() as download:
        user.page.get_by_role("link", name="qc.csv").click()
    assert download.value.path().read_bytes() == (lab.root / "results/p/r5/qc.csv").read_bytes()
    user.focus_element(user.page.get_by_role("searchbox"))
    with user.page.expect_navigation():
        user.page.keyboard.type("sp-002\n")
    user.activate_controls("B", "Printable report")
    user.page.wait_for_selector("body.ready")
    assert "Patient Two" in user.page.inner_text("#subpage")
    assert "Patient One" not in user.page.inner_text("#subpage")


def test_approve_with_password(lab, user):
    lab.configure_inbox(require_approval=True)
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    user.log_in("rev")
    user.activate_controls("Approve… p")
    assert "A TP63 dCt – 5" in " ".join(user.page.inner_text("#values").split())
    user.fill_field("Your password", PASSWORD)
    user.confirm_decision("Approve run")
    assert (lab.read_outbox("p", "sample_id"), lab.get_revision("p").account) == (NAMED, "rev")


def test_reject_reopen_release_and_accept_beside_the_control_chart(lab, user):
    chart = 'platform = "ncounter"\n[[charts]]\ncontrol = "CTRL"\ngene = "KRT7"\nmean = 0\nsd = 1\n'
    lab.write_files({"assay.toml": chart}, ".")
    lab.configure_inbox(housekeeping=[], assay="assay.toml", signatures=["hamaneh2022"], lanes=3)
    control = simulate_rcc(Specimen("CTRL"), lane=3, counts={"KRT7": 8000})
    lab.deliver({**make_lanes(2, faults={2: "low_input"}), "CTRL.RCC": control})
    (run,) = lab.runs
    user.log_in("rev")
    user.activate_controls(f"Reject… {run}")
    user.confirm_decision("Reject run")
    assert lab.read_outbox(run, "status")["S1"] == "failed"
    user.activate_controls("Reopen…")
    user.confirm_decision("Reopen run")
    user.activate_controls(f"Release… {run}")
    user.page.get_by_text("this run", exact=True).wait_for()
    previewed_call = user.page.locator("#changes tr", has_text="S1").locator("b").inner_text()
    user.confirm_decision("Release run")
    assert lab.read_outbox(run, "call")["S1"] == previewed_call
    assert lab.read_outbox(run, "status")["S2"] == "failed"
    user.activate_controls("Accept… S2")
    user.confirm_decision("Accept sample")
    assert lab.read_outbox(run, "qc_status")["S2"] == "warn"
