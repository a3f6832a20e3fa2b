"""Classification, by header, of the columns that no dialect assigns to a field."""

import re
from functools import lru_cache
from typing import Literal

from parsers.qpcr.dialects import DIALECTS, PLAIN_DIALECT
from parsers.qpcr.keywords import split_header_keys, to_header_key

# specimen: technical replicates cannot differ in it. technical: they may. ambiguous: they may, but
# labs also use the header for biological groups. unknown: any other header.
type HeaderKind = Literal["specimen", "unknown", "ambiguous", "technical"]

HEADER_SEARCH_COLUMNS = 256  # RDES adds a column for each cycle after its headers
HEADER_SEARCH_ROWS = 150  # a QuantStudio header with every dye calibrated has about 50

WELL_KEYS = frozenset(key for dialect in DIALECTS for key in dialect.header_keys["well"])
CQ_KEYS = frozenset(key for dialect in DIALECTS for key in dialect.header_keys["cq"])
SAMPLE_KEYS = frozenset((*PLAIN_DIALECT.header_keys["sample"], "wellname"))
TARGET_KEYS = frozenset(PLAIN_DIALECT.header_keys["target"])
_MEAN_WORDS = frozenset(("mean", "avg", "average", "ave", "median"))
MEAN_CQ_KEYS = frozenset(
    key
    for cq in ("ct", "cq", "cp", "crt")
    for mean in _MEAN_WORDS
    for key in (cq + mean, mean + cq, f"{mean}{cq}value", f"{mean}of{cq}")
) | {"repct"}

ROW_NUMBER_HEADERS = ("", "#", "X")  # R writes no header over them, and reads that back as X

_SPECIMEN_KEYS = frozenset(
    split_header_keys(
        "Specimen|Specimen ID|Sample|Sample ID|Sample No.|Sample Number|SampleInfo.SampleID|Patient"
        "|Patient ID|Subject|Subject ID|Donor|Donor ID|Animal|Animal ID|Mouse|Mouse ID|Cell Line"
        "|Tissue|Genotype|Biological Set Name|Biological Group|Biogroup|Biogroup Name|Group"
        "|Treatment|Condition|Dose|Time|Time Point|Day|Dilution|Biological Replicate|Biological Rep"
        "|Bio Rep|BRep"
    )
)
_AMBIGUOUS_KEYS = frozenset(
    split_header_keys(
        "Replicate|Replicates|Rep|Reps|Replicate No.|Replicate Number|Replicate ID|Rep No.|Repeat"
        "|Replica|Replication|Duplicate|Triplicate|Comment|Comments|Note|Notes|Remark|Remarks"
    )
)
_TECHNICAL_KEYS = frozenset(
    split_header_keys(
        "Pos|Position|Row|Col|Column|No.|Nr|Index|Order|Unnamed: 0|Color|Colour|Sample Color"
        "|Target Color|Biogroup Color|Quencher|Call|Edited Call|QC|Replicate Group|Repl. Of"
        "|General:Repl. Of|General:Pos|Include|Included|Omit|Reaction|Cycle Number|Cycles"
        "|Start|End|ROX Signal|Begin Temperature|End Temperature|Peak Height|StatusDesc"
    )
)
# A header with one of these words names a value derived from the Cq or the curve.
_STATISTIC_WORDS = frozenset(
    "mean avg average ave median sd stdev stddev dev std sem se cv err error dct ddct dcq ddcq δ δδ"
    " δct δδct δcq δδcq delta rq fold fc ratio expression tm rn drn δrn rfu baseline threshold"
    " efficiency slope intercept melt quantity qty sq conf confidence score fluorescence"
    " calc calculated quality intensity".split()
)
_TECHNICAL_WORDS = _STATISTIC_WORDS | frozenset(
    "ct cq cp crt well wells amp flag flags outlier trep tech technical techrep".split()
)
_REPLICATE_HEADER = re.compile(r"(?:c[tqp](?:value)?)?(?:r|rep|replicate|well)?\d{1,2}(?:c[tqp])?")
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])")


@lru_cache(maxsize=4096)
def classify_header(header: str) -> HeaderKind:
    key = to_header_key(header)
    if key in _SPECIMEN_KEYS:
        return "specimen"
    if key in _AMBIGUOUS_KEYS:
        return "ambiguous"
    is_technical = key in _TECHNICAL_KEYS or not _TECHNICAL_WORDS.isdisjoint(_split_words(header))
    return "technical" if is_technical else "unknown"


def is_statistic_header(header: str) -> bool:
    """Whether the header names a derived value, such as `Ct SD` or `IL6 dCt`. TM4SF1 is a gene."""
    words = re.findall(r"[^\W_]+", header[:200].replace("∆", "δ").casefold())
    return not _STATISTIC_WORDS.isdisjoint((*words, *(w[:2] for w in words if w[:-1] == "tm")))


def is_mean_header(header: str) -> bool:
    return not _MEAN_WORDS.isdisjoint(_split_words(header)) or to_header_key(header) in MEAN_CQ_KEYS


def is_replicate_header(label: str) -> bool:
    """Whether the header is of the form `Ct1`, `Cq rep 2`, `Rep3` or `1`."""
    return bool(_REPLICATE_HEADER.fullmatch(to_header_key(label)))


def _split_words(header: str) -> list[str]:
    text = _CAMEL_CASE_BOUNDARY.sub(" ", header[:200]).replace("∆", "δ").replace("т", "t")
    return _WORD.findall(text.casefold())
