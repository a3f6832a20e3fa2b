"""The result of processing one run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
lazy import pandas as pd

from assayproc.assay import Assay
from assayproc.normalize.genorm import GeneStability
from assayproc.normalize.state import AppliedStep
from assayproc.pipeline.blocked_values import (
    create_detection_matrix,
    create_expression_tables,
    select_callable,
)
from assayproc.pipeline.recommendations import build_suggestions
from assayproc.pipeline.sample_metadata import RunMetadata
from assayproc.pipeline.settings import Settings
from assayproc.qpcr.model import AbsoluteQuantity, DdctRow, FoldChange, PlateAnalysis
from assayproc.signatures.model import Signature
from assayproc.signatures.sample_state import SampleMatrix, SampleState
from assayproc.signatures.scoring import Score, create_scores_table
from assayproc.tables.model import (
    Table,
    build_matrix_frame,
    build_table_from_matrix,
    build_table_from_records,
    to_frame,
)
from assayproc.tables.run_tables import build_qc_table, build_raw_frame, build_raw_table
from parsers.core.errors import InputError
from parsers.core.model import Matrix, Run
from qc.rules import Checks


class Result(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The QC verdicts, expression values and scores of one run.

    The tables are pandas DataFrames with samples in rows. The `attrs` of `normalized` and
    `expression` hold their `scale` and `platform`, and nothing about any sample.

    Attributes
    ----------
    name : str
        The run's name, which is its panel's by default.
    warnings : tuple of str
        The warnings that `assayproc process` prints.
    problem : InputError or None
        Why the run could not be normalized. Reading `normalized`, `expression` or `detected`
        then raises it.
    rejected, passed_over : tuple of InputError
        The invalid files, and the skipped files, that were given together with this run's.
    """

    name: str
    run: Run
    settings: Settings
    assay: Assay  # as resolved: the platform's default where the settings name none
    # By sample: its row of the sample sheet, with `lot` and `role` as they were applied.
    annotations: Mapping[str, Mapping[str, str]]
    checks: Checks
    # Passed and warned samples. None where the run could not be normalized.
    linear: Matrix | None = None
    log2: SampleMatrix | None = None  # with the samples and values that expression.csv leaves out
    run_metadata: tuple[RunMetadata, ...] = ()
    steps: tuple[AppliedStep, ...] = ()
    stability: tuple[GeneStability, ...] = ()  # geNorm ranking, the most stable gene first
    plates: PlateAnalysis | None = None  # qPCR
    quantity_rows: tuple[AbsoluteQuantity, ...] = ()
    fold_change_rows: tuple[FoldChange, ...] = ()
    log2_quantities: SampleMatrix | None = None  # replaces `log2` for controls, if there is no dCt
    signatures: tuple[Signature, ...] = ()
    score_rows: tuple[Score, ...] = ()
    warnings: tuple[str, ...] = ()
    problem: InputError | None = None  # why the job could not be finished
    # Other files that came with this run's.
    rejected: tuple[InputError, ...] = ()
    passed_over: tuple[InputError, ...] = ()

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.status_summary}>"

    @property
    def status_summary(self) -> str:
        """The number of samples with each QC status, as text."""
        statuses = [verdict.status for verdict in self.checks.verdicts]
        counts = (f"{statuses.count(status)} {status}" for status in ("pass", "warn", "fail"))
        noun = "sample" if len(statuses) == 1 else "samples"
        return f"{len(statuses)} {noun} ({', '.join(counts)})"

    @property
    def states(self) -> Mapping[str, SampleState]:
        """The state of every sample in qc.csv. Empty if the run could not be normalized."""
        matrix = self.log2 or self.log2_quantities
        return matrix.states if matrix else {}

    @property
    def unbridged(self) -> tuple[str, ...]:
        """The samples that the reference could not bring onto its scale."""
        return tuple(self._find_reasons("lot_unbridged"))

    @cached_property
    def control_faults(self) -> dict[str, str]:
        """By sample: what is wrong with the controls that it was run with."""
        return self._find_reasons("control_failed")

    def _find_reasons(self, code: str) -> dict[str, str]:
        return {
            sample: reason.text
            for sample, state in self.states.items()
            for reason in state.reasons
            if reason.code == code
        }

    @cached_property
    def advice(self) -> tuple[str, ...]:
        """Suggestions on housekeepers and signatures. They change no result."""
        # Computed lazily: matching the catalog takes longer than processing a cartridge.
        if self.log2 is None:
            return ()
        return build_suggestions(
            () if self.plates else self.stability, self.log2.genes, self.signatures
        )

    @property
    def tables(self) -> dict[str, Table]:
        """The run's result tables, by file name without its extension."""
        tables = {
            "raw": build_raw_table(self.run),
            "qc": build_qc_table(self.checks, self.annotations),
        }
        if self.linear and self.log2:
            tables |= {
                "normalized": build_table_from_matrix(self.linear),
                **create_expression_tables(self.log2),
            }
            if self.plates:
                tables["ddct"] = build_table_from_records(DdctRow, self.plates.rows)
            if self.signatures:
                tables["scores"] = create_scores_table(self.score_rows)
        if self.fold_change_rows:
            tables["fold_changes"] = _build_fold_change_table(self.fold_change_rows)
        if self.quantity_rows:
            tables["quantities"] = _build_quantity_table(self.quantity_rows)
        return tables

    @property
    def raw(self) -> pd.DataFrame:
        """Counts as read, one column per probe; for qPCR, one row per well and target."""
        return build_raw_frame(self.run)

    @property
    def qc(self) -> pd.DataFrame:
        """Each sample's QC status, reasons and metrics, indexed by sample."""
        return to_frame(build_qc_table(self.checks, self.annotations)).set_index("sample")

    @property
    def normalized(self) -> pd.DataFrame:
        """Normalized values on the linear scale: counts, CPM or 2^-dCt."""
        return self._build_frame(self.linear)

    @property
    def expression(self) -> pd.DataFrame:
        """log2 values with the reference's corrections, without those that may not be called."""
        return self._build_frame(self.log2 and select_callable(self.log2))

    @property
    def detected(self) -> pd.DataFrame:
        """For each value of `expression`: 1 if detected, 0 if not, and NaN if not measured."""
        frame = self._build_frame(self.log2 and create_detection_matrix(select_callable(self.log2)))
        frame.attrs.clear()
        return frame

    @property
    def ddct(self) -> pd.DataFrame:
        """qPCR dCt, ddCt and RQ, one row per sample and target; empty for other platforms."""
        return to_frame(build_table_from_records(DdctRow, self.plates.rows if self.plates else ()))

    @property
    def fold_changes(self) -> pd.DataFrame:
        """qPCR RQ with its intervals, one row per biological group and target."""
        return to_frame(_build_fold_change_table(self.fold_change_rows))

    @property
    def quantities(self) -> pd.DataFrame:
        """qPCR quantities from standard curves, one row per sample and target."""
        return to_frame(_build_quantity_table(self.quantity_rows))

    @property
    def scores(self) -> pd.DataFrame:
        """Scores and calls, one row per sample and signature."""
        return to_frame(create_scores_table(self.score_rows))

    def to_anndata(self) -> Any:
        """Convert to AnnData, which needs the `anndata` package.

        Returns
        -------
        anndata.AnnData
            `expression` as `X`, `normalized` and `detected` as layers, and QC and scores in `obs`.
        """
        try:
            from anndata import AnnData
        except ImportError as error:
            raise ImportError("to_anndata needs anndata: pip install anndata") from error

        expression = self.expression
        obs = self.qc.loc[expression.index]
        for name, rows in self.scores.set_index("sample").groupby("signature"):
            obs[f"{name}_score"], obs[f"{name}_call"] = rows["score"], rows["call"]
        layers = {"normalized": self.normalized.loc[expression.index], "detected": self.detected}
        return AnnData(expression, obs=obs, layers={k: v.to_numpy() for k, v in layers.items()})

    def _build_frame(self, matrix: Matrix | None) -> pd.DataFrame:
        if matrix is None and self.quantity_rows and not self.problem:
            raise InputError(
                f"{self.name} has no reference genes, so it has no expression matrix",
                "Use `quantities`, or pass `housekeeping`",
            )
        if matrix is None:
            raise self.problem or InputError(f"{self.name} has no probes that can be normalized")
        return build_matrix_frame(matrix)


def _build_fold_change_table(rows: Sequence[FoldChange]) -> Table:
    names = [name for name in FoldChange.__struct_fields__ if name != "replicates"]
    return build_table_from_records(FoldChange, rows, names)


def _build_quantity_table(rows: Sequence[AbsoluteQuantity]) -> Table:
    names = [name for name in AbsoluteQuantity.__struct_fields__ if name != "vendor_status"]
    return build_table_from_records(AbsoluteQuantity, rows, names)
