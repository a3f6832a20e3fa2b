"""Each instrument's results table, described as data. The first match is used."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import msgspec

from parsers.core.model import WellStatus
from parsers.qpcr.keywords import has_header_set, split_header_keys

type WellField = Literal[
    "plate", "well", "sample", "sample_label", "target", "target_type", "dye", "role", "cq",
    "quantity", "omit", "include", "efficiency", "status", "cq_text", "page",
]  # fmt: skip

LATE_CALL_FLAG = "LATE_CP"  # a well that amplified, at or after the cap that is stored

# Headers shared by all dialects, in order of preference. A dialect's headers take precedence.
COMMON_HEADERS: dict[WellField, str] = {
    "plate": "Plate|Plate Name|Plate ID|Plate Number|Plate No.|Plate Barcode",
    "well": "Well Position|Well|Position|Pos|Well ID|Tube",
    "sample": "Sample Name|Sample|Sample ID|Samples",
    "target": "Target Name|Target|Gene Name|Gene|Detector Name|Detector|Assay Name|Assay|Primer"
    "|Primers|Primer Name|Gene Symbol|Gene ID|Target ID|Target Gene|Assay ID|miRNA",
    "dye": "Reporter|Fluor|Dye|Fluorophore|Channel",
    "role": "Role|Task|Content|Well Type|Sample Type|Assay Role|Type",
    "cq": "Cq|Ct|Cp|Crt|Cq Value|Ct Value|Cp Value|Cq Values|Ct Values|Raw Cq|Raw Ct"
    "|Cq (cycles)|Ct (cycles)|Threshold Cycle|Cycle Threshold|Quantification Cycle|Crossing Point"
    "|Threshold Cycle (Ct)|Quantification Cycle (Cq)",
    "quantity": "Quantity",
    "omit": "Omit|Omitted|Exclude|Excluded",
}
# Users concatenate exports into one table, with a column that identifies each row's run.
_RUN_HEADERS = (
    COMMON_HEADERS["plate"] + "|Run|Run ID|Run Name|Experiment|Experiment Name|File Name|File"
)


class VendorCall(msgspec.Struct, frozen=True):
    """A vendor's verdict on a well, read from the first non-empty column of `headers`."""

    headers: str
    pattern: str  # searched for, in any letter case
    status: WellStatus | None = None  # None: the vendor still uses the Cq
    flag: str = ""


class Dialect(msgspec.Struct, frozen=True, kw_only=True, eq=False, dict=True):
    """The layout of one instrument's export.

    Headers are written as in the files, with `|` between alternatives and `{}` for a dye
    name.
    """

    name: str
    identifying_headers: tuple[str, ...] = ()  # matches a table with all headers of one entry
    banner: str = ""  # also matches a file that has this pattern above the table
    columns: Mapping[WellField, str] = {}
    title: str = ""  # the line over a table that names its `dye` or `page`
    calls: tuple[VendorCall, ...] = ()
    flag_columns: str = ""  # ticked where the flag is raised
    flag_lists: str = ""  # hold the names of flags
    melt_columns: str = "Tm1|Tm2|Tm3|Tm4|Tm5|Tm|Melt Temperature"  # the highest peak first
    vendor_quantity_column: str = ""  # the software's own result for a well that is no standard
    empty_cq: WellStatus = "undetected"
    no_cq_number: float | None = None  # a number that means no Cq, in addition to 999 and -1
    caps_late_cq: bool = False  # a Cq in the last cycles is written as a round limit
    empty_name: str = ""
    unset_target: str = ""
    passive_reference: str = ""  # in place of a Cq, on the row of a dye that is no assay
    standards_by_quantity: bool = False  # no role is exported, and only standards have a quantity
    layout: Literal["plate", "rotor", "chip"] = "plate"
    numbers_wells_by_row: bool = False  # other software may number down the columns
    has_cycle_columns: bool = False  # a column of fluorescence for each cycle ends the table
    # A key in the last of three header rows, which give the probe, the subject and the quantity.
    stacked_header_key: str = ""
    # Where one row has a target of interest and a reference gene: each one's (target, Cq) headers.
    paired_columns: tuple[tuple[str, str], ...] = ()

    @cached_property
    def header_keys(self) -> dict[WellField, tuple[str, ...]]:
        """Each field's header keys in order of preference, except those that contain a dye."""
        dialect_keys = {
            name: split_header_keys(text) for name, text in self.columns.items() if "{}" not in text
        }
        return {
            name: dialect_keys.get(name, ()) + split_header_keys(COMMON_HEADERS.get(name, ""))
            for name in {**COMMON_HEADERS, **dialect_keys}
        }

    @cached_property
    def all_header_keys(self) -> frozenset[str]:
        return frozenset(key for field_keys in self.header_keys.values() for key in field_keys)

    def matches_headers(self, header_keys: frozenset[str]) -> bool:
        return has_header_set(header_keys, self.identifying_headers)

    def matches_banner(self, preamble: str) -> bool:
        return bool(self.banner and re.search(self.banner, preamble, re.IGNORECASE | re.MULTILINE))


