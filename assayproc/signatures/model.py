"""The records of a signature's TOML file. See docs/reference/signature-files.md."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
lazy import tomli_w

from assayproc.signatures.clinical import parse_clinical_cell
from parsers.core.model import Platform
from parsers.core.serialization import Record, remove_empty_values
from parsers.tabular.cells import to_snake_case

FORMAT_VERSION = 2  # adds min_detected, normalization and training_digests
RESEARCH_USE = "research use only"
# Of a model's genes. docs/reference/signatures.md gives the measurements.
MIN_DETECTED_FRACTION = 1 / 3


def _require_condition(condition: object, problem: str) -> None:
    # msgspec adds the location in the file to the message of a ValueError.
    if not condition:
        raise ValueError(problem)


def _require_finite(numbers: Iterable[float]) -> None:
    _require_condition(all(map(math.isfinite, numbers)), "every number must be finite")


class Correlation(Record, kw_only=True, frozen=True, tag_field="kind", tag="correlation"):
    """Pearson's r of one sample's log2 values with weights, or with two centroids.

    With centroids the score is (r with the first - r with the second) / 2.
    """

    weights: dict[str, float] = {}
    centroids: dict[str, tuple[float, float]] = {}  # by gene: positive class, negative class

    def __post_init__(self) -> None:
        _require_condition(
            bool(self.weights) != bool(self.centroids), "give either weights or centroids"
        )
        for profile in self.profiles:
            _require_finite(profile)
            _require_condition(
                len(set(profile)) > 1, "a correlation needs genes whose values differ"
            )

    @property
    def genes(self) -> tuple[str, ...]:
        return tuple(self.weights or self.centroids)

    @property
    def profiles(self) -> list[tuple[float, ...]]:
        if self.weights:
            return [tuple(self.weights.values())]
        return list(zip(*self.centroids.values(), strict=True))


class Covariate(Record, kw_only=True, frozen=True, omit_defaults=True):
    """A sample-sheet column's term: its level's value, or weight * ((x / per) ** power - center).

    For a `yes_no` column x is 1 or 0.
    """

    column: str
    weight: float | None = None
    levels: dict[str, float] = {}
    yes_no: bool = False
    per: float = 1.0
    power: float = 1.0
    center: float = 0.0

    def __post_init__(self) -> None:
        _require_condition(
            bool(self.levels) == (self.weight is None), "give either weight or levels"
        )
        _require_finite([self.weight or 0, self.per, self.power, self.center])
        _require_finite(self.levels.values())
        _require_condition(self.per > 0, f"per must be above 0, not {self.per:g}")
        for level in self.levels:
            parse_clinical_cell(to_snake_case(self.column), level)


class IndexTerm(Record, kw_only=True, frozen=True):
    """Another signature's score as a weighted term. Loading resolves a name or path."""

    weight: float
    signature: Signature | str

    @property
    def loaded_signature(self) -> Signature:
        if isinstance(self.signature, str):
            raise TypeError(f"index {self.signature} was not loaded with load_signature")
        return self.signature


class Quantiles(Record, kw_only=True, frozen=True):
    """Quantile normalization of a whole panel to a frozen target, before the transform."""

    genes: tuple[str, ...]
    target: tuple[float, ...]  # log2, ascending, as many as genes

    def __post_init__(self) -> None:
        _require_condition(
            len(self.genes) == len(self.target), "give as many target values as genes"
        )
        _require_finite(self.target)
        _require_condition(
            list(self.target) == sorted(self.target), "the target values must be in ascending order"
        )


