"""The summary section of a run report, parsed without JavaScript."""

import copy

import pytest
from msgspec.structs import replace

from assayproc.demo.ncounter import simulate_cartridge, simulate_rcc
from assayproc.demo.qpcr import simulate_mpi_plate, simulate_patients
from qc.rules import Overrides
from tests.report.builders import (
    make_named_lanes,
    process_faulty_cartridge,
    process_files,
    render_and_parse,
)


def test_summary_lists_failed_samples_first_with_reason_and_action():
    page = render_and_parse(process_faulty_cartridge())
    rows = page.get_table_rows("Next step")
    assert "2 of 12 samples failed QC" in page.text
    assert "9 Pass 1 Warn 2 Fail" in page.text
    assert [(row["Lane"], row["Sample"], row["QC"]) for row in rows[:4]] == [
        ("3", "c", "Fail"),
        ("7", "g", "Fail"),
        ("9", "i", "Warn"),
        ("1", "a", "Pass"),
    ]
    assert "fields of view" in rows[0]["Why"]
    assert "scan it again" in rows[0]["Next step"]
    assert [row["hamaneh2022"].split()[0] for row in rows[:5]] == ["–", "–", "LUAD", "LUAD", "LUSC"]
    assert len(rows) == 12


def test_next_steps_table_lists_each_failed_sample_once():
    files = {}
    for n in range(3):
        names = [f"c{n}l{lane}" for lane in range(1, 13)]
        files |= make_named_lanes(
            *names, cartridge_id=f"C{n}", seed=n, faults={2: "imaging", 5: "hybridization"}
        )
    page = render_and_parse(process_files(files))
    failed = [
        row["Which"].split(", ") for row in page.get_table_rows("Which") if "Fail" in row["Samples"]
    ]
    assert sorted(name for names in failed for name in names) == [
        f"c{n}l{lane}" for n in range(3) for lane in (2, 5)
    ]
    assert page.get_table_rows("Why")[0]["Sample"] == "c0l2 C0 lane 2"


def test_summary_lists_checks_that_are_not_evaluable():
    page = render_and_parse(process_files({"only.RCC": simulate_rcc()}))
    assert "The sample passed QC" in page.text
    assert any("two lanes" in row["Check"] for row in page.get_table_rows("Samples"))


def test_overrides_appear_in_summary_and_sample_page():
    overrides = Overrides(accepted={"b": "rescan agreed"}, excluded={"c": "wrong tube"})
    page = render_and_parse(
        process_files(make_named_lanes(*"abc", faults={2: "imaging"}), overrides=overrides)
    )
    assert [row["QC"] for row in page.get_table_rows("Why")] == [
        "Fail excluded",
        "Warn overridden",
        "Pass",
    ]
    assert "rescan agreed" in page.get_sample_page("b").text
    assert "wrong tube" in page.get_sample_page("c").text


def test_borderline_call_is_marked_everywhere():
    result = process_faulty_cartridge()
    borderline_score = replace(result.score_rows[0], score=0.03, call="LUAD", borderline=True)
    page = render_and_parse(
        copy.replace(result, score_rows=(borderline_score, *result.score_rows[1:]))
    )
    assert "1 borderline call" in page.text
    assert page.get_table_rows("Why")[3]["hamaneh2022"] == "LUAD 0.03 borderline"
    assert page.get_table_rows("Genes")[0]["Call"] == "LUAD borderline"
    assert page.get_sample_page("a").get_table_rows("Call")[0]["Call"] == "LUAD borderline"
    assert {t["name"]: t["y"] for t in page.figures["hamaneh2022"]["data"]}["borderline"] == [0.03]


def test_held_calls_are_hidden_everywhere():
    page = render_and_parse(process_faulty_cartridge(), hold="control broke 1-3s")
    sample = page.get_sample_page("a")
    assert "Why it is held Control broke 1-3s" in page.text
    assert {row["hamaneh2022"] for row in page.get_table_rows("Why")} == {"Held", "–"}
    assert "LUAD" not in str(page.figures["hamaneh2022"]["data"])
    assert "Calls held" in sample.text
    assert "LUAD" not in sample.text


@pytest.mark.parametrize(
    ("provenance", "expected"),
    [
        ({"hold": "control broke 1-3s"}, "Calls held: do not report them"),
        ({"rejected": "by kim on 2026-03-04: expired"}, "The run was rejected, and has no results"),
    ],
)
def test_blocked_run_has_no_passing_headline(provenance, expected):
    page = render_and_parse(process_files(make_named_lanes("a", "b")), **provenance)
    for parsed in (page, page.get_sample_page("a")):
        (headline,) = parsed.main.find_class("tally")
        assert headline.findtext(".//b") == expected
        assert headline.find_class("pass") == headline.find_class("is-pass") == []


def test_released_sample_page_gives_hold_cause_but_not_release_reason():
    released = "by kim on 2026-03-04: swapped with Ann Lee's tube"
    page = render_and_parse(
        process_faulty_cartridge(),
        released=released,
        released_by="by kim on 2026-03-04",
        released_from="control C1 failed QC",
    )
    assert f"Calls released by hand {released}" in page.text
    text = page.get_sample_page("a").text
    assert "Released by kim on 2026-03-04 The run was held because control C1 failed QC." in text
    assert "Ann Lee" not in text


def test_sample_page_shows_failed_control():
    result = copy.replace(process_faulty_cartridge())
    result.control_faults["a"] = "the control C1 is absent"
    page = render_and_parse(result)
    assert (
        "a control failed or is absent The control C1 is absent." in page.get_sample_page("a").text
    )
    assert "C1" not in page.get_sample_page("b").text


def test_note_on_call_is_visible_in_summary_and_open_table():
    result = process_faulty_cartridge()
    noted_score = replace(result.score_rows[0], note="not corrected for the lot: KRT5")
    page = render_and_parse(copy.replace(result, score_rows=(noted_score, *result.score_rows[1:])))
    assert "1 call with a note" in page.text
    assert page.get_table_rows("Why")[3]["hamaneh2022"].endswith(
        "note not corrected for the lot: KRT5"
    )
    assert page.main.xpath("//details//th[.='Genes']") == []


def test_rejected_file_notice_precedes_verdicts():
    files = simulate_cartridge(2) | {"cut.RCC": simulate_rcc(lane=3)[:900]}
    text = render_and_parse(process_files(files)).text
    assert text.index("1 file refused") < text.index("cut.RCC") < text.index("All 2 samples passed")


def test_unfinished_run_shows_verdicts_and_plots():
    export = simulate_mpi_plate(simulate_patients(4)).replace(b"Endogenous Control", b"Remark")
    result = process_files({"plate.txt": export})
    page = render_and_parse(result)
    assert result.log2 is None
    assert page.text.index("could not be finished") < page.text.index("passed QC")
    assert "--housekeeping" in page.text
    assert {"Replicate spread", "Housekeeper stability"} <= page.figures.keys()
    assert "After normalization" not in page.figures


def test_report_renders_when_all_samples_fail():
    page = render_and_parse(
        process_files(make_named_lanes("a", "b", faults={1: "imaging", 2: "imaging"}))
    )
    assert "All 2 samples failed QC" in page.text
    assert "Before normalization" in page.figures
