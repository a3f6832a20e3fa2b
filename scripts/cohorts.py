"""Load the public cohorts: one directory each, with expression.csv.gz and samples.csv."""

import argparse
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from assayproc.pipeline.matrix_input import annotate_samples
from assayproc.pipeline.matrix_loading import load_matrix
from assayproc.pipeline.settings import load_settings
from assayproc.reference.fit_cohorts import fit_cohorts
from assayproc.signatures.model import Signature
from assayproc.signatures.scoring import Score, score_samples
from assayproc.validation.dataset import ValidationOptions
from assayproc.validation.model import Statistic
from assayproc.validation.outcomes import parse_follow_up
from assayproc.validation.validate import validate_scores
from parsers.core.model import Floats, Mask, Matrix

ROOT = Path(__file__).resolve().parents[1]
_COHORT_CAVEATS = {
    "htg_gse162520": "HTG EdgeSeq on FFPE, from its authors' log2 CPM",
    "gse42127": "which overlaps the training set of Girard's and Hamaneh's papers",
}


@dataclass(frozen=True)
class PublicCohort:
    matrix: Matrix
    rows: dict[str, dict[str, str]]

    def filter_samples(self, **criteria: str) -> PublicCohort:
        """Select the samples that match one of each column's comma-separated values."""
        return self.select_samples(
            np.logical_and.reduce([self.match_values(*criterion) for criterion in criteria.items()])
        )

    def select_samples(self, mask: Mask) -> PublicCohort:
        rows = {s: row for (s, row), keep in zip(self.rows.items(), mask, strict=True) if keep}
        return PublicCohort(
            replace(self.matrix, samples=tuple(rows), values=self.matrix.values[mask]), rows
        )

    def select_with_follow_up(self) -> PublicCohort:
        """Select the samples with follow-up above 0."""
        return self.select_samples(np.isfinite(self.get_survival()[0]))

    def match_values(self, column: str, values: str) -> Mask:
        return np.array([row.get(column) in values.split(",") for row in self.rows.values()])

    def get_survival(self, horizon: float = np.inf) -> tuple[Floats, Mask]:
        """Return months and deaths, censored at `horizon`. Months are NaN without follow-up."""
        months, died = parse_follow_up(self.rows, "os_months", "os_event")
        return np.minimum(months, horizon), (died == 1) & (months <= horizon)

    def score_signature(self, signature: Signature) -> tuple[Score, ...]:
        return score_samples(self.matrix, [signature], annotations=self.rows)

    def compute_score_array(self, signature: Signature) -> Floats:
        return np.array([row.score for row in self.score_signature(signature)], dtype=np.float64)

    def validate_signatures(
        self, signatures: Sequence[Signature], options: ValidationOptions
    ) -> dict[str, dict[tuple[str, str], Statistic]]:
        """Return `validate`'s statistics by signature name, then by subgroup and measure."""
        needs_reference = any(part.needs_reference for each in signatures for part in each.parts)
        fitted = fit_cohorts(self.matrix, signatures, self.rows)[0] if needs_reference else ()
        scores = score_samples(self.matrix, signatures, annotations=self.rows, cohorts=fitted)
        statistics = validate_scores(scores, signatures, self.rows, options).statistics
        return {
            each.name: {(r.subgroup, r.measure): r for r in statistics if r.signature == each.name}
            for each in signatures
        }

    def is_above_cutoff(self, signature: Signature) -> Mask:
        assert signature.calls
        return self.compute_score_array(signature) > signature.calls.cutoff


def describe_cohort(name: str) -> str:
    """Return `name` with the caveat that must accompany its figures, if it has one."""
    return f"{name} ({_COHORT_CAVEATS[name]})" if name in _COHORT_CAVEATS else name


def label_cohort(name: str) -> str:
    """Return `name` for a table, with a dagger where the page notes its overlap."""
    return f"{name}†" if name == "gse42127" else name


@cache
def load_cohort(cohorts_directory: Path, *names: str) -> PublicCohort:
    """Load one cohort, or concatenate several that have the same genes."""
    if len(names) == 1:
        matrix = load_matrix(cohorts_directory / names[0] / "expression.csv.gz", "log2")
        rows, _ = annotate_samples(
            matrix, load_settings(samples=cohorts_directory / names[0] / "samples.csv")
        )
        return PublicCohort(matrix, rows)
    parts = [load_cohort(cohorts_directory, name) for name in names]
    assert len({part.matrix.genes for part in parts}) == 1
    rows = {sample: row for part in parts for sample, row in part.rows.items()}
    values = np.vstack([part.matrix.values for part in parts])
    states = {sample: state for part in parts for sample, state in part.matrix.states.items()}
    return PublicCohort(
        replace(parts[0].matrix, samples=tuple(rows), values=values, states=states), rows
    )


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser of the optional `cohorts` directory."""
    parser = argparse.ArgumentParser(description=description)
    default = str(ROOT.parent / "shared" / "cohorts")
    parser.add_argument("cohorts", nargs="?", type=_require_directory, default=default)
    return parser


def parse_cohorts_directory(description: str | None) -> Path:
    """Return the cohorts directory from the command line."""
    return Path(create_argument_parser(description).parse_args().cohorts)


def _require_directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(
            f"{text} is not a directory; docs/validation.md says what it must hold"
        )
    return Path(text)
