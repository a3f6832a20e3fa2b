"""Parse the clinical cells of a sample sheet. Ambiguous text is rejected, never guessed."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

from parsers.core.message_format import quote_cell
from parsers.core.patterns import compile_lazily
from parsers.tabular.cells import normalize_header
from parsers.tabular.numbers import choose_decimal_separator, parse_number

type SampleSheetRow = Mapping[str, str]
type ClinicalValue = str | float


class CellError(ValueError):
    """A sample sheet cell that cannot be used. The message names its column."""


def _build_synonym_map(**synonyms_by_value: str) -> dict[str, str]:
    """Map each normalized synonym to its canonical value, the keyword with `-` for `_`."""
    return {
        normalize_header(synonym): canonical.replace("_", "-")
        for canonical, synonyms in synonyms_by_value.items()
        for synonym in (canonical, *synonyms.split(","))
    }


_UNKNOWN = _build_synonym_map(
    unknown="n/a,nan,null,unk,nk,missing,pending,tbd,not available,not known,not reported,"
    "not done,not applicable,#value!"
)
# "Unknown" is what qPCR software calls a sample.
_PATIENT_ROLES = ("", "sample", "patient", "specimen", "test", "unknown", "unkn")
_YES_NO = _build_synonym_map(
    yes="y,true,t,present,positive,pos,ja,oui,si",
    no="n,f,false,absent,negative,neg,none,nein,non",
)
_SEX = _build_synonym_map(male="m,man", female="f,w,woman")
_SMOKER = _build_synonym_map(
    current="current smoker,active,active smoker",
    former="former smoker,ex,ex-smoker,past,past smoker,previous,quit",
    never="never smoker,never smoked,lifelong non-smoker",
    ever="ever smoker,ever smoked,smoker",
)
_NODULE_TYPE = _build_synonym_map(
    solid="solid nodule",
    part_solid="partly solid,partially solid,semi-solid,mixed,psn,part-solid nodule",
    non_solid="ground glass,pure ground glass,ground glass opacity,ground glass nodule,ggo,ggn",
    perifissural="pfn",
    calcified="calcification",
)
_LOBE = _build_synonym_map(
    yes="upper,upper lobe,rul,lul,right upper lobe,left upper lobe,right upper,left upper",
    no="lower,middle,lower lobe,middle lobe,rml,rll,lll,right lower lobe,left lower lobe,"
    "right middle lobe,right lower,left lower,right middle",
)
_TISSUE = _build_synonym_map(
    tumor="tumour,t,primary,primary tumor,primary tumour,primary solid tumor,cancer,carcinoma,"
    "malignant",
    normal="n,adjacent normal,normal adjacent,solid normal,nat,non-malignant,non-tumor,non-tumour,"
    "non-neoplastic,benign,healthy",
    blood="whole blood,paxgene,paxgene blood,peripheral blood",
    metastasis="metastatic,met",
)
_PREPARATIONS = compile_lazily(
    r"\b(?:lung|tissue|ffpe|fresh|frozen|core|biopsy|resection|sample)\b"
)
_HISTOLOGY = _build_synonym_map(
    LUAD="adc,ad,adeno,adenoca,aca,adenocarcinoma",
    LUSC="scc,sqcc,sqc,sq,lscc,squamous,squamous cell,epidermoid",
    large_cell="lcc",
    small_cell="sclc",
    non_squamous="nonsq,non-squamous nsclc,non-squamous cell",
    NSCLC="non-small cell,nsclc-nos,nos",
    other="carcinoid,lcnec,lcne,adenosquamous,asc,mesothelioma,large cell neuroendocrine",
    normal="benign,non-malignant,non-tumor,non-tumour,healthy,adjacent normal",
)
HISTOLOGIES = tuple(dict.fromkeys(_HISTOLOGY.values()))
# Modifiers that do not change the histological type. "Metastatic" does, so it is not listed.
_QUALIFIERS = compile_lazily(
    r"\b(?:(?:poorly|moderately|well)[- ]differentiated|(?:non-? ?)?(?:mucinous|keratini[sz]ing)"
    r"|invasive|acinar|(?:micro)?papillary|lepidic|solid|predominant|primary|pulmonary|lung"
    r"|of|the|carcinoma|cancer|ca|(?<=, )nos)\b"
)


def parse_yes_no(text: str) -> bool | None:
    """Parse a yes/no word, 1 or 0. Return None for other text, or text with a question mark."""
    numeric_value = parse_clinical_number(text)
    answer = (
        _YES_NO.get(normalize_header(text))
        if numeric_value is None
        else {1.0: "yes", 0.0: "no"}.get(numeric_value)
    )
    return None if answer is None or "?" in text else answer == "yes"


def normalize_yes_no(text: str) -> str | None:
    """Return "yes" for `Y`, `true`, `1` and so on, "no" for their opposites, else None."""
    if (answer := parse_yes_no(text)) is None:
        return None
    return "yes" if answer else "no"


def parse_clinical_number(text: str) -> float | None:
    """Parse a number with either decimal separator. Return None for an ambiguous `1,234`."""
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text.strip()):
        return None
    return parse_number(text, choose_decimal_separator([text]))


def to_clinical_number(value: ClinicalValue | None) -> float | None:
    return parse_clinical_number(value) if isinstance(value, str) else value


def format_clinical_value(value: ClinicalValue) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def list_enclosing_stages(stage: str) -> list[str]:
    """Return `stage` and the stages that contain it: IA2, IA and I."""
    return [stage, stage.rstrip("123"), stage.rstrip("123ABC")]


def _make_quantity_parser(
    low: float, high: float, unit_factors: Mapping[str, float]
) -> Callable[[str], float | None]:
    """Return a parser of a number with an optional unit, valid from `low` to `high`."""

    def parse_quantity(text: str) -> float | None:
        number_text = re.sub(r"[a-z][a-z./ ]*$", "", text)
        amount, factor = (
            parse_clinical_number(number_text),
            {"": 1.0, **unit_factors}.get(normalize_header(text[len(number_text) :])),
        )
        if amount is None or factor is None or not low <= amount * factor <= high:
            return None
        return amount * factor

    return parse_quantity


def _make_category_parser(
    synonyms: Mapping[str, str], qualifiers: re.Pattern[str]
) -> Callable[[str], str | None]:
    """Return a parser that looks text up in `synonyms`, with and without `qualifiers`.

    Text that consists only of qualifiers, such as `lung` or `FFPE`, gives "" (unknown).
    """

    def parse_category(text: str) -> str | None:
        unqualified = normalize_header(qualifiers.sub("", text.replace("_", " ")))
        return synonyms.get(normalize_header(text)) or (unqualified and synonyms.get(unqualified))

    return parse_category


def _parse_stage(text: str) -> str | None:
    match = re.fullmatch(
        r"(?:[pc]?stage)?[pc]?(iv|i{1,3}|[1-4])([abc]|(?<=[i1])a[123])?",
        re.sub(r"[\s_:-]", "", text),
    )
    if not match:
        return None
    numeral = {"1": "i", "2": "ii", "3": "iii", "4": "iv"}.get(match[1], match[1])
    return (numeral + (match[2] or "")).upper()


def _parse_smoking_status(text: str) -> str | None:
    if (answer := parse_yes_no(text)) is None:
        return _SMOKER.get(normalize_header(text))
    return "ever" if answer else "never"


def _parse_tumor_percent(text: str) -> float | None:
    """Return the lowest percentage that `text` allows: `>50%` is 50, `40-60` 40, `<50` 0."""
    match = re.fullmatch(
        r"(<=?|≤|>=?|≥|~|ca\.?|approx\.?)? ?([\d.,]+) ?%? ?(?:(?:-|–|to) ?[\d.,]+ ?%?|\+)?", text
    )
    amount = parse_clinical_number(match[2]) if match else None
    if not match or amount is None or amount > 100 or (amount == 1 and "%" not in text):
        return None  # a bare 1 is 1% or, from a cell formatted as a percentage, 100%
    if (match[1] or "").startswith(("<", "≤")):
        return 0.0
    return amount * 100 if amount < 1 and "%" not in text else amount


_YEAR_UNITS = dict.fromkeys(("y", "yr", "yrs", "year", "years", "yo", "yearsold"), 1.0)
_MIN_UNAMBIGUOUS_MM = 4  # in cm, this is well above the 3 that defines a mass
_parse_count = _make_quantity_parser(1, 1000, {})
# By column: its parser, a description of the accepted values, and its header aliases.
_COLUMN_PARSERS: dict[str, tuple[Callable[[str], ClinicalValue | None], str, str]] = {
    "age": (
        _make_quantity_parser(10, 120, _YEAR_UNITS),
        "years, from 10 to 120",
        "age_years age_y age_yrs age_in_years age_at_diagnosis age_at_surgery patient_age",
    ),
    "sex": (lambda text: _SEX.get(normalize_header(text)), "male or female", "gender sex_m_f"),
    "stage": (
        _parse_stage,
        "a stage such as IB",
        "pathologic_stage pathological_stage p_stage pstage tumor_stage tumour_stage ajcc_stage "
        "tnm_stage ajcc_pathologic_stage ajcc_pathologic_tumor_stage",
    ),
    "histology": (
        _make_category_parser(_HISTOLOGY, _QUALIFIERS),
        "one of " + ", ".join(HISTOLOGIES),
        "histological_type histologic_type histology_type histotype histological_subtype",
    ),
    "tissue": (
        _make_category_parser(_TISSUE, _PREPARATIONS),
        "tumor, normal, metastasis or blood",
        "tissue_type",
    ),
    "tumor_percent": (
        _parse_tumor_percent,
        "a percentage such as 60%",
        " ".join(
            f"{tumor}_{word} percent_{tumor} pct_{tumor}"
            for tumor in ("tumor", "tumour")
            for word in ("percent", "percentage", "pct", "content", "cellularity", "purity")
        ),
    ),
    "smoker": (
        _parse_smoking_status,
        "current, former, never, yes or no",
        "smoking smoking_status smoking_history ever_smoker ever_smoked",
    ),
    "years_since_quitting": (
        _make_quantity_parser(0, 100, _YEAR_UNITS),
        "years",
        "years_quit quit_years",
    ),
    "nodule_size_mm": (
        _make_quantity_parser(1, 200, {"mm": 1, "cm": 10}),
        "millimetres, from 1 to 200",
        "nodule_size nodule_size_cm nodule_diameter nodule_diameter_mm nodule_diameter_cm "
        "nodule_mm diameter diameter_mm diameter_cm size_mm size_cm",
    ),
    "nodule_type": (
        lambda text: _NODULE_TYPE.get(normalize_header(text)),
        "solid, part-solid or non-solid",
        "attenuation",
    ),
    "nodule_count": (
        lambda text: count if (count := _parse_count(text)) and count.is_integer() else None,
        "a whole number from 1",
        "nodules number_of_nodules",
    ),
    "upper_lobe": (
        lambda text: _LOBE.get(normalize_header(text)) or normalize_yes_no(text),
        "yes, no, or a lobe such as RUL",
        "lobe",
    ),
}
_HEADER_ALIASES = {
    column: tuple(dict.fromkeys(row[2].split())) for column, row in _COLUMN_PARSERS.items()
} | {
    "spiculation": ("spiculated",),
    "family_history": ("family_history_of_lung_cancer", "family_history_lung_cancer"),
    "extrathoracic_cancer": ("previous_extrathoracic_cancer", "prior_extrathoracic_cancer"),
    "patient": ("patient_id",),
    "specimen": ("specimen_id",),
}

_AMBIGUOUS_HEADERS = {
    "histology": ("diagnosis", "subtype", "tumor_type", "tumour_type", "pathology"),
    "tissue": ("sample_type", "specimen_type", "type"),
    "tumor_percent": [
        tumor + rest
        for tumor in ("tumor", "tumour")
        for rest in ("", "_cells", "_nuclei", "_fraction", "_cell_content", "_cell_percent")
    ],
}


@lru_cache(maxsize=4096)
def parse_clinical_cell(column: str, text: str) -> ClinicalValue | None:
    """Parse the text of one cell of `column`.

    Return None for a blank or "unknown" cell, and the text itself if the column has no
    parser. Raise CellError if the parser rejects the text.
    """
    text = text.strip()
    if normalize_header(text) in _UNKNOWN or not text.strip("-–—?."):
        return None
    if column not in _COLUMN_PARSERS:
        return text
    parser, accepted, _ = _COLUMN_PARSERS[column]
    # A question mark signals uncertainty, but the parsers would drop it as punctuation.
    value = None if "?" in text else parser(unicodedata.normalize("NFKC", text).casefold())
    if value is None:
        raise CellError(f"{column} {quote_cell(text)} is not understood: write {accepted}")
    return None if value == "" else value


def describe_accepted_values(column: str) -> str:
    """Describe the values that `column` accepts. Return "" if it has no parser."""
    return _COLUMN_PARSERS[column][1] if column in _COLUMN_PARSERS else ""


def get_column_headers(column: str) -> tuple[str, ...]:
    """Return `column` and its header aliases."""
    return (column, *_HEADER_ALIASES.get(column, ()))


def parse_row_value(row: SampleSheetRow, column: str) -> ClinicalValue | None:
    """Parse the value of `column` in `row`, under any of its headers.

    Raise CellError if two headers give different values.
    """
    texts = {key: row[key] for key in get_column_headers(column) if key in row}
    if column == "nodule_size_mm":
        texts = {key: _append_header_unit(key, text) for key, text in texts.items()}
    parsed_by_header = {key: parse_clinical_cell(column, text) for key, text in texts.items()}
    values = set(parsed_by_header.values()) - {None}
    if len(values) > 1:
        raise CellError(f"the sheet's {' and '.join(parsed_by_header)} disagree: keep one column")
    return values.pop() if values else None


def _append_header_unit(header: str, text: str) -> str:
    """Give a unitless nodule size the unit of its header.

    If the header has no unit, a small size could be mm or cm and raises CellError.
    """
    size = parse_clinical_number(text)
    if size is None or header.endswith("_mm"):
        return text
    if header.endswith("_cm"):
        return f"{text} cm"
    if size < _MIN_UNAMBIGUOUS_MM:
        raise CellError(
            f"{header} {quote_cell(text)} could be mm or cm: head the column {header}_mm or _cm"
        )
    return text


def infer_row_value(row: SampleSheetRow, column: str) -> ClinicalValue | None:
    """Infer `column` from an ambiguous header such as `diagnosis`, or return None.

    The value may only be used to withhold a call.
    """
    for header in _AMBIGUOUS_HEADERS.get(column, ()):
        # A column `tumor` may hold 1 and 0, and not the percentage that `Tumor %` does.
        if header in row and parse_yes_no(row[header]) is None:
            with suppress(CellError):
                return parse_clinical_cell(column, row[header])
    return None


def is_control(row: SampleSheetRow) -> bool:
    """Return whether the row's `role` is anything other than a patient sample."""
    return normalize_header(row.get("role", "")) not in _PATIENT_ROLES


def get_patient_key(sample: str, row: SampleSheetRow) -> str:
    """Return a key that groups a patient's samples: `patient`, else `specimen`, else `sample`."""
    for column in ("patient", "specimen"):
        for header in get_column_headers(column):
            if parse_clinical_cell(column, row.get(header, "")):
                return f"{column} {row[header].casefold()}"
    return f"sample {sample}"
