"""A text file without a final line break is read unless its last cell may be truncated."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import IncompleteFileError
from parsers.core.source import Source
from parsers.matrix.reader import read_matrix
from parsers.qpcr.plate_map.reader import read_plate_map
from parsers.registry import read_source, read_sources
from parsers.sample_sheet.reader import read_sample_sheet
from tests.builders import make_zip
from tests.parsers.readers import read_log2_matrix

PLATE = "Well,Sample,Target,Cq\nA1,S1,R,18.2\nA2,S1,T,25.47\nA3,S2,R,18.4\nA4,S2,T,"
COUNTS = "Class,Name,S1,S2,S3,S4\nHousekeeping,ACTB,900,900,900,900\nEndogenous,KRT5,12,1400,85,"
MATRIX = "gene,S1,S2\nAGR2,10.25,3.5\nKRT5,4.75,"
SHEET = "sample,name\nS1,MRN1204\nS2,MRN5531\nS3,"


def read_linear_matrix(source):
    return read_matrix(source, "linear", is_gene=str.isupper)


CASES = [
    (read_source, PLATE, "25.13", ["25.1", "25.", "25", "2", ""]),
    (read_source, "Well,Cq,Sample\nA1,18.2,P11\nA2,25.4,P11\nA3,18.4,", "P12", ["P1", "P", ""]),
    (
        read_source,
        "Sample,GAPDH Ct,IL6 Ct\nS1,18.2,25.47\nS2,18.4,26.3\nS3,18.1,",
        "25.13",
        ["25.1"],
    ),
    (read_source, COUNTS, '"215000"', ["21500", "215", "2"]),
    (read_source, COUNTS, "0", ["21500"]),
    (read_source, COUNTS, "215000,", ["215000"]),
    (read_linear_matrix, "gene,S1,S2\nAGR2,10,35\nKRT5,47,", '"21500"', ["2150"]),
    (read_log2_matrix, MATRIX, "12.75", ["12.7", "12", "1"]),
    (read_sample_sheet, SHEET, "MRN7734", ["MRN773", "MRN7", "M", ""]),
    (read_sample_sheet, "sample,name\nA,P1\nB,P2\nC,P9\nD,", "P10", ["P1"]),
    (read_sample_sheet, "sample,age,stage\nS1,61,IIB\nS2,", "70,IIA", ["70,II", "70", "7"]),
    (read_plate_map, "Well,Sample\nA1,P11\nA2,", "P12", ["P1", ""]),
    (read_plate_map, "Sample,1,2,3\nA,P10,P10,P11\nB,P12,P12,", "P13", ["P1", ""]),
]


@pytest.mark.parametrize(("read", "start", "complete_end", "truncated_ends"), CASES)
def test_truncated_last_cell_is_refused(read, start, complete_end, truncated_ends):
    assert read(Source("file.csv", (start + complete_end).encode()))
    for end in truncated_ends:
        with pytest.raises(IncompleteFileError, match="may be truncated"):
            read(Source("file.csv", (start + end).encode()))
        assert read(Source("file.csv", f"{start}{end}\n".encode()))


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_source, PLATE + '"25.1"'),
        (read_source, "gene,S1,S2\nTotal,30,700\nAGR2,10,300\nKRT5,20,400"),
        (read_source, "Well,Sample,Target,Cq,Notes\nA1,S1,R,18.2,bubble\nA2,S1,T,25.1,"),
        (read_sample_sheet, "sample,name\nS1,Alice\nS2,Bob"),
        (read_sample_sheet, "sample,name,role\nS1,P1,\nS2,P2,"),
        (read_sample_sheet, SHEET + "MRN7734\nChecked on Monday"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unambiguous_ending_is_read(read, text, encoding):
    assert read(Source("file.csv", text.encode(encoding)))


def test_archived_file_is_read_as_it_was_accepted():
    run = read_source(Source("file.csv", (PLATE + "25.1").encode(), is_archived=True))
    assert run.wells[-1].cq == 25.1


def test_last_count_in_an_archived_zip_is_read():
    archive = Source("run.zip", make_zip({"file.csv": COUNTS + "2150"}), is_archived=True)
    (run,) = read_sources([archive]).runs
    assert run.counts[-1, run.probes.names.index("KRT5")] == 2150


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1000, 3999), st.integers(1, 4))
def test_cq_is_never_read_without_its_last_digits(hundredths, lost_count):
    text = f"{PLATE}{hundredths / 100:.2f}"
    with pytest.raises(IncompleteFileError):
        read_source(Source("file.csv", text[:-lost_count].encode()))
