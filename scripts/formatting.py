"""Format statistics for docs/validation.md."""

from collections.abc import Iterable, Sequence

import numpy as np

from assayproc.signatures.model import Performance
from assayproc.stats.cox import CoxFit, fit_cox
from assayproc.stats.survival import compute_concordance
from assayproc.validation.model import Statistic
from parsers.core.model import Floats, Mask

TableRows = Iterable[Sequence[object]]  # the first row holds the headings


def format_markdown_table(table: TableRows) -> str:
    headers, *rows = table
    lines = (headers, ["---"] * len(headers), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def format_count(mask: Mask) -> str:
    return f"{mask.sum():,} of {len(mask):,}" if len(mask) else "–"


def format_cox_term(cox: CoxFit, term_index: int = 0) -> str:
    if cox.unbounded[term_index] or np.isnan(cox.coefficients[term_index]):
        return "no estimate"
    return "{:.2f} ({:.2f}–{:.2f})".format(
        cox.hazard_ratios[term_index], *cox.confidence_intervals[term_index]
    )


def format_hazard_ratio(survival: tuple[Floats, Mask], values: Floats | Mask, mask: Mask) -> str:
    months, died = survival
    return format_cox_term(fit_cox(months[mask], died[mask], values[mask].astype(np.float64)))


def format_hazard_ratio_per_sd(survival: tuple[Floats, Mask], scores: Floats, mask: Mask) -> str:
    return format_hazard_ratio(survival, scores / scores[mask].std(ddof=1), mask)


def format_c_index(survival: tuple[Floats, Mask], scores: Floats, mask: Mask) -> str:
    months, died = survival
    return f"{compute_concordance(months[mask], died[mask], scores[mask])[0]:.3f}"


def format_patient_counts(survival: tuple[Floats, Mask], mask: Mask) -> str:
    return f"{mask.sum()} ({survival[1][mask].sum()})"


def format_statistic(row: Statistic | None) -> str:
    """Format a value with its interval or, if it has none, the P value of a test."""
    if row and row.value is not None and row.low is not None and row.high is not None:
        separator = " to " if round(row.low, 2) < 0 else "–"
        return f"{row.value:.2f} ({row.low:z.2f}{separator}{row.high:.2f})"
    if row and row.p is not None:
        return "P < 0.001" if row.p < 0.001 else f"P = {row.p:.2g}"
    return "no estimate" if row is None or row.value is None else f"{row.value:.2f}"


def format_performance(row: Performance) -> str:
    interval = " ({:.2f}–{:.2f})".format(*row.interval) if row.interval else ""
    return f"{row.measure} {row.value:.2f}{interval}"
