"""Agreement between repeats of real specimens: the background floor, and lot correction.

python -m benchmarks.lots
"""

import csv
from collections import defaultdict
from itertools import combinations

import numpy as np
from msgspec import structs

from assayproc.normalize.background import Background, Floor, ScaledFloor
from assayproc.normalize.lot_correction import Lot, apply_bridges, fit_bridges
from assayproc.normalize.state import to_log2_matrix
from assayproc.normalize.steps import apply_steps
from assayproc.pipeline.assay_resolution import get_steps_to_fit, resolve_assay
from assayproc.pipeline.grouping import group_runs
from assayproc.pipeline.measurement import measure_run
from assayproc.pipeline.settings import Settings
from benchmarks.timing import SHARED, print_table
from parsers.registry import read_paths

CODESETS = {"ovd": ("CS1", "CS2"), "hld": ("HL1", "HL2")}
MOLANIA = SHARED / "cohorts/nanostring_molania2019"
# The background step's floor, and the steps that replace the default's last one.
FLOORS = {
    "10 before scaling": (10, []),
    "10 after scaling": (0, [Floor(at=10)]),
    **{f"scaled-floor at {floor}": (0, [ScaledFloor(at=floor)]) for floor in (5, 10, 20)},
}


def normalize_study(path, floor_name="scaled-floor at 10"):
    (run,) = group_runs(read_paths([path]).runs, Settings())
    assay = resolve_assay(run, Settings())
    background_floor, last_steps = FLOORS[floor_name]
    steps = [
        structs.replace(step, floor=background_floor) if isinstance(step, Background) else step
        for step in get_steps_to_fit(assay)[:-1]
    ]
    state = measure_run(run, assay, Settings()).state
    return apply_steps(state, [*steps, *last_steps], frozen=False).state


def load_replicates(data, floor_name="scaled-floor at 10"):
    """The normalized state, and the row indices of each pair of replicates."""
    if data == "Molania":
        state = normalize_study(MOLANIA / "raw_counts.csv", floor_name)
        with (MOLANIA / "samples.csv").open(encoding="utf-8") as lines:
            specimens = {row["sample"]: row["specimen"] for row in csv.DictReader(lines)}
        rows = defaultdict(list)
        for index, name in enumerate(state.samples):
            rows[specimens[name]].append(index)
        return state, np.array(
            [pair for indices in rows.values() for pair in combinations(indices, 2)]
        )
    state = normalize_study(SHARED / f"corpus/nanostring/two-codesets/{data}.csv", floor_name)
    row = {name: i for i, name in enumerate(state.samples)}
    old, new = CODESETS[data]
    partners = {name: name.replace(old, new) for name in row if name.startswith(old)}
    return state, np.array([(row[a], row[b]) for a, b in partners.items() if b in row])


def measure_input_bias(floor_name="scaled-floor at 10"):
    """The blood study's genes that are undetected in 95% of lanes: their number, and the median
    absolute log2 difference between the lanes of low and of high RNA input."""
    state = normalize_study(SHARED / "corpus/nanostring/blood-hostresponse", floor_name)
    matrix = to_log2_matrix(state, None)
    values = matrix.values[:, (~matrix.detected).mean(axis=0) >= 0.95]
    is_low_input = state.scale_factors[:, 0] > np.median(state.scale_factors)
    differences = values[is_low_input].mean(axis=0) - values[~is_low_input].mean(axis=0)
    return values.shape[1], float(np.median(np.abs(differences)))


def measure_flattened_fraction(state):
    """The fraction of detected values that are at their lane's lowest value."""
    matrix = to_log2_matrix(state, None)
    is_lowest = np.isclose(matrix.values, matrix.values.min(axis=1, keepdims=True))
    return float(is_lowest[matrix.detected].mean())


def compute_mean_gap(state, old_rows, new_rows):
    values = to_log2_matrix(state, None).values
    return float(np.abs(values[old_rows] - values[new_rows]).mean())


def simulate_bridges(data, size, count=200, seed=0):
    """One row per random bridge: the other specimens' gap uncorrected, by ratios, and shrunk.

    A refused bridge counts as uncorrected.
    """
    state, pairs = load_replicates(data)
    lots = [Lot("", name.split("_")[0]) for name in state.samples]
    rng, gaps = np.random.default_rng(seed), []
    for _ in range(count):
        bridge, others = np.split(rng.permutation(pairs), [size])
        specimen = {row: str(i) for i, pair in enumerate(bridge) for row in pair}
        specimens = [specimen.get(row, "") for row in range(len(lots))]
        fitted = (
            [
                bridge
                for bridge in fit_bridges(state, lots, specimens, method, base=lots[pairs[0, 0]])
                if not bridge.failed_check
            ]
            for method in ("ratios", "shrunk")
        )
        gaps.append(
            [compute_mean_gap(apply_bridges(state, lots, b), *others.T) for b in ([], *fitted)]
        )
    return np.array(gaps)


def measure_floor(floor_name):
    studies = [load_replicates(data, floor_name) for data in ("Molania", *CODESETS)]
    gaps = [compute_mean_gap(state, *pairs.T) for state, pairs in studies]
    flattened_fraction = max(measure_flattened_fraction(state) for state, _ in studies)
    return [floor_name, measure_input_bias(floor_name)[1], *gaps, flattened_fraction]


def build_bridge_row(data, size):
    gaps = simulate_bridges(data, size)
    worse = (gaps[:, 1:] > gaps[:, :1]).sum(axis=0)
    refused_count = int((gaps[:, 2] == gaps[:, 0]).sum())
    return [data, size, *gaps.mean(axis=0).tolist(), *worse.tolist(), refused_count]


if __name__ == "__main__":
    print_table(
        ["floor", "input bias", "Molania gap", "ovd gap", "hld gap", "most flattened"],
        map(measure_floor, FLOORS),
    )
    print_table(
        [
            "data",
            "specimens",
            "uncorrected",
            "ratios",
            "shrunk",
            "ratios worse",
            "shrunk worse",
            "shrunk refused",
        ],
        (build_bridge_row(data, size) for data in CODESETS for size in (1, 2, 3, 12)),
    )
