"""A simulated lab: three instruments, their assays and references, and two weeks of runs."""

import datetime
from collections.abc import Iterable, Mapping
from pathlib import Path

from assayproc.api.runs import fit_reference
from assayproc.demo import htg, qpcr
from assayproc.demo.ncounter import (
    LaneFault,
    simulate_cartridge,
    simulate_lane_counts,
    simulate_rcc,
)
from assayproc.demo.specimens import Specimen, simulate_specimens
from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import build_table_from_rows
from assayproc.watch.api import init_workspace
from assayproc.watch.starter import format_starter_config
from assayproc.workspace.config import CONFIG_FILE, Inbox, LotRange

_POOL = Specimen("pool", "LUSC")
_RUN_DAYS = (2, 3, 4, 5, 6, 9, 10, 11)  # of March 2026
_NEW_LOT_DAY = 6
_FAULTS: Mapping[int, Mapping[int, LaneFault]] = {3: {4: "low_input"}, 9: {7: "overloaded"}}
_KRT5_DRIFT = {9: 1.04, 10: 1.08, 11: 1.16}

_NCOUNTER_ASSAY = """\
version = 1
name = "lung-panel"
platform = "ncounter"
signatures = ["hamaneh2022"]

[[controls]]
sample = "pool"

[[charts]]
control = "pool"
gene = "KRT5"
"""


def create_demo_workspace(root: Path) -> None:
    """Fit the references on simulated validation runs, and make the workspace."""
    config_path = init_workspace(
        root, [root / "inbox" / name for name in ("ncounter", "htg", "qpcr")]
    )
    write_files(root, {"lung-panel.toml": _NCOUNTER_ASSAY.encode()})
    for name, assay, (files, rows) in (
        ("ncounter", root / "lung-panel.toml", simulate_lung_validation()),
        ("qpcr", "gentles2015", simulate_mpi_validation()),
    ):
        directory, sheet = root / "validation" / name, root / "validation" / f"{name}-samples.csv"
        write_files(directory, files)
        sheet.write_bytes(encode_sheet_csv(rows))
        fit_reference(directory, root / f"{name}-reference.json", assay=assay, samples=sheet)
    lot_change_date = _make_march_date(_NEW_LOT_DAY)
    inboxes = [
        Inbox(
            path="inbox/ncounter",
            assay="lung-panel.toml",
            reference="ncounter-reference.json",
            lots=(
                LotRange(lot="A", last=_make_march_date(_NEW_LOT_DAY - 1)),
                LotRange(lot="B", first=lot_change_date),
            ),
        ),
        Inbox(path="inbox/htg", signatures=("hamaneh2022",)),
        Inbox(path="inbox/qpcr", assay="gentles2015", reference="qpcr-reference.json"),
    ]
    config_path.write_text(format_starter_config(inboxes), encoding="utf-8")


def write_inbox_runs(root: Path) -> None:
    """Write the simulated nCounter, HTG and qPCR runs into the inboxes under `root`."""
    for number, day in enumerate(_RUN_DAYS):
        write_files(root / "inbox/ncounter", _simulate_daily_cartridge(number, day))
    plate = htg.simulate_export(
        simulate_specimens(8, first=301), date="2026-03-10", faults={6: "low_input"}
    )
    write_files(root / "inbox/htg", {"htg-plate-1.csv": plate})
    files, rows = simulate_mpi_plates(
        qpcr.simulate_patients(8, seed=1, prefix="Q"), "mpi-plate", "2026-03-11"
    )
    write_files(root / "inbox/qpcr", {**files, "mpi-plate-1_samples.csv": encode_sheet_csv(rows)})


