"""Tests of the RCC file reader."""

import codecs
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assayproc.demo.ncounter import simulate_rcc
from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.model import ProbeKind
from tests.parsers.builders import (
    get_counts_by_probe,
    get_sample_names,
    make_delimited_file,
    make_workbook,
    parse_csv_rows,
    read_run,
)

PROBES = [
    ("Endogenous", "KRT5", 1200),
    ("Housekeeping", "ACTB", 30),
    ("Positive", "POS_A(128)", 9000),
    ("Negative", "NEG_A(0)", 0),
]
COUNTS = {"KRT5": 1200, "ACTB": 30, "POS_A(128)": 9000, "NEG_A(0)": 0}
LANE = simulate_rcc(probes=PROBES, lane=7, attributes={"BindingDensity": "0.85"})


def read_lane(data):
    return read_run(data, "in/a lane.RCC")


def test_lane_is_named_by_file_and_has_its_attributes():
    run = read_lane(LANE)
    (sample,) = run.samples
    assert (sample.name, sample.date, run.panel) == ("a lane", "2026-01-05", "Simulated_Lung_v1")
    assert (sample.lane.number, sample.lane.sample_id, sample.lane.fov_counted) == (7, "S001", 550)
    assert get_counts_by_probe(run) == COUNTS
    assert run.probes.kinds == ("target", "housekeeping", "positive", "negative")
    assert run.warnings == ()


def pad_rows(data):
    return [(row + [""] * 4)[:4] for row in parse_csv_rows(data)]