_AMP_STATUS_CALLS = (
    VendorCall("Amp Status", r"^no.?amp", flag="NO_AMP"),
    VendorCall("Amp Status", "^inconclusive", flag="INCONCLUSIVE"),
)

RAW_CSV_DIALECT = Dialect(
    name="assayproc raw.csv",
    identifying_headers=("role|status|cq_text",),
    columns={"status": "status", "cq_text": "cq_text", "page": "page"},
)

PLAIN_DIALECT = Dialect(
    name="plain table",
    melt_columns="",  # a lab's Tm column may be of its primers
    columns={
        "plate": _RUN_HEADERS,
        "sample": COMMON_HEADERS["sample"]
        + "|Name|Specimen|Specimen ID|Patient|Patient ID|Subject",
        "include": "Include|Included",
        "quantity": "Quantity|Conc. Std.",
    },
    calls=(
        VendorCall("Status|Result", "^(omit|exclude)", "omitted"),
        VendorCall("Status", "^fail", "failed"),
        VendorCall("Status", "^missing", "missing"),
        VendorCall("Status", "^censored", "censored"),
        VendorCall("Status", "^(undet|not.?detected)", "undetected"),
    ),
)

DIALECTS = (
    RAW_CSV_DIALECT,
    Dialect(
        name="Fluidigm Biomark",
        identifying_headers=("Chamber ID",),
        # As the table finder joins them from the three rows of headings.
        columns={
            "well": "Chamber ID",
            "cq": "Ct {}",
            "target": "Name {}",
            "target_type": "Type {}",
            "quantity": "Sample rConc",
        },
        calls=(
            VendorCall("Call {}", "fail", "failed", "FAIL"),
            VendorCall("Call {}", "^flag", flag="FLAG"),
        ),
        vendor_quantity_column="Calibrated rConc {}",
        layout="chip",
        stacked_header_key="rconc",
    ),
    Dialect(
        name="Applied Biosystems OpenArray",
        identifying_headers=("ThroughHole.Ct",),
        columns={
            "plate": "OpenArrayPlate.SerialNumber",
            "well": "ThroughHole.Address",
            "sample": "SampleInfo.SampleID",
            "sample_label": "SampleInfo.Description",
            "target": "Assay.Assay ID|Assay.Assay Name",
            "dye": "Assay.AmplificationCurveDyeNames.0",
            "cq": "ThroughHole.Ct",
            "omit": "ThroughHole.Outlier",
        },
        no_cq_number=40,
        numbers_wells_by_row=True,
    ),
    Dialect(
        name="Applied Biosystems SDS",
        identifying_headers=("Detector|Task", "Detector Name|Task"),
        banner=r"^SDS (2\.|v1)",
        columns={
            "plate": "Filename",  # PlateID is a barcode, which may be missing from some plates
            "quantity": "Quantity|Qty",
            "omit": "Omit|Outlier|Rejected",
        },
        calls=(VendorCall("Flag", "^flagged", flag="FLAGGED"),),
        flag_columns="FOS|HMD|LME|EW|BPR|NAW|HNS|HRN|EAF|BAF|TAF|CAF|HSD|GBO|Filtered",
        vendor_quantity_column="Quantity|Qty",
        numbers_wells_by_row=True,
        empty_cq="missing",
    ),
    Dialect(
        name="Applied Biosystems Design & Analysis 2",
        identifying_headers=("Sample|Target|Task|Reporter|Cq", "Cq Confidence"),
        banner=r"^(# *)?File Name\b[\s\S]*^(# *)?Instrument Type",
        columns={"plate": _RUN_HEADERS},
        calls=_AMP_STATUS_CALLS,
        flag_lists="Result Quality Issues",
        vendor_quantity_column="Quantity",
        numbers_wells_by_row=True,
        empty_cq="missing",
    ),
    Dialect(
        name="Applied Biosystems",
        identifying_headers=("Target Name|Task", "Target Name|Reporter", "Well|Well Position|Omit"),
        banner=r"^[* ]*(Block Type|Passive Reference|Experiment File Name)\b",
        columns={"plate": _RUN_HEADERS, "efficiency": "Efficiency"},
        calls=_AMP_STATUS_CALLS,
        flag_columns="AMPNC|AMPSCORE|BADROX|BLFAIL|CQCONF|CRTAMPLITUDE|CRTNOISE|CTFAIL|DRNMIN"
        "|EXPFAIL|HIGHSD|MTP|NOAMP|NOISE|NOSIGNAL|OFFSCALE|OUTLIERRG|PRFDROP|PRFLOW|SPIKE"
        "|THOLDFAIL",
        vendor_quantity_column="Quantity",
        numbers_wells_by_row=True,
        empty_cq="missing",  # no amplification is `Undetermined`; an empty well was not analysed
    ),
    Dialect(
        name="Bio-Rad CFX",
        identifying_headers=("Well|Fluor", "Well|Content", "Fluor|Content", "Well / Set"),
        banner=r"\.pcrd\b",
        columns={
            "plate": _RUN_HEADERS,
            "well": "Well|Well / Set",
            "sample": "Sample|Sample Name|Description|Identifier",
            "quantity": "Starting Quantity (SQ)|SQ",
        },
        vendor_quantity_column="Starting Quantity (SQ)|SQ",
    ),
    Dialect(
        name="Roche LightCycler 480",
        identifying_headers=("Pos|Name|Cp", "Position|CrossingPoint"),
        banner="Selected Filter:",
        columns={
            "sample": "Name",
            "quantity": "Standard",
            "include": "Include|Included|Inc",
        },
        title=r"Selected Filter:\s*(?P<dye>.*\S)",
        calls=(
            # A Cp in the last or first five cycles is written as that limit.
            VendorCall("StatusCodes|Status", ">", "censored", LATE_CALL_FLAG),
            VendorCall("StatusCodes|Status", "<", "failed", "EARLY_CP"),
            VendorCall("StatusCodes|Status", r"\?", flag="UNCERTAIN"),
            VendorCall("Call", "negative", "undetected"),
        ),
        vendor_quantity_column="Concentration",
        caps_late_cq=True,
        standards_by_quantity=True,
    ),
    Dialect(
        name="Roche LightCycler 96",
        identifying_headers=(
            "Position|Gene Name",
            "Position|Sample Name|Cq Error",
            "Position|Edited Call",
            "Sample Name|Gene Name|Cq Error",
        ),
        columns={"quantity": "Standard", "target_type": "Gene Type"},
        calls=(
            VendorCall("Edited Call|Call", "^negative", "undetected"),
            VendorCall("Edited Call|Call", "^invalid", "failed", "INVALID"),
        ),
        vendor_quantity_column="Concentration",
        unset_target="None",
    ),
    Dialect(
        name="Qiagen Rotor-Gene",
        identifying_headers=("No.|Name|Ct", "No.|Name|Cq"),
        banner="^Excel Analysed Data Export",
        columns={
            "well": "No.",
            "sample": "Name",
            "quantity": "Given Conc*",
        },
        title=r"(?:analysis of|data for) Cycling [A-Z]\.(?P<dye>[^(]*[^(\s])"
        r"(?:\s*\((?P<page>.*)\))?",
        calls=(
            VendorCall("Ct Comment|Cq Comment", r"multi.?c[tq]", "failed", "MULTI_CT"),
            VendorCall("Ct Comment|Cq Comment", r"^neg", "undetected"),
        ),
        vendor_quantity_column="Calc Conc*",
        layout="rotor",
    ),
    Dialect(
        name="Agilent",
        identifying_headers=(
            "Well|Well Name",
            "Well|Well Type",
            "Ct (dRn)",
            "Ct (dR)",
            "Cq (∆R)",
            "Cq (∆Rn)",
        ),
        columns={
            "sample": "Sample Name|Well Name",
            "cq": "Ct (dRn)|Ct (dR)|Cq (dRn)|Cq (dR)|Cq (∆Rn)|Cq (∆R)|Cq (Rn)|Cq (R)"
            "|Ct (Rn)|Ct (R)",
            "quantity": "Quantity*",
        },
        vendor_quantity_column="Quantity*",
        empty_name="---",
        passive_reference="Reference",
    ),
    Dialect(
        name="RDES",
        identifying_headers=("Well|Sample Type|Target Type|Dye",),
        columns={"target_type": "Target Type"},
        has_cycle_columns=True,
    ),
    Dialect(
        name="Analytik Jena qTOWER",
        identifying_headers=("Ct GOI|Ct Ref. gene",),
        columns={"target": "GOI|Reference gene", "cq": "Ct GOI|Ct Ref. gene"},
        paired_columns=(("GOI", "Ct GOI"), ("Reference gene", "Ct Ref. gene")),
    ),
    Dialect(
        name="Eppendorf realplex",
        identifying_headers=("Pos|Name", "Pos|Ct SYBR", "Pos|Ct FAM"),
        columns={"sample": "Name", "cq": "Ct {}", "target": "Target {}", "quantity": "Amount {}"},
        vendor_quantity_column="Amount {}",
    ),
    PLAIN_DIALECT,
)


DIALECT_NAMES_NUMBERED_BY_ROW = frozenset(d.name for d in DIALECTS if d.numbers_wells_by_row)