class Linear(Record, kw_only=True, frozen=True, omit_defaults=True, tag_field="kind", tag="linear"):
    """link(intercept + sum of weight * (transformed gene - mean) / sd + covariates + indices).

    `z-score` takes means and sds from here or, where they are left out, from a reference.
    `percent-rank` ranks the signature's genes within the sample, from 0 to 1. A gene that was
    not measured adds 0.
    """

    transform: Literal["none", "z-score", "percent-rank"] = "none"
    link: Literal["identity", "logistic"] = "identity"
    intercept: float = 0.0
    weights: dict[str, float] = {}
    means: dict[str, float] = {}
    sds: dict[str, float] = {}
    covariates: tuple[Covariate, ...] = ()
    indices: tuple[IndexTerm, ...] = ()
    quantiles: Quantiles | None = None

    def __post_init__(self) -> None:
        _require_condition(
            self.weights or self.covariates or self.indices, "the model has no terms"
        )
        _require_finite([self.intercept, *(index.weight for index in self.indices)])
        for table in (self.weights, self.means, self.sds):
            _require_finite(table.values())
            _require_condition(
                not table or table.keys() == self.weights.keys(),
                "means and sds must name the same genes as weights",
            )
        if self.transform == "z-score":
            _require_condition(
                bool(self.means) == bool(self.sds), "give both means and sds, or neither"
            )
        else:
            _require_condition(not self.sds, 'sds need transform = "z-score"')
        _require_condition(all(sd > 0 for sd in self.sds.values()), "sds must be above 0")
        if self.quantiles:
            _require_condition(
                self.weights.keys() <= set(self.quantiles.genes),
                "quantiles.genes must hold every gene of weights",
            )

    @property
    def genes(self) -> tuple[str, ...]:
        return tuple(self.weights)


class Calls(Record, kw_only=True, frozen=True, omit_defaults=True):
    """The cut-off and the call names that convert a score to a call."""

    positive: str  # above the cut-off
    negative: str
    cutoff: float
    at_cutoff: Literal["positive", "negative"] = "negative"
    borderline: float = 0.0  # a score within this of where the call changes is marked
    indeterminate: tuple[float, float] | None = None  # a band around the cut-off, ends included
    indeterminate_call: str = "indeterminate"

    def __post_init__(self) -> None:
        _require_finite([self.cutoff, self.borderline, *self.boundaries])
        _require_condition(all(self.names), "a call needs a name")
        _require_condition(len(set(self.names)) == len(self.names), "the calls' names must differ")
        _require_condition(
            self.borderline >= 0, f"borderline must be 0 or more, not {self.borderline:g}"
        )
        _require_condition(
            self.boundaries[0] <= self.cutoff <= self.boundaries[-1],
            "indeterminate must be [low, high], with the cutoff between them",
        )

    @property
    def boundaries(self) -> tuple[float, ...]:
        """The scores at which the call changes, in ascending order."""
        return self.indeterminate or (self.cutoff,)

    @property
    def names(self) -> tuple[str, ...]:
        band = (self.indeterminate_call,) if self.indeterminate else ()
        return (self.positive, self.negative, *band)


class Population(Record, kw_only=True, frozen=True, omit_defaults=True):
    """A signature's intended population. Each limit applies if the sheet has its column."""

    description: str = ""  # completes "A call assumes ..."
    # LUAD, LUSC, large-cell, small-cell, NSCLC (not further typed), non-squamous, other
    histology: tuple[str, ...] = ()
    tissue: tuple[str, ...] = ()  # tumor, normal, blood
    min_tumor_percent: float | None = None
    only: dict[str, tuple[str, ...]] = {}  # any other column, and the values allowed in it
    ranges: dict[str, tuple[float, float]] = {}  # a numeric column's lowest and highest

    def __post_init__(self) -> None:
        # CellError is a ValueError. Unchecked, a mistyped value would exclude every sample.
        for column, values in self.allowed_values.items():
            for value in values:
                parse_clinical_cell(to_snake_case(column), value)

    @property
    def allowed_values(self) -> dict[str, tuple[str, ...]]:
        limits = {"histology": self.histology, "tissue": self.tissue, **self.only}
        return {column: values for column, values in limits.items() if values}


