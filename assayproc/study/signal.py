"""The limit of blank and linearity, from the signal before normalization."""

import math
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from assayproc.pipeline.roles import BLANK, get_role
from assayproc.signatures.scales import LAST_CYCLE
from assayproc.study.dataset import StudyDataset
from assayproc.study.precision_model import BlankRow, LinearityRow
from assayproc.study.replicates import (
    AnalyteValues,
    ReplicateSeries,
    average_measured,
    group_dilutions,
)
from assayproc.study.sources import StudySource, TableColumns
from assayproc.tables.model import TableCell
from parsers.core.model import Floats

MIN_BLANKS_FOR_PERCENTILE = 20
MIN_LINEARITY_INPUTS = 3
COUNTS, CQ = "counts", "Cq"


class RawSignal(msgspec.Struct, frozen=True):
    """Counts, mean Cq, or a matrix's own values. Each array has an entry per gene of the study."""

    unit: str
    by_sample: dict[str, Floats]
    blanks: list[list[float]]  # by gene. A qPCR blank is a well, and infinite without a Cq


def read_raw_signal(dataset: StudyDataset) -> RawSignal:
    genes = dataset.matrix.genes
    by_sample: dict[str, Floats] = {}
    blanks: list[list[float]] = [[] for _ in genes]
    unit: str = dataset.matrix.scale
    for source in dataset.sources:
        raw = source.read_table("raw")
        if "cq" in raw and "well" in raw:
            unit = CQ
            by_sample |= _read_mean_cqs(source.read_table("ddct"), genes)
            cqs = _read_blank_wells(source, raw)
            blanks = [[*values, *cqs[gene]] for values, gene in zip(blanks, genes, strict=True)]
            continue
        if source.runs:
            unit, values = COUNTS, _read_counts(raw, genes)
        else:
            column_by_gene = {gene: column for column, gene in enumerate(source.matrix.genes)}
            ordered = source.matrix.values[:, [column_by_gene[gene] for gene in genes]]
            values = dict(zip(source.matrix.samples, ordered, strict=True))
        by_sample |= values
        for sample in (s for s in values if get_role(source.rows.get(s, {})) == BLANK):
            for gene_blanks, value in zip(blanks, values[sample].tolist(), strict=True):
                if not math.isnan(value):
                    gene_blanks.append(math.inf if unit == "ct" and value >= LAST_CYCLE else value)
    return RawSignal(CQ if unit == "ct" else unit, by_sample, blanks)


def measure_blanks(genes: Sequence[str], signal: RawSignal) -> list[BlankRow]:
    """Return the signal that 95% of blanks stay below, as CLSI EP17 defines it.

    The percentile is the value of rank 0.5 + 0.95 n. With fewer than 20 blanks, the limit is
    mean + 1.645 / (1 - 1 / (4 (n - 1))) SD. For Cq it is always the 5th percentile.
    """
    rows = []
    for gene, values in zip(genes, signal.blanks, strict=True):
        if not (count := len(values)):
            continue
        note = (
            ""
            if count >= MIN_BLANKS_FOR_PERCENTILE
            else f"fewer than {MIN_BLANKS_FOR_PERCENTILE} blanks"
        )
        if signal.unit == CQ:
            limit, method = _compute_percentile(values, 0.05), "5th percentile"
            if math.isinf(limit):
                amplified = sum(map(math.isfinite, values))
                limit, note = math.nan, f"{amplified} of {count} blanks amplified"
        elif count >= MIN_BLANKS_FOR_PERCENTILE:
            limit, method = _compute_percentile(values, 0.95), "95th percentile"
        elif count > 1:
            multiplier = 1.645 / (1 - 1 / (4 * (count - 1)))
            limit = float(np.mean(values) + multiplier * np.std(values, ddof=1))
            method = f"mean + {multiplier:.2f} SD"
        else:
            limit, method, note = math.nan, "", "one blank has no SD"
        rows.append(BlankRow(gene, limit, signal.unit, count, method, note))
    return rows


