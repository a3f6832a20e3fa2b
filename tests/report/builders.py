"""Build results of simulated runs through the real pipeline."""

from functools import cache

from msgspec.structs import replace

from assayproc.demo.ncounter import simulate_cartridge
from assayproc.demo.specimens import simulate_specimens
from assayproc.pipeline.fit_reference import fit_reference_on_runs
from assayproc.pipeline.process import process_read_result
from assayproc.pipeline.settings import load_settings
from assayproc.report.run_page import render_run_report
from parsers.core.source import Source
from parsers.registry import read_sources
from parsers.sample_sheet.reader import read_sample_sheet
from tests.report.browser import ParsedPage


def read_files(files):
    return read_sources(Source(name, data) for name, data in files.items())


def process_files(files, *, signatures=(), **settings):
    run_settings = replace(load_settings(signatures=signatures), **settings)
    (result,) = process_read_result(read_files(files), run_settings).results
    return result


def render_and_parse(result, **provenance):
    return ParsedPage(render_run_report(result, script="charts.js", provenance=provenance))


def make_named_lanes(*names, **options):
    """Return a cartridge whose files have the given `names`."""
    data = simulate_cartridge(len(names), **options).values()
    return {f"{name}.RCC": content for name, content in zip(names, data, strict=True)}


@cache
def process_faulty_cartridge():
    files = make_named_lanes(
        *"abcdefghijkl", faults={3: "imaging", 7: "low_input", 9: "overloaded"}
    )
    return process_files(files, signatures=["hamaneh2022"])


def _make_lot_sheet(**files_by_lot):
    rows = [
        f"{name.removesuffix('.RCC')},{lot},{name.split('_')[2]}"
        for lot, files in files_by_lot.items()
        for name in files
    ]
    return read_sample_sheet(
        Source("sheet.csv", "\n".join(["sample,lot,specimen", *rows]).encode())
    )


@cache
def process_two_lots():
    """Lots A and B, against a reference of 60 patients in which 4 bridge B to A."""
    old = {}
    for n in range(5):
        old |= simulate_cartridge(
            simulate_specimens(12, first=12 * n + 1), cartridge_id=f"A{n}", seed=n
        )
    bridge = simulate_cartridge(4, cartridge_id="B0", lot="B", seed=9)
    fitting = replace(
        load_settings(signatures=["hamaneh2022"]), sheet=_make_lot_sheet(A=old, B=bridge)
    )
    reference = fit_reference_on_runs(read_files(old | bridge).runs, fitting, "A")
    a = simulate_cartridge(simulate_specimens(4, first=101), cartridge_id="A9", seed=10)
    b = simulate_cartridge(simulate_specimens(4, first=201), cartridge_id="B1", lot="B", seed=11)
    return process_files(
        a | b, signatures=["hamaneh2022"], reference=reference, sheet=_make_lot_sheet(A=a, B=b)
    )