@pytest.mark.parametrize(
    "data",
    [
        LANE.replace(b"\r\n", b"\r"),
        LANE.replace(b"\r\n", b"\r\r\n"),
        LANE.replace(b"\r\n", b" \n"),
        b"\r\n" + LANE.rstrip(),
        LANE.decode().encode("utf-16"),
        LANE.decode().encode("utf-8-sig"),
        LANE.replace(b",1200", b",1200.0"),
        make_delimited_file(pad_rows(LANE)),
        make_delimited_file(pad_rows(LANE), quoting=1),
        make_delimited_file(pad_rows(LANE), delimiter="\t"),
        make_delimited_file(pad_rows(LANE), delimiter=";").replace(b"0.85", b"0,85"),
        make_delimited_file([line] for line in LANE.decode().splitlines()),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("name", ["a.RCC", "a.txt"])
def test_resaved_rcc_gives_same_counts_and_attributes(data, name):
    run = read_run(data, name)
    assert get_counts_by_probe(run) == COUNTS
    assert run.samples[0].lane == read_lane(LANE).samples[0].lane


@pytest.mark.parametrize(
    "typed",
    [
        "R&D",
        "a<b>c</b>",
        "<!-- x -->",
        "&amp;",
        "<![CDATA[x]]>",
        "<Messages>",
        '5" cut',
        "a, b",
        "µ",
    ],
)
def test_special_characters_in_sample_id_are_preserved(typed):
    run = read_lane(LANE.replace(b"ID,S001", b"ID," + typed.encode()))
    assert (run.samples[0].lane.sample_id, get_counts_by_probe(run)) == (typed, COUNTS)


def test_multiline_comment_does_not_change_attributes():
    data = LANE.replace(b"simulated\r\nDate", b'"one\r\nID,two\r\nGeneRLF,three\r\n<b>\r\nDate')
    run = read_lane(data)
    assert (run.samples[0].lane.sample_id, run.panel) == ("S001", "Simulated_Lung_v1")


def test_rcc_does_not_load_xml_entities(tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("hidden", encoding="utf-8")
    doctype = f'<!DOCTYPE RCC [<!ENTITY x SYSTEM "{secret.as_uri()}">]>\r\n'.encode()
    assert (
        read_lane(doctype + LANE.replace(b"ID,S001", b"ID,&x;")).samples[0].lane.sample_id == "&x;"
    )


def test_truncated_rcc_is_incomplete_or_has_all_counts():
    accepted_endings = []
    for size in range(len(LANE)):
        try:
            assert get_counts_by_probe(read_lane(LANE[:size])) == COUNTS
            accepted_endings.append(LANE[:size].rstrip()[-10:])
        except IncompleteFileError:
            pass
    assert set(accepted_endings) == {b"e_Summary>", b"/Messages>"}


@pytest.mark.parametrize("written", [0, 5, 400, len(LANE) - 14, len(LANE)])
def test_nul_padded_rcc_is_incomplete(written):
    with pytest.raises(IncompleteFileError):
        read_lane(LANE[:written] + bytes(5000))


@pytest.mark.parametrize("count", ["-5", "n/a", "", "1.5", "1e99", "9" * 30, "1 2", "٣", "nan"])
def test_invalid_count_error_names_line_and_probe(count):
    with pytest.raises(InputError, match=r"a lane.RCC, line 29 \(probe ACTB\): the count is"):
        read_lane(simulate_rcc(probes=PROBES, counts={"ACTB": count}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LANE + LANE, "two files are joined"),
        ((codecs.BOM_UTF8 + LANE) * 2, "two files are joined"),
        (LANE.rstrip() + LANE, "two files are joined"),
        (LANE[:500] + LANE, "second"),
        (
            simulate_rcc(probes=[*PROBES, PROBES[0]]),
            "line 32: probe KRT5 occurs again, after line 28",
        ),
        (LANE.replace(b"ACTB,simulated", b"ACTB"), "line 29"),
        (LANE.replace(b",1200", b",1,200"), "line 28"),
        (LANE.replace(b"</Header>", b""), "do not open and close"),
        (simulate_rcc(probes=[]), "no probes"),
        (simulate_rcc(attributes={"FovCounted": "many"}), "FovCounted is 'many'"),
        (b"a letter", "not an RCC file"),
    ],
    ids=range(11),
)
def test_damaged_rcc_is_rejected_not_incomplete(data, message):
    with pytest.raises(InputError, match=message) as raised:
        read_lane(data)
    assert type(raised.value) is InputError


def test_codeset_cache_shares_probes_and_detects_changed_name():
    assert read_lane(simulate_rcc(lane=1)).probes is read_lane(simulate_rcc(lane=2)).probes
    assert "KRT9" in read_lane(simulate_rcc().replace(b"KRT5", b"KRT9")).probes.names


@given(st.lists(st.integers(0, 10**9), min_size=4, max_size=4), st.permutations(range(4)))
def test_plain_and_quoted_rcc_assign_counts_to_correct_probes(counts, order):
    probes = [(*PROBES[index][:2], counts[index]) for index in order]
    data = simulate_rcc(probes=probes)
    expected = {name: count for _, name, count in probes}
    assert (
        get_counts_by_probe(read_lane(data))
        == get_counts_by_probe(read_lane(make_delimited_file(parse_csv_rows(data), quoting=1)))
        == expected
    )


def get_read_outcome(data):
    try:
        run = read_lane(data)
    except InputError as error:
        return type(error), error.problem
    return get_counts_by_probe(run), run.probes, run.samples[0].lane, run.warnings


@given(
    st.integers(0, len(LANE)),
    st.integers(0, 3),
    st.lists(st.sampled_from([*',\n\r\0\x0c\x7f "<>&0-é', "]]>", "</Code_Summary>"]), max_size=3),
)
def test_fast_path_matches_general_parser_on_damaged_rcc(offset, length, typed):
    data = LANE[:offset] + "".join(typed).encode() + LANE[offset + length :]
    fast_path_outcome = get_read_outcome(data)
    with patch("parsers.counts.rcc._parse_standard_counts", return_value=None):
        assert get_read_outcome(data) == fast_path_outcome


@pytest.mark.parametrize("line_breaks", [(b"\r\n", b"\n"), (b"\n", b"\r\n")])
def test_one_different_line_break_changes_no_count(line_breaks):
    usual, other = line_breaks
    data = usual.join([*LANE.splitlines(), b""])
    expected = get_read_outcome(data)
    offset = data.index(usual + b"Negative")
    assert get_read_outcome(data[:offset] + other + data[offset + len(usual) :]) == expected
    assert expected == get_read_outcome(LANE)


def make_plexset_probes():
    probes = [("Positive", f"POS_{n}", 1000 + n) for n in (6, 4, 7, 3, 1, 5, 2, 8)]
    probes += [("Negative", f"NEG_{n}", n) for n in range(8, 0, -1)]
    for n in range(1, 9):
        genes = [(f"Endogenous{n}s", "KRT5", 100 + n), (f"Housekeeping{n}s", "ACTB", 200 + n)]
        probes += genes if n % 2 else genes[::-1]
    return probes


def test_plexset_lane_gives_eight_samples_with_separate_controls():
    run = read_lane(simulate_rcc(probes=make_plexset_probes()))
    assert get_sample_names(run) == [f"a lane_{letter}" for letter in "ABCDEFGH"]
    assert get_counts_by_probe(run, 3) == {"KRT5": 104, "ACTB": 204, "POS": 1004, "NEG": 4}
    assert run.probes.classes == ("Endogenous", "Housekeeping", "Positive", "Negative")
    assert run.samples[3].lane.plexset == "D"


def test_plexset_set_with_missing_probe_is_rejected():
    with pytest.raises(InputError, match=r"sets A and H do not have the same probes \(KRT5\)"):
        read_lane(simulate_rcc(probes=make_plexset_probes()[:-1]))


def test_mirna_correction_is_parsed_from_probe_name():
    probes = read_lane(
        simulate_rcc(probes=[("Endogenous1", "hsa-miR-155-5p|0.007", 74), PROBES[2]])
    ).probes
    assert (probes.genes, probes.corrections) == (("hsa-miR-155-5p", "POS_A(128)"), (0.007, 0))


def test_mirna_probe_with_external_correction_is_unsupported():
    old = [
        ("Endogenous1", "hsa-let-7a (+++ See Message below)", 9),
        ("Endogenous1", "hsa-let-7b", 9),
    ]
    run = read_lane(simulate_rcc(probes=old))
    assert run.probes.kinds == ("unsupported", "target")
    assert "need a correction" in run.warnings[0]


def test_copy_number_protein_and_unknown_classes_are_unsupported():
    others = [("Invariant", "_INV|+|Hg19|chr1", 4), ("Protein", "Akt|NA|0", 5), ("Novel", "X", 6)]
    run = read_lane(simulate_rcc(probes=[PROBES[0], *others]))
    assert set(run.probes.kinds) == {ProbeKind.UNSUPPORTED}
    assert "unknown class" in run.warnings[0]


def test_gene_in_two_classes_retains_both_rows():
    run = read_lane(simulate_rcc(probes=[("Housekeeping", "ACTB", 1), ("Endogenous", "ACTB", 2)]))
    assert run.probes.genes == ("ACTB (Housekeeping)", "ACTB")


@pytest.mark.parametrize(
    ("scanner", "instrument"),
    [("1609P0140", "sprint"), ("2201E0001", "pro"), ("DA26", "max"), ("1906Z0001", "unknown")],
)
def test_instrument_is_detected_from_scanner_id(scanner, instrument):
    run = read_lane(simulate_rcc(scanner=scanner))
    assert run.samples[0].lane.instrument == instrument
    assert bool(run.warnings) == (instrument == "unknown")


def test_invalid_date_warns_and_retains_lane():
    run = read_lane(simulate_rcc(date="201111122"))
    assert (run.samples[0].date, len(run.warnings)) == ("", 1)


@pytest.mark.parametrize(
    "rows",
    [parse_csv_rows(LANE), [[line] for line in LANE.decode().splitlines()]],
    ids=["split", "whole"],
)
def test_rcc_saved_as_workbook_retains_attributes(rows):
    run = read_run(make_workbook(Notes=[["by hand"]], Lane=rows), "a.xlsx")
    assert get_counts_by_probe(run) == COUNTS
    assert run.samples[0].lane == read_lane(LANE).samples[0].lane


def test_transcripts_with_same_name_are_both_retained():
    duplicate = b"Endogenous,KRT5,NM_OTHER,5\r\n</Code_Summary>"
    counts = get_counts_by_probe(read_lane(LANE.replace(b"</Code_Summary>", duplicate)))
    assert (counts["KRT5 (NM_OTHER)"], len(counts), "KRT5" in counts) == (5, 5, False)
