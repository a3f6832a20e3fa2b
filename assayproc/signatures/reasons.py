"""Reasons for withholding a call. Code branches on `Reason.code`, and people read `Reason.text`.

The ledger imports this module, so it must not import numpy.
"""

from collections.abc import Iterable, Mapping

import msgspec

# Message templates by code. Manifests and ledgers store the codes and the names of the values.
TEMPLATES = {
    # The run
    "held": "{detail}",
    "rejected": "{detail}",
    "control_failed": "{detail}",
    "control_not_shown": "{detail}, as far as a matrix shows: give the instrument's files to "
    "`assayproc process`",
    "lot_unbridged": "{detail}",
    "plate_uncalibrated": "{detail}",
    "run_dependent": "values depend on the other samples ({steps} fitted on them), so no calls are "
    "made: freeze the steps with `assayproc reference`",
    "replicates_disagree": "the replicates of {gene} disagree (SD {sd:.1f} cycles)",
    "calibrator_blocked": "in the calibrator {calibrator}, {detail}",
    "primers_unverified": "{gene} did not amplify in the positive control either, so its primers "
    "may have failed",
    "stored_text": "{detail}",  # from a manifest of format 1, which has no codes
    # The matrix
    "not_corrected": "`normalized` is not corrected between lots or plates: give `expression` "
    "instead",
    "reference_not_applied": "the matrix was made without this reference's {part}: give the "
    "instrument's files and the reference to `assayproc process`",
    "correction_unknown": "the matrix does not say whether lot {lot} is corrected already: score "
    "it in its result directory, or in Python pass the Result. For a matrix from other software, "
    "fit the reference on a matrix too, and give no --platform",
    "outside_reference": "{detail}",
    "looks_linear": "the values look linear, as counts, TPM and 2^-ΔCt are: use --scale linear",
    "looks_ct": "the values look like Ct, in which higher means less RNA: use --scale ct",
    "looks_dct": "the values look like ΔCt or Ct, as the genes that abound in lung tumors are the "
    "lowest: use --scale dct, or --scale ct for Ct",
    "looks_log2": "the values look logged already: use --scale log2",
    "looks_negated_dct": "the values look like -ΔCt or log2 expression, as the genes that abound "
    "in lung tumors are the highest: use --scale log2",
    "too_low_for_ct": "the values are too low for Ct: use --scale log2 for log expression, or "
    "--scale dct for ΔCt",
    "looks_centered": "the values look like z-scores, ratios or ΔΔCt, which have lost the "
    "differences between genes: give expression that was not centered gene by gene",
    # The sample sheet
    "no_sheet_row": "the sample sheet has a {column} column and no row for this sample",
    "no_sheet_row_zeros": "the sample sheet has a {column} column and no row for this sample. Its "
    "row `{row}` differs only in leading zeros: if that is this sample, write `{sample}` there, "
    "in a cell formatted as text",
    "role_unconfirmed": "it has a signal and is named like a blank ({name}), so it may be a "
    "contaminated blank or a specimen: give it the role ntc or sample in the sample sheet",
    "blank_unconfirmed": "a sample run with it has a signal and is named like a blank, so the run "
    "may be contaminated: give that sample the role ntc or sample in the sample sheet",
    "is_control": "it is a control (its role is {role})",
    "outside_population": "{detail}",
    "sheet_value_unusable": "{detail}",
    # The signature
    "gate_closed": "{signature} {outcome}, and {expected} is needed",
    "no_cutoff": "{signature} has no cut-off",
    "needs_reference": "{signature} needs a reference that holds its genes' means and SDs: fit one "
    "on 50 or more patients with `assayproc reference`, and give it as --reference",
    "needs_housekeepers": "Ct depends on the amount of RNA, and the matrix lacks {genes}: add "
    "them, or give ΔCt with --scale dct",
    "reference_lacks_gene": "the reference has no mean for {genes}: fit it again",
    "other_platform": "{signature} was fitted on {expected}, and this is {actual}",
    "other_normalization": "{signature} was trained on another normalization ({differences}): "
    "normalize as in training, or train it again",
    "mouse_panel": "the panel is for mouse ({genes}), and the signature's genes are human",
    "too_few_measured": "{count} of {total} genes were measured, and a call needs {minimum} "
    "(missing: {genes})",
    "too_few_detected": "{count} of {total} genes were detected, and a call needs {minimum}",
    "panel_incomplete": "its quantile normalization needs the whole panel, and {count} of {total} "
    "genes were measured",
    "class_markers_missing": "under 2 of the genes that mark one of the classes were measured",
    "no_signal": "none of its genes is clearly above background",
    "constant_values": "its genes all have one value",
    "outside_model_range": "{genes}: over {limit:g} SDs from the frozen mean, so check that the "
    "platform, scale and normalization are the same",
    "depends_on_limit": "{genes} not detected, and the call depends on how far below the limit",
    "depends_on_cycle_count": "the call depends on how many cycles an undetected gene was run "
    "for, which the file does not state: set `cycles` under the assay's [qpcr]",
    "depends_on_uncorrected": "the call does not stand without the genes that the lot's bridge "
    "could not measure ({genes}): bridge the lot with a specimen that expresses them",
    "score_not_finite": "the score is not a finite number",
}

# The sample's values do not compare with those of the reference, or of other plates.
OFF_SCALE_CODES = frozenset(
    {"lot_unbridged", "plate_uncalibrated", "not_corrected", "reference_not_applied"}
)
UNCONFIRMED_CODES = frozenset({"role_unconfirmed", "blank_unconfirmed"})
# The sample is left out of expression.csv.
EXCLUSION_CODES = OFF_SCALE_CODES | UNCONFIRMED_CODES | {"held", "control_failed", "stored_text"}
SHEET_ROW_CODES = frozenset({"no_sheet_row", "no_sheet_row_zeros"})


class Reason(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str  # a key of TEMPLATES
    values: Mapping[str, str | int | float] = {}

    def __post_init__(self) -> None:
        try:
            TEMPLATES[self.code].format_map(self.values)
        except KeyError as error:
            raise ValueError(f"reason {self.code} has an unknown code or lacks {error}") from error

    def __hash__(self) -> int:
        return hash(self.code)

    @property
    def text(self) -> str:
        return TEMPLATES[self.code].format_map(self.values).rstrip(".")


def create_reason(code: str, /, **values: str | int | float) -> Reason:
    return Reason(code, values)


def format_reasons(reasons: Iterable[Reason]) -> str:
    return "; ".join(reason.text for reason in reasons)
