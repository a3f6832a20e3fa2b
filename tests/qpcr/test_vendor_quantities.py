"""Absolute quantities against those in vendors' exports."""

import math
import re
from statistics import fmean
from zipfile import ZipFile

import pytest

import assayproc
from assayproc.qpcr.absolute_quantity import VENDOR_CURVE_NOTE
from parsers.core.source import load_source
from parsers.qpcr.layout.worksheets import find_results
from parsers.tabular.cells import TabularFile

# Vendors report quantities from any curve, and the test needs them from every well.
NO_LIMITS = """platform = "qpcr"
[qc]
curve_efficiency = { min = 0, max = 1000 }
curve_r2 = { min = 0 }
ntc_margin = { min = -50 }
failed_ntc_margin = { min = -50 }
"""
# The export, its quantity column, and the unit to which it rounds Cq.
EXPORTS = [
    ("qpcr/ab-quantstudio/qs7flex_stdcurve_96.txt", "Quantity", 1e-3),
    ("qpcr/ab-quantstudio/qs3_stdcurve_resaved.csv", "Quantity", 1e-3),
    ("qpcr/ab-quantstudio/qs6flex_stdcurve.xlsx", "Quantity", 4e-6),
    ("qpcr-native/qs3.xls", "Quantity", 4e-6),
    ("qpcr/agilent/mxpro_padded_decimal_comma.txt", "Quantity (copies)", 1e-2),
    ("qpcr/biorad-cfx/cfx384_content_edited.txt", "Starting Quantity (SQ)", 1e-2),
    ("qpcr/biorad-cfx/cfx_manager1_decimal_comma.txt", "Starting Quantity (SQ)", 1e-2),
    ("qpcr/biorad-cfx/cfx_native_cq_results.xlsx", "Starting Quantity (SQ)", 1e-10),
    ("qpcr/qiagen-rotorgene/rotorgene6_semicolon_decimal_comma.csv", "Calc Conc (ng/ul)", 1e-2),
    ("qpcr/fluidigm-biomark/biomark_96x96_decimal_comma.csv", "Calibrated rConc {}", 1e-8),
]
# Their quantities are not from the least-squares line of their standards.
OTHER_CURVE_EXPORTS = [
    ("qpcr/roche-lightcycler/lc480_384_standards.txt", "Concentration", 1e-2),
    ("qpcr/ab-quantstudio/qs7flex_results_only.txt", "Quantity", 1e-3),
]


def parse_rounded_number(cell):
    """Return the number in `cell`, and the unit of its last digit."""
    text = cell.replace(",", "" if "." in cell else ".").lower()
    mantissa, _, exponent = text.partition("e")
    return float(text), 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))


def compute_well_quantities(path, tmp_path):
    """Process `path` with a plate map that makes each sample well its own sample."""
    wells = assayproc.read(path).query("role == 'unknown' or role == 'standard'")
    lines = [
        f"{w.well},{w.well},{w.target or 'T'},{w.role}\n" for w in wells.itertuples(index=False)
    ]
    (tmp_path / "map.csv").write_text("Well,Sample,Target,Role\n" + "".join(lines), "utf-8")
    (tmp_path / "assay.toml").write_text(NO_LIMITS, "utf-8")
    result = assayproc.process(
        path, plate_map=tmp_path / "map.csv", assay=tmp_path / "assay.toml", use_file="map.csv"
    )
    assert result.problem is None
    return result.quantity_rows, {curve.target: curve for curve in result.plates.curves}


def read_vendor_cells(path, header):
    ((table,),) = find_results(TabularFile(load_source(path))).values()
    (column,) = table.find_columns(header)
    return dict(zip(table.get_column("well"), table.get_cells(column), strict=True))


@pytest.mark.parametrize(("export", "header", "cq_unit"), EXPORTS + OTHER_CURVE_EXPORTS)
def test_each_well_equals_the_vendors_quantity(shared, tmp_path, export, header, cq_unit):
    path = shared / "corpus" / export
    cells = read_vendor_cells(path, header)
    rows, curves = compute_well_quantities(path, tmp_path)
    compared_count = 0
    for row in rows:
        if row.n and cells[row.sample] and "outside the QC limits" not in row.note:
            expected, quantity_unit = parse_rounded_number(cells[row.sample])
            # The well's Cq and the curve may each be off by half a unit, and more if extrapolated.
            cycles = cq_unit * (2 if row.is_extrapolated else 1)
            if "quantstudio" in export or "native" in export:  # it rounds its line to 4 decimals
                cycles += 1e-4 * (1 + abs(math.log10(row.quantity)))
            tolerance = row.quantity * cycles * math.log(10) / -curves[row.target].slope
            assert row.quantity == pytest.approx(expected, abs=tolerance + quantity_unit / 2), row
            compared_count += 1
    assert compared_count >= 15
    uses_vendor_curve = {VENDOR_CURVE_NOTE in row.note for row in rows if row.quantity}
    assert uses_vendor_curve == {(export, header, cq_unit) in OTHER_CURVE_EXPORTS}


def test_sample_means_equal_the_vendors_with_default_settings(shared):
    result = assayproc.process(shared / "corpus/qpcr/ab-quantstudio/qs7flex_stdcurve_96.txt")
    assert result.problem is None
    assert list(result.quantities["quantity"]) == pytest.approx(
        [5314.592, 10484.030], rel=3.4e-4
    )  # 0.0005 cycles


def test_sample_means_equal_those_in_a_stepone_rdml_file(shared):
    result = assayproc.process(shared / "corpus/qpcr/rdml/stepone_v10.rdml")
    wells = [[2484.3098, 2697.0542, 2473.0637], [4774.9272, 4799.5015, 4917.3267]]
    assert list(result.quantities["quantity"]) == pytest.approx(list(map(fmean, wells)), rel=1e-4)


def test_wells_equal_the_quantities_in_a_lightcycler_96_file(shared, tmp_path):
    path = shared / "corpus/qpcr-native/lc96_excluded_standard.lc96p"
    with ZipFile(path) as archive:
        stored = re.findall(
            rb"<absQuantDataSource>.*?<concentration>(.*?)<",
            archive.read("calculated_data.xml"),
            re.DOTALL,
        )
    quantities = [row.quantity for row in compute_well_quantities(path, tmp_path)[0] if row.n]
    assert len(quantities) == 53
    for quantity in quantities:
        assert min(abs(float(text) / quantity - 1) for text in stored) < 1e-9


def test_sample_means_equal_those_in_an_eds_file(shared):
    path = shared / "corpus/qpcr-native/qs7_standard_curve.eds"
    with ZipFile(path) as archive:
        lines = archive.read("apldbio/sds/analysis_result.txt").decode().splitlines()
    rows = [line.split("\t") for line in lines if "\tTarget\t" in line]
    expected = {row[1]: float(row[9]) for row in rows}  # Avg Qty
    actual = {row.sample: row.quantity for row in assayproc.process(path).quantity_rows}
    assert actual == pytest.approx(expected, rel=3e-4)  # it truncates its slope to 4 decimals


def test_export_of_selected_wells_gives_its_own_means(shared):
    """It has the standards of 1e8 and 1e7 only, whose slope is -3.135. It states -3.196."""
    path = shared / "corpus/qpcr/ab-quantstudio/qs7flex_results_only.txt"
    result = assayproc.process(path)
    expected = [127155.960, 150986.000, 70227.500, 138438.230, 10248.948, 60557.844]
    assert list(result.quantities["quantity"]) == pytest.approx(expected, rel=2e-7)
    assert all(VENDOR_CURVE_NOTE in note for note in result.quantities["note"])