def add_console_demo(root: Path, port: int) -> None:
    """Add an outbox, the console, and a plate whose sample sheet is only a candidate."""
    with (root / CONFIG_FILE).open("a", encoding="utf-8") as file:
        file.write(f'\n[outbox]\npath = "outbox"\n\n[console]\nport = {port}\n')
    files, rows = simulate_mpi_plates(
        qpcr.simulate_patients(6, seed=2, prefix="R"), "thursday", "2026-03-12"
    )
    named_rows = [
        row if "role" in row else {**row, "name": f"Simulated patient {number}"}
        for number, row in enumerate(rows, 1)
    ]
    write_files(root / "inbox/qpcr", {**files, "worklist.csv": encode_sheet_csv(named_rows)})


def simulate_lung_validation() -> tuple[dict[str, bytes], list[dict[str, str]]]:
    """Return the files and sample sheet rows of an nCounter validation study.

    It has 52 patients and 20 lanes of a control pool on lot A, and 6 of the patients on lot
    B.
    """
    loaded = [*simulate_specimens(52, first=101), *[_POOL] * 20]
    cartridges = [
        (f"VAL-{i // 12 + 1}", "A", loaded[i : i + 12]) for i in range(0, len(loaded), 12)
    ]
    files: dict[str, bytes] = {}
    rows = []
    for name, lot, lanes in (*cartridges, ("BRIDGE", "B", loaded[:6])):
        cartridge_files = simulate_cartridge(lanes, cartridge_id=name, date="20260216", lot=lot)
        files |= cartridge_files
        rows += [
            {"sample": file.removesuffix(".RCC"), "lot": lot, "specimen": specimen.name}
            for file, specimen in zip(cartridge_files, lanes, strict=True)
        ]
    return files, rows


def simulate_mpi_validation() -> tuple[dict[str, bytes], list[dict[str, str]]]:
    return simulate_mpi_plates(qpcr.simulate_patients(63), "validation", "2026-02-16")


def simulate_mpi_plates(
    patients: list[qpcr.QpcrSample], name: str, date: str
) -> tuple[dict[str, bytes], list[dict[str, str]]]:
    """Return plates of nine patients and a positive control, and their sample sheet rows."""
    control = qpcr.QpcrSample("pool")
    files = {
        f"{name}-{i // 9 + 1}.txt": qpcr.simulate_mpi_plate(
            [*patients[i : i + 9], control], name=f"{name} {i}", date=date
        )
        for i in range(0, len(patients), 9)
    }
    rows = [
        {
            "sample": patient.name,
            "histology": "adenocarcinoma",
            "age": str(55 + 7 * i % 24),
            "sex": "FM"[i % 2],
            "stage": ("IA", "IB", "IIA")[i % 3],
        }
        for i, patient in enumerate(patients)
    ]
    return files, [*rows, {"sample": control.name, "role": "positive control"}]


def encode_sheet_csv(rows: Iterable[Mapping[str, str]]) -> bytes:
    return b"".join(iter_csv_lines(build_table_from_rows(list(rows))))


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (directory / name).write_bytes(data)


def _simulate_daily_cartridge(number: int, day: int) -> dict[str, bytes]:
    name, date, lot = f"LUNG-{number + 1}", f"202603{day:02}", "B" if day >= _NEW_LOT_DAY else "A"
    patients = simulate_specimens(11, first=11 * number + 1)
    files = simulate_cartridge(
        patients, cartridge_id=name, date=date, lot=lot, faults=_FAULTS.get(day, {})
    )
    probes = simulate_lane_counts(_POOL, lot=lot, fault=None, seed=(name, 12, 0))
    krt5 = next(float(str(count)) for _, probe, count in probes if probe == "KRT5")
    drifted = {"KRT5": round(krt5 * _KRT5_DRIFT.get(day, 1))}
    control = simulate_rcc(
        _POOL, lane=12, cartridge_id=name, date=date, probes=probes, counts=drifted
    )
    return {**files, f"{date}_{name}_pool_12.RCC": control}


def _make_march_date(day: int) -> datetime.date:
    return datetime.date(2026, 3, day)
