"""A text table that ends at a storage block's boundary is refused. All tables are simulated."""

import subprocess
import sys

import pandas as pd
import pytest

import assayproc
from parsers.core.errors import IncompleteFileError
from parsers.core.source import Source, load_source
from parsers.qpcr.plate_map.reader import read_plate_map
from parsers.registry import read_source
from parsers.sample_sheet.reader import read_sample_sheet
from tests.parsers.readers import read_log2_matrix

PLATE = "Well,Sample,Target,Cq\nA1,S{},R,18.21\nA2,S2,R,25.47\n"
COUNTS = "gene,S{},S2\nAGR2,10,300\nKRT5,20,0\n"
MATRIX = "gene,S{},S2\nAGR2,10.25,3.50\nKRT5,4.75,1.25\n"
SHEET = "sample,name\nS{},Alice\nS2,Bob\n"


def pad_to_size(template, size):
    """Return `template` as `size` bytes, with spaces at its `{}`."""
    return template.format(" " * (size - len(template.format("")))).encode()


@pytest.mark.parametrize(
    ("read", "template"),
    [
        (read_source, PLATE),
        (read_source, COUNTS),
        (read_log2_matrix, MATRIX),
        (read_sample_sheet, SHEET),
        (read_plate_map, "Well,Sample\nA1,Alice{}\nA2,Bob\n"),
    ],
)
def test_table_that_ends_at_a_block_boundary_is_refused(read, template):
    unterminated, half_crlf = template[:-1], template.replace("\n", "\r\n")[:-1]
    for text, size in [(unterminated, 1536), (half_crlf, 512), (template, 8192)]:
        data = pad_to_size(text, size)
        with pytest.raises(IncompleteFileError, match="add an empty line"):
            read(Source("file.csv", data))
        assert read(Source("file.csv", data + b"\n"))
        assert read(Source("file.csv", data, is_archived=True))
        assert read(Source("file.csv", pad_to_size(text, size - 1)))
    assert read(Source("file.csv", pad_to_size(template, 1536)))


@pytest.mark.parametrize(
    "template",
    [
        COUNTS + "Total,30,300\n",
        COUNTS + "Exported on Monday\n",
        PLATE + "\nAnalysis Type,Singleplex\n",
    ],
)
def test_footer_shows_that_no_row_is_missing(template):
    assert read_source(Source("file.csv", pad_to_size(template, 4096)))
    with pytest.raises(IncompleteFileError, match="multiple of 512"):
        read_source(Source("file.csv", pad_to_size(template[:-1], 4096)))


def test_own_result_files_are_read_at_any_size():
    assert read_log2_matrix(Source("expression.csv", pad_to_size(MATRIX, 4096)))
    raw_table = "gene,class,S{}\nACTB,Housekeeping,900\nKRT5,Endogenous,12\n"
    assert read_source(Source("copy.csv", pad_to_size(raw_table, 4096)))


def test_frame_is_read_at_any_size():
    counts = pd.DataFrame({"AGR2": [10], "KRT5": [9000]}, index=["S"])
    padding = "1" * (4096 - len(counts.T.to_csv(index_label="gene")))
    result = assayproc.process(counts.rename(index={"S": "S" + padding}), assay="htg")
    assert result.raw.to_numpy().tolist() == [[10, 9000]]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_copy_that_the_system_interrupted_is_refused(tmp_path):
    rows = "".join(f"S{index:04},Anne-Marie Example\n" for index in range(100))
    (tmp_path / "whole.csv").write_text("sample,name\n" + rows)
    # ulimit -f counts blocks of 512 bytes.
    command = "ulimit -c 0; ulimit -f 2; cat whole.csv > copy.csv"
    assert subprocess.run(["sh", "-c", command], cwd=tmp_path, check=False).returncode
    with pytest.raises(IncompleteFileError, match="interrupted copy"):
        read_sample_sheet(load_source(tmp_path / "copy.csv"))