class Performance(Record, kw_only=True, frozen=True, omit_defaults=True):
    """A performance measure from samples that the model was not fitted on."""

    measure: str  # such as "AUC"
    value: float
    interval: tuple[float, float] | None = None  # 95%
    n: int | None = None
    method: str  # such as "5-fold cross-validation, by patient"


class Signature(Record, kw_only=True, frozen=True):
    """A scoring model with its provenance, intended population and calls."""

    version: int = FORMAT_VERSION
    name: str
    title: str = ""
    # re-derived: a paper's method, fitted by us on other data. trained: a lab's own.
    origin: Literal["published", "re-derived", "trained"] = "trained"
    citation: str = ""
    specimen: str = ""
    # Linear and Ct matrices are converted. centered: log2 that may be centered gene by gene.
    scale: Literal["log2", "centered"] = "log2"
    platform: Platform | None = None  # the only one that frozen means or cut-offs hold for
    min_genes: int | None = None  # for a call; default: all
    min_detected: int | None = None  # for a call; default: MIN_DETECTED_FRACTION of the genes
    probes: Literal["mean", "max"] = "mean"  # of several for one gene, within the sample
    housekeeping: tuple[str, ...] = ()  # reference genes for ΔCt, if a Ct matrix has them
    validated: tuple[str, ...] = ()
    not_validated: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    population: Population = Population()
    calls: Calls | None = None  # None: a score alone
    model: Correlation | Linear
    performance: tuple[Performance, ...] = ()
    training: dict[str, str | int | float | bool] = {}  # method, data, seed, settings
    normalization: dict[str, str] = {}  # of the training samples; empty if unknown
    training_digests: str = ""  # one for each training sample's values, separated by spaces

    def __post_init__(self) -> None:
        _require_condition(self.name.strip(), "name is empty")
        for key, count in ("min_genes", self.min_genes), ("min_detected", self.min_detected):
            _require_condition(
                count is None or 1 <= count <= len(self.model.genes),
                f"{key} must be from 1 to the model's {len(self.model.genes)} genes",
            )

    @property
    def indices(self) -> tuple[IndexTerm, ...]:
        return self.model.indices if isinstance(self.model, Linear) else ()

    @property
    def parts(self) -> Iterator[Signature]:
        """This signature, then every index that it is built on."""
        yield self
        for index in self.indices:
            yield from index.loaded_signature.parts

    @property
    def genes(self) -> tuple[str, ...]:
        """The genes of this signature and of its indices."""
        return tuple(dict.fromkeys(gene for part in self.parts for gene in part.model.genes))

    @property
    def columns(self) -> tuple[str, ...]:
        """The sample-sheet columns that the score is computed from."""
        models = (part.model for part in self.parts if isinstance(part.model, Linear))
        return tuple(dict.fromkeys(term.column for model in models for term in model.covariates))

    @property
    def required_gene_count(self) -> int:
        """The number of `model.genes` that a call requires."""
        return self.min_genes or len(self.model.genes)

    @property
    def min_detected_count(self) -> int:
        """How many of its own genes must be detected for a call."""
        default = min(
            math.ceil(len(self.model.genes) * MIN_DETECTED_FRACTION), self.required_gene_count
        )
        return self.min_detected or default

    @property
    def needs_reference(self) -> bool:
        """Whether `model.genes` are z-scored with a reference's means and SDs."""
        model = self.model
        return (
            isinstance(model, Linear)
            and model.transform == "z-score"
            and bool(model.weights)
            and not model.means
        )


class Gate(Record, kw_only=True, frozen=True):
    """An assay's `[[gates]]`: `signature` makes a call only if `on` made one of `calls`."""

    signature: str
    on: str
    calls: tuple[str, ...]


def compute_signature_hash(signature: Signature) -> str:
    """Return the SHA-256 that manifests record for `signature`."""
    return hashlib.sha256(msgspec.json.encode(signature)).hexdigest()


def format_signature_toml(signature: Signature) -> str:
    return tomli_w.dumps(remove_empty_values(msgspec.to_builtins(signature)))
