"""Settings of each training method. The command's options and help are generated from them."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, ValidationError, convert

from parsers.core.errors import InputError
from parsers.core.serialization import Record

Fraction = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=1)]


def _make_help(text: str) -> Meta:
    return Meta(description=text)


class TrainingOptions(Record, kw_only=True, frozen=True):
    """Settings that all training methods share."""

    method: ClassVar[str]
    paper: ClassVar[str]

    where: Annotated[
        tuple[str, ...], _make_help("Use only samples with COLUMN=VALUE, such as histology=LUAD.")
    ] = ()
    genes: Annotated[
        tuple[str, ...], _make_help("Choose among these genes only, such as those of your panel.")
    ] = ()
    patient: Annotated[str, _make_help("The column that identifies a patient.")] = "patient"
    folds: Annotated[
        int,
        Meta(ge=2, le=100),
        _make_help("Folds of the cross-validation that measures performance."),
    ] = 5
    seed: Annotated[int, Meta(ge=0), _make_help("The same seed gives the same signature.")] = 0

    @property
    def uses_genes(self) -> bool:
        return True

    @property
    def depends_on_input_amount(self) -> bool:
        """Whether the model's score changes if all of a sample's genes shift together."""
        return False


class ClassOptions(TrainingOptions, kw_only=True, frozen=True):
    label: Annotated[
        str,
        _make_help(
            "The column with the two classes. Default: the first of label, histology, tissue and "
            "diagnosis that has two."
        ),
    ] = ""
    positive: Annotated[
        str, _make_help("The class with high scores. Default: LUAD, tumor, malignant, case or yes.")
    ] = ""
    negative: Annotated[str, _make_help("The other class, if there are more than two.")] = ""


class SurvivalOptions(TrainingOptions, kw_only=True, frozen=True):
    time: Annotated[str, _make_help("The column with the months of follow-up.")] = "os_months"
    event: Annotated[str, _make_help("The event column: 1 or yes for a death.")] = "os_event"
    covariates: Annotated[
        tuple[str, ...],
        _make_help("Clinical columns, or `none`. Default: the paper's, where the sheet has them."),
    ] = ()


class CentroidOptions(ClassOptions, kw_only=True, frozen=True):
    """Two classes, by correlation with their centroids (Girard 2016)."""

    method: ClassVar[str] = "centroid"
    paper: ClassVar[str] = "Girard et al., Clin Cancer Res 2016, doi:10.1158/1078-0432.CCR-15-2900"

    min_size: Annotated[int, Meta(ge=2), _make_help("The fewest genes in each direction.")] = 5
    max_size: Annotated[int, Meta(ge=2), _make_help("The most genes in each direction.")] = 50
    repeats: Annotated[Count, _make_help("Repeats of the five folds that choose the size.")] = 100
    axes: Annotated[
        Literal["scaled", "raw"],
        _make_help("The volcano plot's axes. On raw ones the P value dominates the fold change."),
    ] = "scaled"


class BalancedOptions(ClassOptions, kw_only=True, frozen=True):
    """Two classes, by a search for a few up and down genes (Hamaneh 2022)."""

    method: ClassVar[str] = "balanced"
    paper: ClassVar[str] = "Hamaneh and Yu, Cancer Inform 2022, doi:10.1177/11769351221100718"

    fdr: Annotated[Fraction, _make_help("Keep genes below this false discovery rate.")] = 0.01
    min_difference: Annotated[
        float, Meta(ge=0), _make_help("Keep genes whose class means differ by more, in log2.")
    ] = 2.0
    max_size: Annotated[int, Meta(ge=1, le=30), _make_help("The most genes in each direction.")] = 6
    max_candidates: Annotated[
        Count,
        _make_help("For each size. Beyond it, only the best-ranked genes are searched."),
    ] = 2_000_000


class CoxIndexOptions(SurvivalOptions, kw_only=True, frozen=True):
    """Survival, by a penalized Cox model of clustered genes (Gentles 2015)."""

    method: ClassVar[str] = "cox-index"
    paper: ClassVar[str] = "Gentles et al. 2015"

    index: Annotated[
        Literal["molecular", "clinical", "composite"],
        _make_help("From genes, from age, sex and stage, or from both."),
    ] = "molecular"
    p: Annotated[Fraction, _make_help("Keep genes below this likelihood-ratio P.")] = 0.01
    clusters: Annotated[int, Meta(ge=1, le=20), _make_help("Clusters to take genes from.")] = 4
    per_cluster: Annotated[int, Meta(ge=1, le=20), _make_help("Genes to take from each.")] = 5
    resamples: Annotated[Count, _make_help("Bootstrap samples that rank a cluster's genes.")] = 1000

    @property
    def uses_genes(self) -> bool:
        return self.index != "clinical"

    @property
    def depends_on_input_amount(self) -> bool:
        return self.uses_genes


class SvmRfeOptions(ClassOptions, kw_only=True, frozen=True):
    """Two classes, by recursive feature elimination with linear SVMs (Kossenkov 2019)."""

    method: ClassVar[str] = "svm-rfe"
    paper: ClassVar[str] = "Kossenkov et al., Cancer Res 2019, 79(1):263"

    repeats: Annotated[Count, _make_help("Repeats of the ten folds.")] = 10
    top: Annotated[Count, _make_help("Start from this many genes, the best by t-test.")] = 1000
    drop: Annotated[
        float, Meta(ge=0, lt=1), _make_help("The fraction of genes dropped per round; 0 drops one.")
    ] = 0.1
    cost: Annotated[float, Meta(gt=0, le=1000), _make_help("The SVM's C.")] = 1.0
    size: Annotated[Count | None, _make_help("The number of genes. Default: chosen by AUC.")] = None
    sensitivity: Annotated[
        Fraction, _make_help("Lower the cut-off from 0 until it gives this sensitivity.")
    ] = 0.9
    quantile: Annotated[
        bool, _make_help("Quantile-normalize first. Scoring then needs the whole panel.")
    ] = False
    housekeepers: Annotated[
        Count | None, _make_help("Choose this many housekeepers, and normalize to their mean.")
    ] = None
    background: Annotated[
        float, Meta(ge=0), _make_help("In counts. A housekeeper's mean is above 5 times this.")
    ] = 0.0

    @property
    def depends_on_input_amount(self) -> bool:
        # `housekeepers` chooses among counts, and no Ct can qualify.
        return not self.quantile


class SuperpcOptions(SurvivalOptions, kw_only=True, frozen=True):
    """Survival or response, by supervised principal components (Van Laar 2012)."""

    method: ClassVar[str] = "superpc"
    paper: ClassVar[str] = "Van Laar, BMC Med Genomics 2012, doi:10.1186/1755-8794-5-30"

    outcome: Annotated[
        Literal["prognosis", "response"],
        _make_help("Prognosis is fitted on the untreated patients, response on the treated."),
    ] = "prognosis"
    treatment: Annotated[str, _make_help("The treatment column: 1 or yes if treated.")] = "chemo"
    horizon: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        _make_help("Censor at this many months. Default: 60 for prognosis, 36 for response."),
    ] = None
    p: Annotated[Fraction, _make_help("Keep genes below this likelihood-ratio P.")] = 0.001
    components: Annotated[int, Meta(ge=1, le=10), _make_help("Principal components.")] = 2
    prognosis: Annotated[
        str,
        _make_help("A prognostic signature (name or file) whose risk group is a covariate too."),
    ] = ""


METHODS: dict[str, type[TrainingOptions]] = {
    options.method: options
    for options in (
        CentroidOptions,
        BalancedOptions,
        CoxIndexOptions,
        SvmRfeOptions,
        SuperpcOptions,
    )
}


def make_options(method: str, **settings: Any) -> TrainingOptions:
    """Validate `settings` and return the options record of `method`."""
    if method not in METHODS:
        raise InputError(f"no method is named {method}", f"Use one of {', '.join(METHODS)}")
    try:
        return convert(settings, METHODS[method])
    except ValidationError as error:
        raise InputError(f"{method}: {error}", f"See `assayproc train {method} --help`") from error
