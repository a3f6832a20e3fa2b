"""The contents of a run report's plots and sample subpages."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace

from assayproc.demo import htg
from assayproc.demo.ncounter import simulate_rcc
from assayproc.demo.qpcr import QpcrSample, simulate_mpi_plate, simulate_patients
from assayproc.pipeline.process import process_read_result
from assayproc.pipeline.settings import load_settings
from assayproc.report.page import format_number
from assayproc.report.run_page import render_run_report
from assayproc.report.sections.normalization import compute_principal_components
from assayproc.stats.row_statistics import compute_row_quantiles
from parsers.registry import read_paths
from tests.public import load_expected_rows
from tests.report.builders import (
    process_faulty_cartridge,
    process_files,
    process_two_lots,
    render_and_parse,
)


def get_traces_by_name(figure):
    return {trace.get("name"): trace for trace in figure["data"]}


def test_cartridge_report_is_small_and_deterministic():
    report = render_run_report(process_faulty_cartridge())
    assert 1_000_000 < len(report) < 2_500_000
    assert render_run_report(process_faulty_cartridge()) == report


@pytest.mark.startup
def test_report_imports_no_heavy_library():
    code = (
        "import sys; from assayproc.report import run_page, plotly_script;"
        "plotly_script.read_plotly_script();"
        "print([m for m in ('plotly', 'pandas', 'scipy.stats') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_metric_plot_shows_lanes_and_limit():
    files = {
        "a.RCC": simulate_rcc(lane=10, attributes={"FovCount": 200, "FovCounted": 100}),
        "b.RCC": simulate_rcc(lane=2, attributes={"FovCount": 200, "FovCounted": 190}),
    }
    figure = render_and_parse(process_files(files)).figures["Share of fields of view counted"]
    markers = {name: (trace["x"], trace["y"]) for name, trace in get_traces_by_name(figure).items()}
    assert markers == {"within limits": ([1], [0.95]), "fail": ([2], [0.5])}
    assert figure["layout"]["xaxis"]["ticktext"] == ["b", "a"]
    assert [shape["y0"] for shape in figure["layout"]["shapes"]] == [0.75]
    assert len({trace["marker"]["symbol"] for trace in figure["data"]}) == 2


def test_htg_plate_plot_positions_values_by_well():
    result = process_files({"plate.csv": htg.simulate_export(10, faults={2: "low_input"})})
    figure = render_and_parse(result).figures["Number of target reads, on the plate"]
    for verdict in result.checks.verdicts:
        well = verdict.metrics["well"]
        drawn = figure["data"][1]["z"]["ABCDEFGH".index(well[0])][int(well[1:]) - 1]
        assert drawn == pytest.approx(verdict.metrics["target_reads"], rel=1e-4)


def test_qpcr_plate_plot_shows_every_cq_and_amplified_blanks():
    result = process_files(
        {"plate.txt": simulate_mpi_plate(simulate_patients(3), contaminated={"MAD2L1": 24.0})}
    )
    page = render_and_parse(result)
    (figure,) = (figure for title, figure in page.figures.items() if title.startswith("Plate"))
    for well in result.run.wells:
        row, column = well.position
        assert figure["data"][1]["z"][row][column] == pytest.approx(well.cq, abs=1e-3)
    blanks = [well for well in result.run.wells if well.role == "ntc" and well.cq]
    assert len(get_traces_by_name(figure)["blank that amplified"]["x"]) == len(blanks) > 0
    assert "MAD2L1" in {row["Target"] for row in page.get_table_rows("Role")[:1]}
    assert "withheld from the results" in page.text


def test_rq_plot_shows_intervals_and_undetected_targets():
    samples = [QpcrSample("base"), QpcrSample("none", undetected=("KRT6A",))]
    result = process_files({"plate.txt": simulate_mpi_plate(samples, calibrator="base")})
    targets = list(dict.fromkeys(r.target for r in result.plates.rows if r.rq or r.dct_above))
    figure = render_and_parse(result).choices["RQ"][targets.index("KRT6A")]
    (row,) = (r for r in result.plates.rows if (r.sample, r.target) == ("base", "KRT6A"))
    measured, undetected = figure["data"]
    assert (measured["x"], measured["y"], undetected["x"]) == ([1], [1], [2])
    assert 1 + measured["error_y"]["array"][0] == pytest.approx(row.rq_max, rel=1e-4)
    assert 1 - measured["error_y"]["arrayminus"][0] == pytest.approx(row.rq_min, rel=1e-4)


def test_reference_adds_distribution_bridge_and_lot_pca():
    page = render_and_parse(process_two_lots())
    (bridge,) = page.get_table_rows("Gap after")
    assert (bridge["Lot"], bridge["Specimens"]) == ("B", "4")
    assert float(bridge["Gap after"]) < float(bridge["Gap before"])
    assert "the reference's 60 patients" in page.text
    assert page.figures["hamaneh2022"]["data"][-1]["type"] == "bar"
    assert {"A", "B"} <= get_traces_by_name(page.figures["Principal components, by lot"]).keys()


def test_girard_scores_are_plotted_as_pair():
    result = process_faulty_cartridge()
    names = ("girard2016-tumor-tcga", "girard2016-histology-tcga")
    scores = tuple(
        replace(result.score_rows[0], signature=name, score=score)
        for name, score in zip(names, (0.4, 0.7), strict=True)
    )
    signatures = tuple(replace(result.signatures[0], name=name) for name in names)
    page = render_and_parse(copy.replace(result, signatures=signatures, score_rows=scores))
    (markers,) = page.figures[f"{names[1]} against {names[0]}"]["data"]
    assert (markers["x"], markers["y"]) == ([0.4], [0.7])


def test_sample_page_shows_call_and_limitations_but_no_other_sample():
    result = process_two_lots()
    first, *others = (verdict.sample for verdict in result.checks.verdicts)
    page = render_and_parse(result).get_sample_page(first)
    assert page.get_table_rows("Call")[0]["Call"] == "LUAD"
    for expected_text in ("Research use only", "Assumes a lung tumor", "Not validated", "SHA-256"):
        assert expected_text in page.text
    assert not [other for other in others if other in page.text + str(page.figures)]


def test_report_shows_missing_genes_and_no_call_reason():
    export = (
        simulate_rcc()
        .replace(b",TP63,", b",X1,")
        .replace(b",KRT5,", b",X2,")
        .replace(b",TESC,", b",X3,")
    )
    page = render_and_parse(process_files({"a.RCC": export}, signatures=["hamaneh2022"]))
    (row,) = page.get_table_rows("Genes")
    assert row["Call"] == "No call"
    assert row["Genes"] == "5 of 8 missing: TP63, KRT5, TESC"
    assert "1 signature made no call hamaneh2022: 5 of 8 genes" in page.text
    assert page.get_sample_page("a").figures == {}


@given(arrays(float, (3, 7), elements=st.floats(-50, 50) | st.just(np.nan)))
def test_row_quantiles_match_numpy(values):
    values[:, 0] = 1
    fractions = [0.05, 0.5, 0.75]
    expected = np.nanquantile(values, fractions, axis=1)
    np.testing.assert_allclose(compute_row_quantiles(values, fractions), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_principal_components_match_svd(shape):
    values = np.random.default_rng(0).normal(size=shape)
    u, s, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    scores, fractions, _ = compute_principal_components(values)
    np.testing.assert_allclose(np.abs(scores), np.abs(u * s)[:, :2], atol=1e-8)
    np.testing.assert_allclose(fractions, (s**2 / (s**2).sum())[:2])


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.12345, "0.123"), (999.7, "1,000"), (7e6, "7,000,000"), (2e-9, "2e-09"), (None, "–")],
)
def test_format_number_rounds_to_three_digits(value, text):
    assert format_number(value) == text


CORPUS_RUNS = [
    *(
        f"qpcr/{row['file']}"
        for row in load_expected_rows("corpus/qpcr/EXPECTED.tsv")[::3]
        if row["kind"] == "results"
    ),
    *(f"nanostring/{name}" for name in ("mirna-v2", "plexset-salmon", "protein", "lung-counts")),
    "htg/gpl3_htp_with_controls.csv",
    "htg/pio_instrument_layout.xlsx",
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("path", CORPUS_RUNS)
def test_corpus_report_lists_every_sample(shared, path):
    settings = load_settings(assay="ncounter" if "lung-counts" in path else None)
    results = process_read_result(read_paths([shared / "corpus" / path]), settings).results
    assert results
    for result in results:
        links = render_and_parse(result).main.xpath("(.//section)[1]//td//a/text()")
        assert sorted(links) == sorted(verdict.sample for verdict in result.checks.verdicts)


def _make_qpcr_csv(*rows):
    return {"plate.csv": "\n".join(["Well,Sample,Target,Cq", *rows]).encode()}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (_make_qpcr_csv("A1,s,G,20"), {}),
        (_make_qpcr_csv("A1,s,G,Undetermined", "A2,s,R,Undetermined"), {"housekeeping": ("R",)}),
        (
            _make_qpcr_csv("A1,s,G,Undetermined", "A2,s,R,20"),
            {"housekeeping": ("R",), "calibrator": "s"},
        ),
        (
            _make_qpcr_csv("A1,s,G,20", "A2,s,R,20"),
            {"housekeeping": ("R",), "calibrator": "absent"},
        ),
        (_make_qpcr_csv("A1,,,20", "A2,,,21"), {}),
        (_make_qpcr_csv("A1,NTC,G,20", "A2,NTC,G,Undetermined"), {}),
        (_make_qpcr_csv("left,s,G,20", "right,s,R,21"), {"housekeeping": ("R",)}),
        (
            {
                "a.RCC": simulate_rcc(
                    probes=[("Endogenous", "KRT5", 0), ("Housekeeping", "ACTB", 0)]
                )
            },
            {},
        ),
        (
            {
                "a.RCC": simulate_rcc(
                    probes=[("Positive", "POS_A(128)", 9), ("Negative", "NEG_A(0)", 0)]
                )
            },
            {},
        ),
        ({f"{n}.RCC": simulate_rcc(attributes={"Comments": n}) for n in range(7)}, {}),
    ],
)
def test_degenerate_run_renders_report(files, settings):
    result = process_files(files, signatures=["hamaneh2022"], **settings)
    assert len(render_and_parse(result).get_table_rows("QC")) == len(result.checks.verdicts)
