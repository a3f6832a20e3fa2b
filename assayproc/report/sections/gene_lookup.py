"""The gene lookup of a count report: the log2 matrix, packed for tables.js."""

from copy import replace

import numpy as np
from msgspec.structs import asdict

from assayproc.pipeline.result import Result
from assayproc.report.page import LookupBlock, NoticeBlock
from assayproc.report.plotly_script import pack_bytes
from assayproc.report.sample_layout import SampleLayout

# One decimal halves the size of a large matrix. The maximum holds 96 whole transcriptomes.
_MAX_TWO_DECIMAL_VALUES, _MAX_VALUES = 50_000, 2_000_000


def build_gene_lookup(
    result: Result, sample_layout: SampleLayout
) -> LookupBlock | NoticeBlock | None:
    """Pack each value as an unsigned code: value = (code + offset) / 10**decimals; 0 is NaN."""
    log2 = result.log2
    if result.plates or log2 is None or not np.isfinite(log2.values).any():
        return None
    if log2.values.size > _MAX_VALUES:
        message = "Open expression.csv, or process fewer samples at once."
        return NoticeBlock("", "This run is too large for the gene lookup", [message])
    decimals = 2 if log2.values.size <= _MAX_TWO_DECIMAL_VALUES else 1
    order = np.argsort(sample_layout.get_positions(log2.samples))
    codes = log2.values * 10**decimals
    np.rint(codes, out=codes)
    is_finite = np.isfinite(codes)
    offset = int(codes.min(where=is_finite, initial=np.inf)) - 1
    codes -= offset
    codes[~is_finite] = 0
    code_type = np.min_scalar_type(int(codes.max())).newbyteorder("<")
    is_undetected = np.zeros_like(is_finite) if log2.bounds is None else ~np.isnan(log2.bounds)
    links = [
        replace(
            sample_layout.build_link(name),
            tags=("not in expression.csv",) if log2.states[name].exclusions else (),
        )
        for name in (log2.samples[row] for row in order)
    ]
    return LookupBlock(
        title="Look up genes",
        help=f"Type one or more names, or part of one. Values are log2 expression, rounded to "
        f"{10**-decimals}, of the samples that passed QC. An undetected value is background.",
        data={
            "genes": log2.genes,
            "samples": [{k: v for k, v in asdict(link).items() if v} for link in links],
            "decimals": decimals,
            "offset": offset,
            "code_size": code_type.itemsize,
            "codes": pack_bytes(codes.astype(code_type)[order].tobytes()),
            "undetected": pack_bytes(np.packbits(is_undetected[order]).tobytes()),
        },
    )
