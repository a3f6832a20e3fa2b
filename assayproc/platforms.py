"""The platform registry: one record with everything that differs between platforms.

`--help` and the workspace page import this module, so it must not import numpy eagerly.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

lazy from parsers.core.model import CountRun
lazy from qc.counts import htg, ncounter
lazy from qc.counts.checks import CountCheckInputs
lazy from qc.qpcr import rules as qpcr
lazy from qc.rules import Checks, Rule

# Aliases are evaluated on first use. The same types written in a field would be imported at once.
type RuleGetter = Callable[[], Sequence[Rule]]
type CountCheck = Callable[[CountRun, CountCheckInputs], Checks]


class PlatformDefinition(NamedTuple):
    """A platform's label, raw scale, default assay and QC."""

    label: str  # as shown in reports
    raw_scale: Literal["counts", "cq"]  # its readers return a CountRun, or a PlateRun
    default_assay: str  # the name of a file in assayproc/assays/
    get_rules: RuleGetter  # every rule that an assay's [qc] table may name
    check_counts: CountCheck | None  # None if raw_scale is "cq": assayproc.qpcr checks wells
    is_file_a_plate: bool = False  # whether the report treats each input file as a batch
    is_sequenced: bool = False  # whether its background rises with the depth of sequencing
    frame_warning: str = ""  # names the checks that a DataFrame from `read` has no data for


# The keys are the values of parsers.core.model.Platform.
PLATFORMS = {
    "ncounter": PlatformDefinition(
        label="nCounter",
        raw_scale="counts",
        default_assay="ncounter",
        get_rules=lambda: ncounter.RULES,
        check_counts=lambda run, inputs: ncounter.check_lanes(run, inputs),
        frame_warning="A DataFrame has no lane attributes, so imaging and binding density are "
        "not checked. To check them, pass the RCC files.",
    ),
    "htg": PlatformDefinition(
        label="HTG EdgeSeq",
        raw_scale="counts",
        default_assay="htg",
        get_rules=lambda: htg.RULES,
        check_counts=lambda run, inputs: htg.check_htg_samples(run, inputs),
        is_file_a_plate=True,
        is_sequenced=True,
    ),
    "qpcr": PlatformDefinition(
        label="qPCR",
        raw_scale="cq",
        default_assay="qpcr",
        get_rules=lambda: qpcr.RULES,
        check_counts=None,
        frame_warning="A DataFrame has neither the instrument's well flags nor the plate's "
        "set-up, so QC cannot warn of flagged or missing wells. To check them, pass the export.",
    ),
}


def get_platform_label(name: str | None) -> str:
    """Return the display label of the platform `name`, or `name` itself if it is unknown."""
    return PLATFORMS[name].label if name in PLATFORMS else name or ""


def has_cq_scale(name: str | None) -> bool:
    """Return whether the platform `name` measures Cq values. False if `name` is None."""
    return name is not None and PLATFORMS[name].raw_scale == "cq"
