"""Simulated nCounter RCC files of a small lung panel. The defaults give lanes that pass QC."""

from collections.abc import Mapping, Sequence
from typing import Literal

from assayproc.demo.specimens import (
    GENES,
    HOUSEKEEPERS,
    Specimen,
    make_seeded_rng,
    simulate_log2_levels,
    simulate_specimens,
)

PANEL = "Simulated_Lung_v1"
# imaging: too few fields read. low_input: next to no RNA. hybridization: the positive controls
# are at background. overloaded: binding density over the limit, with the instrument's message.
type LaneFault = Literal["imaging", "low_input", "hybridization", "overloaded"]
type ProbeRow = tuple[str, str, object]  # class, name and count

_POSITIVES_FM = {"A": 128, "B": 32, "C": 8, "D": 2, "E": 0.5, "F": 0.125}
_COUNTS_PER_FM = 220
_BACKGROUND = 8
_DEFAULT_SPECIMEN = Specimen("S001")


def simulate_lane_counts(
    specimen: Specimen, *, lot: str = "", fault: LaneFault | None = None, seed: object = 0
) -> list[ProbeRow]:
    """Simulate one measurement of `specimen`. Another `seed` gives a technical replicate."""
    rng = make_seeded_rng("lane", specimen.name, lot, seed)
    efficiency = 2 ** rng.normal(0, 0.15) * (1e-5 if fault == "hybridization" else 1)
    rna = 2 ** rng.normal(0, 0.3) * {"low_input": 0.001, "overloaded": 4}.get(fault or "", 1)
    levels = 2 ** (simulate_log2_levels(specimen, lot) + rng.normal(0, 0.05, len(GENES)))
    means = [
        *(
            ("Housekeeping" if gene in HOUSEKEEPERS else "Endogenous", gene, level * rna)
            for gene, level in zip(GENES, levels, strict=True)
        ),
        *(("Positive", f"POS_{x}({fm})", fm * _COUNTS_PER_FM) for x, fm in _POSITIVES_FM.items()),
        *(("Negative", f"NEG_{letter}(0)", 0) for letter in "ABCDEFGH"),
    ]
    return [
        (code_class, name, int(rng.poisson(mean * efficiency + _BACKGROUND)))
        for code_class, name, mean in means
    ]


def simulate_rcc(
    specimen: Specimen = _DEFAULT_SPECIMEN,
    *,
    lane: int = 1,
    cartridge_id: str = "SIM-001",
    date: str = "20260105",
    panel: str = PANEL,
    scanner: str = "1906C0001",
    lot: str = "",
    fault: LaneFault | None = None,
    seed: int = 0,
    probes: Sequence[ProbeRow] | None = None,
    counts: Mapping[str, object] = {},
    attributes: Mapping[str, object] = {},
) -> bytes:
    """Return the RCC file of one lane.

    `probes` replaces the whole table, `counts` the counts of the probes that it names, and
    `attributes` any attribute by its key in the file, such as FovCounted.
    """
    if probes is None:
        probes = simulate_lane_counts(
            specimen, lot=lot, fault=fault, seed=(cartridge_id, lane, seed)
        )
    density = (
        2.6 if fault == "overloaded" else make_seeded_rng(cartridge_id, lane).uniform(0.5, 1.2)
    )
    sections: dict[str, dict[str, object]] = {
        "Header": {"FileVersion": "1.7", "SoftwareVersion": "4.0.0.3"},
        "Sample_Attributes": {
            "ID": specimen.name,
            "Owner": "",
            "Comments": "simulated",
            "Date": date,
            "GeneRLF": panel,
            "SystemAPF": "n6_vDV1",
        },
        "Lane_Attributes": {
            "ID": lane,
            "FovCount": 555,
            "FovCounted": 290 if fault == "imaging" else 550,
            "ScannerID": scanner,
            "StagePosition": 1,
            "BindingDensity": f"{density:.2f}",
            "CartridgeID": cartridge_id,
            "CartridgeBarcode": "",
        },
    }
    bodies = {
        name: [f"{key},{attributes.get(key, value)}" for key, value in pairs.items()]
        for name, pairs in sections.items()
    }
    bodies["Code_Summary"] = [
        "CodeClass,Name,Accession,Count",
        *(f"{kind},{name},simulated,{counts.get(name, count)}" for kind, name, count in probes),
    ]
    saturated = ";Simulated: the flow cell may be saturated."
    bodies["Messages"] = [saturated] if fault == "overloaded" else []
    lines = (
        line for name, body in bodies.items() for line in (f"<{name}>", *body, f"</{name}>", "")
    )
    return "\r\n".join(lines).encode()


def simulate_cartridge(
    specimens: Sequence[Specimen] | int = 12,
    *,
    cartridge_id: str = "SIM-001",
    date: str = "20260105",
    panel: str = PANEL,
    scanner: str = "1906C0001",
    lot: str = "",
    faults: Mapping[int, LaneFault] = {},
    seed: int = 0,
) -> dict[str, bytes]:
    """Return one RCC file per lane, named as by the instrument. `faults` is by 1-based lane."""
    return {
        f"{date}_{cartridge_id}_{specimen.name}_{lane:02}.RCC": simulate_rcc(
            specimen,
            lane=lane,
            cartridge_id=cartridge_id,
            date=date,
            panel=panel,
            scanner=scanner,
            lot=lot,
            fault=faults.get(lane),
            seed=seed,
        )
        for lane, specimen in enumerate(
            simulate_specimens(specimens) if isinstance(specimens, int) else specimens,
            1,
        )
    }