def measure_linearity(
    dataset: StudyDataset,
    analytes: AnalyteValues,
    series: Sequence[ReplicateSeries],
    signal: RawSignal,
) -> list[LinearityRow]:
    """Regress each gene's log2 signal on the log2 input, where the gene is detected."""
    genes, rows = dataset.matrix.genes, []
    missing = np.full(len(genes), np.nan)
    for specimen, inputs in group_dilutions(series).items():
        stated = [item for item in inputs if not math.isnan(item.input_ng)]
        if len(stated) < MIN_LINEARITY_INPUTS:
            continue
        indices = np.concatenate([item.rows for item in stated])
        amounts = np.repeat([item.input_ng for item in stated], [len(i.rows) for i in stated])
        y = np.array([signal.by_sample.get(dataset.matrix.samples[i], missing) for i in indices])
        y[np.isnan(analytes.values[indices, len(analytes.signatures) :])] = np.nan
        y = -y if signal.unit == CQ else y if signal.unit == "log2" else np.log2(y)
        ng = np.where(np.isnan(y), np.nan, amounts[:, None])
        input_counts = sum((ng == item.input_ng).any(axis=0).astype(int) for item in stated)
        x, y = np.log2(ng) - average_measured(np.log2(ng)), y - average_measured(y)
        xx, xy, yy = (np.nansum(product, axis=0) for product in (x * x, x * y, y * y))
        xx = np.where(np.asarray(input_counts) >= MIN_LINEARITY_INPUTS, xx, np.nan)
        columns = (
            xy / xx,
            xy**2 / (xx * np.where(yy > 0, yy, np.nan)),
            (~np.isnan(y)).sum(axis=0),
            np.fmin.reduce(ng),
            np.fmax.reduce(ng),
        )
        for gene, slope, r2, count, lowest, highest in zip(
            genes, *(column.tolist() for column in columns), strict=True
        ):
            rows.append(
                LinearityRow(gene, specimen, slope, r2, count, lowest, highest, signal.unit)
            )
    return rows


def _compute_percentile(values: Sequence[float], share: float) -> float:
    ordered = sorted(values)
    position = min(max(share * len(ordered) - 0.5, 0), len(ordered) - 1)
    lower, upper = ordered[math.floor(position)], ordered[math.ceil(position)]
    return lower if math.isinf(upper) else lower + position % 1 * (upper - lower)


def _to_number(cell: TableCell) -> float:
    return math.nan if cell is None or cell == "" else float(cell)


def _read_counts(raw: TableColumns, genes: Sequence[str]) -> dict[str, Floats]:
    # A miRNA probe is stored with its background correction, as in `hsa-miR-155-5p|0.007`.
    probes = list(enumerate(map(str, raw.get("gene", ()))))
    row_by_gene = {name.partition("|")[0].strip(): row for row, name in probes}
    row_by_gene |= {name: row for row, name in probes}
    rows = [row_by_gene.get(gene, -1) for gene in genes]
    return {
        sample: np.array([*map(_to_number, cells), math.nan])[rows]
        for sample, cells in raw.items()
        if sample not in ("gene", "class")
    }


def _read_mean_cqs(ddct: TableColumns, genes: Sequence[str]) -> dict[str, Floats]:
    columns = [ddct.get(name, ()) for name in ("sample", "target", "ct_mean")]
    cqs = {(sample, gene): _to_number(cq) for sample, gene, cq in zip(*columns, strict=True)}
    return {
        str(sample): np.array([cqs.get((sample, gene), math.nan) for gene in genes])
        for sample in set(columns[0])
    }


def _read_blank_wells(source: StudySource, raw: TableColumns) -> dict[str, list[float]]:
    blank_names = {
        name
        for sample, row in source.rows.items()
        if get_role(row) == BLANK
        for name in (sample, row.get("sample"))
        if name
    }
    cqs = defaultdict(list)
    columns = (raw[name] for name in ("sample", "target", "role", "cq", "status"))
    for sample, gene, role, cq, status in zip(*columns, strict=True):
        is_blank = role == BLANK or sample in blank_names
        if is_blank and status in ("measured", "undetected", "censored"):
            cqs[str(gene)].append(_to_number(cq) if status == "measured" else math.inf)
    return cqs
