"""Previews, stale pages, sheets and maps, through the console's forms."""

import io
import shutil

import pytest

from assayproc.console import decisions
from assayproc.demo import htg, ncounter
from assayproc.workspace.reprocess import reprocess_runs
from tests.console.harness import SHEET
from tests.parsers.qpcr.eds.builders import make_eds, make_export, simulate_reactions
from tests.watch.harness import make_plate


def test_preview_changes_nothing_and_confirmation_needs_a_reason(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    client = lab.log_in("tech")
    client.get("/runs/p/exclude?sample=A")
    assert [client.list_column(i, "//*[@id='changes']") for i in (1, 4)] == [
        ["Patient One"],
        ["fail"],
    ]
    client.confirm_decision(reason=" ... ")
    assert ("Give a reason" in client.text, lab.get_revision("p").number) == (True, 1)
    client.confirm_decision(reason="tube cracked")
    revision = lab.get_revision("p")
    assert (revision.number, revision.account, revision.reason) == (2, "tech", "tube cracked")
    client.get("/history?person=TECH")
    assert client.list_column(4) == ["tube cracked"]


def test_reference_genes_finish_an_unfinished_run_and_cannot_change_a_finished_one(lab):
    lab.configure_inbox(housekeeping=[])
    lab.deliver({"p.csv": make_plate()})
    client = lab.log_in("rev")
    client.get("/")
    (path,) = client.page.xpath("//a[.='Reference genes…']/@href")
    client.get(path)
    client.submit_form(housekeeping=" , ")
    assert "No reference gene is named" in client.text
    client.submit_form(housekeeping="ACTB")
    client.confirm_decision()
    assert lab.read_outbox("p", "value") == {"A": 5, "B": 5}
    assert client.get(path).status_code == 404


@pytest.mark.parametrize("platform", ["ncounter", "htg"])
def test_reference_genes_finish_an_unfinished_count_run(lab, platform):
    if platform == "htg":
        assay = 'version = 1\nname = "hk"\nplatform = "htg"\n[[steps]]\nstep = "housekeeping"\n'
        lab.write_files({"assay.toml": assay}, ".")
        lab.configure_inbox(housekeeping=[], assay="assay.toml")
        lab.deliver({"p.csv": htg.simulate_export(3)})
    else:
        lab.configure_inbox(housekeeping=[])
        files = ncounter.simulate_cartridge().items()
        lab.deliver({name: data.replace(b"Housekeeping", b"Endogenous") for name, data in files})
    (run,) = lab.runs
    assert "marks no housekeeping genes" in lab.get_revision(run).problem
    client = lab.log_in("rev")
    client.get("/")
    (path,) = client.page.xpath("//a[.='Reference genes…']/@href")
    client.get(f"/runs/{run}")
    assert client.page.xpath("//a[.='Reference genes…']/@href") == [path]
    client.get(path)
    client.submit_form(housekeeping="NO_SUCH_GENE")
    assert "NO_SUCH_GENE" in client.text
    client.get(path)
    client.submit_form(housekeeping="ACTB")
    client.confirm_decision()
    assert not lab.get_revision(run).problem
    # Scaling by one housekeeper gives it the same value in every sample.
    (row,) = (row for row in lab.read_table(run, "normalized.csv") if row.pop("gene") == "ACTB")
    values = list(map(float, row.values()))
    assert values == pytest.approx([values[0]] * len(lab.get_samples(run)), abs=1e-3)
    assert client.get(path).status_code == 404


def test_confirmation_says_if_the_run_is_held_afterwards(lab):
    lab.configure_inbox(require_approval=True)
    lab.deliver({"p.csv": make_plate()})
    client = lab.log_in("tech")
    client.get("/runs/p/exclude?sample=A")
    client.confirm_decision()
    assert "its results are not given yet" in client.text


def test_decision_on_a_stale_page_is_refused(lab):
    lab.deliver({"p.csv": make_plate()})
    first, second = lab.log_in("tech"), lab.log_in("rev")
    first.get("/runs/p/exclude?sample=A")
    second.get("/runs/p/exclude?sample=B")
    first.confirm_decision()
    second.confirm_decision(reason="typed text")
    assert (second.status, lab.get_revision("p").number) == (409, 2)
    assert second.page.xpath("//input[@name='reason']/@value") == ["typed text"]


@pytest.mark.parametrize(("step", "expected_status"), [("preview", 200), ("confirm", 409)])
def test_run_is_revised_during_a_request(lab, monkeypatch, step, expected_status):
    lab.deliver({"p.csv": make_plate()})
    client = lab.log_in("tech")
    client.get("/runs/p/exclude?sample=A")

    def revise_first(*arguments, **options):
        monkeypatch.setattr(decisions, "reprocess_runs", reprocess_runs)
        lab.run_command("reprocess", "p", "--exclude", "B", "--reason", "spilled")
        return reprocess_runs(*arguments, **options)

    monkeypatch.setattr(decisions, "reprocess_runs", revise_first)
    client.confirm_decision() if step == "confirm" else client.get(client.url)
    assert (client.status, lab.get_revision("p").number) == (expected_status, 2)
    assert client.page.xpath("//input[@name='revision']/@value") == ["2"]


def test_stale_well_form_does_not_restore_another_persons_omission(lab):
    lab.deliver({"p.csv": make_plate()})
    first, second = lab.log_in("tech"), lab.log_in("rev")
    for client, well in ((first, "p:A2"), (second, "p:B2")):
        client.get("/runs/p/wells")
        client.submit_form(well=well)
    first.confirm_decision()
    second.confirm_decision()
    assert (second.status, second.page.xpath("//input[@checked]/@value")) == (409, ["p:A2", "p:B2"])


def test_bad_file_gets_its_message_and_typed_cells_are_kept(lab):
    lab.deliver({"p.csv": make_plate(), "p_samples.csv": SHEET})
    client = lab.log_in("tech")
    client.get("/runs/p/sheet")
    field = client.get_field_name("A tissue")
    client.submit_form({field: "lung"}, file=(io.BytesIO(b"colour,size\nred,big\n"), "wrong.csv"))
    assert "wrong.csv: has no `sample` column" in client.text
    assert client.page.xpath("//input[@name=$name]/@value", name=field) == ["lung"]
    client.submit_form({client.get_field_name("B name"): 'O"Neil, Two'})
    client.confirm_decision()
    assert lab.read_outbox("p", "sample_id") == {"A": "Patient One", "B": 'O"Neil, Two'}


def test_map_grid_keeps_the_omissions_of_the_stored_map(lab):
    stored_map = (
        "Well,Sample,Target,Omit\nA1,A,ACTB,no\nA2,A,TP63,no\nB1,B,ACTB,no\nB2,B,TP63,yes\n"
    )
    lab.deliver({"p.csv": make_plate(named=False), "p_map.csv": stored_map})
    client = lab.log_in("tech")
    client.get("/runs/p/map")
    client.submit_form({client.get_field_name(f"p {well} sample"): "C" for well in ("A1", "A2")})
    client.confirm_decision()
    assert [(row["sample"], row["status"]) for row in lab.read_table("p", "raw.csv")] == [
        *[("C", "measured")] * 2,
        ("B", "measured"),
        ("B", "omitted"),
    ]


def test_waiting_sheet_is_attached_to_a_named_run(lab):
    lab.deliver({"p.csv": make_plate(), "list.csv": "file,sample,name\nq.csv,A,Patient One\n"})
    lab.deliver({"other.csv": "sample,name\nX,Patient Ten\n"})
    client = lab.log_in("tech")
    client.get("/")
    item = client.page.xpath("//tr[contains(td, 'other.csv')]//input[@name='item']/@value")[0]
    lab.deliver({"r.csv": make_plate("XY", shift=1), "r_samples.csv": "sample,name\nY,Wrong\n"})
    client.get(f"/attach?item={item}&run=R")
    client.confirm_decision()
    assert lab.read_outbox("r", "sample_id") == {"X": "Patient Ten", "Y": "Y"}


@pytest.mark.parametrize(
    ("sheets", "expected_names"),
    [
        ({"list.csv": SHEET}, ["", ""]),
        (
            {"p_samples.csv": SHEET, "p_sheet.csv": "sample,name\nA,Other\n"},
            ["Patient One", "Patient Two"],
        ),
    ],
)
def test_dismissal_ends_a_hold_without_a_watcher(lab, sheets, expected_names):
    lab.deliver({"p.csv": make_plate(), **sheets})
    lab.stop()
    (entry,) = (entry for entry in lab.status.companions if entry.file.endswith([*sheets][-1]))
    lab.log_in("tech").get(f"/runs/p/dismiss?review={entry.id}")
    assert (len(lab.reviews), lab.get_revision("p").number) == (len(sheets), 1)
    assert lab.run_command("dismiss", "p", entry.id, "--reason", "another run's").exit_code == 0
    assert (lab.get_hold_codes("p"), lab.get_patients("p")) == ([], expected_names)
    assert lab.read_outbox("p", "status") == {"A": "final", "B": "final"}
    lab.deliver()
    assert (lab.runs, lab.reviews) == ({"p": (2, 2)}, [])
    lab.verify()


def test_reviewer_chooses_between_a_run_file_and_its_export(lab):
    export = make_export(simulate_reactions(shift=0.4))
    lab.deliver({"plate7.eds": make_eds(simulate_reactions()), "plate7.txt": export})
    first_cq = lab.read_table("plate7", "raw.csv")[0]["cq"]
    client = lab.log_in("rev")
    client.get(client.page.xpath("//a[starts-with(., 'Use plate7')]/@href")[0])
    client.confirm_decision()
    assert set(lab.read_outbox("plate7", "status").values()) == {"final"}
    assert lab.read_table("plate7", "raw.csv")[0]["cq"] != first_cq


def test_dismissing_one_of_two_candidates_keeps_the_hold(lab):
    lab.deliver({"p.csv": make_plate(), "one.csv": SHEET, "two.csv": "sample,name\nA,Other\n"})
    client = lab.log_in("tech")
    client.get(f"/runs/p/dismiss?review={lab.status.companions[0].id}")
    client.confirm_decision()
    assert (lab.get_hold_codes("p"), len(lab.reviews)) == (["unconfirmed_companion"], 1)


def test_todo_page_gives_the_command_that_finishes_a_restore(lab):
    lab.deliver()
    lab.stop()
    marker = lab.root / "file-id.txt"
    shutil.copyfile(marker.rename(lab.root.with_name("original")), marker)  # as in a copy
    lab.deliver({"p.csv": make_plate()})
    client = lab.log_in("rev")
    assert "The workspace was restored" in client.text
    assert "assayproc finish-restore" in client.text
    lab.run_command("finish-restore", "--reason", "moved to a new disk")
    client.get("/")
    assert "finish-restore" not in client.text
    client.get("/history")
    assert "Restore finished" in client.text
