"""Simulated HTG EdgeSeq exports of lung specimens. The defaults give samples that pass QC."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from assayproc.demo.specimens import (
    GENES,
    Specimen,
    make_seeded_rng,
    simulate_log2_levels,
    simulate_specimens,
)

PANEL = "Simulated lung panel"
# ant: ANT1..4 and POS1..4 before the targets. htp: the Transcriptome Panel's, after them.
type HtgControlSet = Literal["ant", "htp"]
# low_input: next to no RNA, so the positive controls take the reads. background: high negatives.
type HtgFault = Literal["low_input", "background"]

_READS_PER_SAMPLE = 12_000_000
# Each family's names, and its fraction of the reads in a good sample.
_CONTROLS: dict[HtgControlSet, dict[str, tuple[list[str], float]]] = {
    "ant": {
        "negative": ([f"ANT{n}" for n in range(1, 5)], 2e-5),
        "positive": ([f"POS{n}" for n in range(1, 5)], 0.005),
    },
    "htp": {
        "ercc": ([f"ERCC-{n:05}" for n in range(2, 10)], 2e-5),
        "gdna": ([f"GDNA-{n:03}" for n in range(1, 23)], 2e-5),
        "negative": ([f"NC-{n:03}" for n in range(1, 101)], 5e-5),
        "positive": ([f"POS-{n:03}" for n in range(1, 5)], 0.005),
    },
}
_FAULTS = {"low_input": ("positive", 1.5), "background": ("negative", 0.2)}


def simulate_plate_counts(
    specimens: Sequence[Specimen],
    *,
    controls: HtgControlSet = "ant",
    extra_targets: int = 0,
    lot: str = "",
    faults: Mapping[int, HtgFault] = {},
    seed: int = 0,
) -> tuple[list[str], NDArray[np.int64]]:
    """Return probe names, and counts as probes x samples. `faults` is by 1-based sample."""
    targets = [*GENES, *(f"SIM{n:05}" for n in range(1, extra_targets + 1))]
    extra_levels = make_seeded_rng("extra targets").normal(8, 2, extra_targets)
    families = _CONTROLS[controls]
    columns = []
    for number, specimen in enumerate(specimens, 1):
        rng = make_seeded_rng("htg", specimen.name, lot, number, seed)
        log2 = np.concatenate([simulate_log2_levels(specimen, lot), extra_levels])
        levels = 2 ** (log2 + rng.normal(0, 0.05, len(targets)))
        fraction_by_family = {family: fraction for family, (_, fraction) in families.items()}
        fraction_by_family.update([_FAULTS[faults[number]]] if number in faults else [])
        control_fractions = [
            fraction_by_family[family] / len(names)
            for family, (names, _) in families.items()
            for _ in names
        ]
        parts = [levels / levels.sum(), np.array(control_fractions)]
        fractions = np.concatenate(parts if controls == "htp" else parts[::-1])
        columns.append(
            rng.poisson(fractions / fractions.sum() * _READS_PER_SAMPLE * rng.uniform(0.9, 1.1))
        )
    names = [name for family, _ in families.values() for name in family]
    return (targets + names if controls == "htp" else names + targets), np.array(columns).T


def simulate_export(
    specimens: Sequence[Specimen] | int = 8,
    *,
    layout: Literal["parser", "plain"] = "parser",
    controls: HtgControlSet = "ant",
    extra_targets: int = 0,
    date: str = "2026-01-05",
    lot: str = "",
    faults: Mapping[int, HtgFault] = {},
    seed: int = 0,
) -> bytes:
    """Return a CSV export in the HTG Parser's layout, or as a plain table of names and counts."""
    specimens = simulate_specimens(specimens) if isinstance(specimens, int) else specimens
    probes, counts = simulate_plate_counts(
        specimens,
        controls=controls,
        extra_targets=extra_targets,
        lot=lot,
        faults=faults,
        seed=seed,
    )
    names = [specimen.name for specimen in specimens]
    rows: list[Sequence[object]] = [["Probe", *names]]
    if layout == "parser":
        rows = [
            ["Experiment Name", "Simulated run"],
            ["Experiment Date", date],
            [],
            ["Probe Set", PANEL],
            ["Sample ID", *range(1, len(names) + 1)],
            ["Well", *(f"{'ABCDEFGH'[index % 8]}{index // 8 + 1}" for index in range(len(names)))],
            ["Sample Name", *names],
            ["Total Counts", *counts.sum(axis=0).tolist()],
        ]
    rows += [[probe, *row] for probe, row in zip(probes, counts.tolist(), strict=True)]
    return "".join(",".join(map(str, row)) + "\r\n" for row in rows).encode()
