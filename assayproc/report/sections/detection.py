"""Report section on detection: each sample's detected gene count, and the signatures' genes."""

import math
from functools import cached_property

from assayproc.pipeline.control_genes import find_signature_columns
from assayproc.pipeline.result import Result
from assayproc.report.page import ReportCell, StyledText, TableBlock, format_log2
from assayproc.report.sample_layout import SampleLayout
from parsers.core.model import Mask, Matrix

# detected.csv marks every gene; a page with more would be too wide or too long to read.
_MAX_GENE_COUNT = 24
_HELP = "Values are log2 expression. An undetected value is background, and no measurement."


class DetectionTables:
    """`show_values` is False for a held run, whose page has only the counts."""

    def __init__(self, result: Result, log2: Matrix, *, show_values: bool) -> None:
        self._log2 = log2
        self._row_by_sample = {name: row for row, name in enumerate(log2.samples)}
        self._is_qpcr = result.plates is not None
        columns_by_signature = find_signature_columns(
            log2.genes, result.signatures, result.assay.genes
        )
        columns = dict.fromkeys(
            column
            for genes in columns_by_signature.values()
            for indices in genes.values()
            for column in indices
        )
        if not columns and len(log2.genes) <= _MAX_GENE_COUNT:
            columns = dict.fromkeys(range(len(log2.genes)))
        self._gene_count = len(columns)
        self._columns = list(columns)[:_MAX_GENE_COUNT] if show_values else []

    def build_run_table(self, sample_layout: SampleLayout) -> TableBlock:
        samples = [name for name in sample_layout.names if name in self._row_by_sample]
        rows: list[list[ReportCell]] = [
            [
                sample_layout.build_link(name),
                self._format_detected_count(name),
                *(self._format_value(name, column) for column in self._columns),
            ]
            for name in samples
        ]
        return TableBlock(
            title="Detected genes",
            help=self._build_help(),
            headings=["Sample", "Detected", *(self._log2.genes[i] for i in self._columns)],
            rows=rows,
            numeric=range(1, len(self._columns) + 2),
            collapsed=len(samples) > _MAX_GENE_COUNT or not self._columns,
        )

    def build_sample_table(self, sample: str) -> TableBlock | None:
        """Build the table of the undetected genes of `sample`, among those in the run's table."""
        if sample not in self._row_by_sample:
            return None
        row = self._row_by_sample[sample]
        rows: list[list[ReportCell]] = [
            [self._log2.genes[column], self._format_value(sample, column)]
            for column in self._columns
            if self._is_undetected(row, column)
        ]
        return TableBlock(
            title="Undetected genes",
            help=self._build_help(),
            headings=["Gene", "Value"],
            rows=rows,
        )

    @cached_property
    def _detected(self) -> Mask:
        return self._log2.detected

    def _is_undetected(self, row: int, column: int) -> bool:
        bounds = self._log2.bounds
        return bounds is not None and not math.isnan(bounds[row, column])

    def _format_detected_count(self, sample: str) -> str:
        count = int(self._detected[self._row_by_sample[sample]].sum())
        return f"{count:,}\N{NO-BREAK SPACE}of\N{NO-BREAK SPACE}{len(self._log2.genes):,}"

    def _format_value(self, sample: str, column: int) -> ReportCell:
        row = self._row_by_sample[sample]
        value = float(self._log2.values[row, column])
        if self._is_undetected(row, column):
            return StyledText(
                "not detected", "muted", below="" if math.isnan(value) else format_log2(value)
            )
        return format_log2(value)

    def _build_help(self) -> str:
        definition = (
            "it has a Cq" if self._is_qpcr else "its count is above the sample's background"
        )
        sentences = [f"A gene is detected if {definition}; detected.csv marks every value."]
        if self._columns:
            sentences.append("Values are -ΔCt." if self._is_qpcr else _HELP)
        if 0 < len(self._columns) < self._gene_count:
            sentences.append(
                f"Only the first {len(self._columns)} of the signatures' {self._gene_count:,} "
                "genes are shown."
            )
        return " ".join(sentences)
