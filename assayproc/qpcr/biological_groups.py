"""Assignment of samples to biological groups, and the choice of the calibrator group."""

from collections import defaultdict
from collections.abc import Mapping

from assayproc.qpcr.analysis_settings import make_run_error
from assayproc.qpcr.calibrator_choice import parse_group_selector
from assayproc.qpcr.model import GroupDesign
from assayproc.qpcr.samples import RunLayout
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun
from parsers.core.names import normalize_name
from parsers.qpcr.keywords import match_known_name

DEFAULT_COLUMN = "group"
EXPORT_COLUMN = "biogroup"

type SampleRows = Mapping[str, Mapping[str, str]]  # sheet rows, by sample name


def add_export_groups(
    layout: RunLayout, rows: SampleRows
) -> tuple[dict[str, Mapping[str, str]], list[str]]:
    """Return `rows` with the export's groups as `group` and `biogroup`, and warnings.

    A column that the sheet fills for any sample is left alone, so two sources are never mixed.
    """
    names_by_sample: dict[str, set[str]] = defaultdict(set)
    for (sample, *_), wells in layout.wells.items():
        for well in wells:
            if well.group and layout.samples[sample].is_quantified:
                names_by_sample[sample].add(well.group)
    columns = [
        column
        for column in (DEFAULT_COLUMN, EXPORT_COLUMN)
        if not any(column in row for row in rows.values())
    ]
    merged, ambiguous = dict(rows), []
    for sample, names in names_by_sample.items():
        if len({normalize_name(name) for name in names}) > 1:
            ambiguous.append(f"{sample} ({' / '.join(sorted(names))})")
        else:
            merged[sample] = {**rows[sample], **dict.fromkeys(columns, min(names))}
    warning = (
        f"The export puts one sample's wells in several biological groups, so it is in none: "
        f"{format_truncated_list(ambiguous)}. Give its `group` in a sample sheet."
    )
    return merged, [warning] if ambiguous and DEFAULT_COLUMN in columns else []


def build_group_design(
    run: PlateRun,
    layout: RunLayout,
    rows: SampleRows,
    specimens: Mapping[str, str],
    selector: str,
    *,
    has_calibrator: bool,
) -> tuple[GroupDesign, InputError | None]:
    """Return each sample's group and the calibrator group, and an error if that has no sample.

    `selector` is `COLUMN=VALUE`. Without it or a calibrator sample, the export's reference group
    applies. `specimens` has the key that technical replicates share, by sample.
    """
    column, value = parse_group_selector(selector) if selector else (DEFAULT_COLUMN, "")
    export_values = {plate.calibrator_group for plate in run.plates}
    is_unset = not (selector or has_calibrator or any(plate.calibrator for plate in run.plates))
    if is_unset and len(export_values) == 1 and (value := export_values.pop()):
        column = EXPORT_COLUMN
    names = [name for name, sample in layout.samples.items() if sample.is_quantified]
    spellings: dict[str, str] = {}
    groups = {
        name: spellings.setdefault(normalize_name(cell), cell)
        for name in names
        if (cell := rows[name].get(column))
    }
    calibrator = spellings.get(match_known_name(normalize_name(value), spellings) or "", "")
    design = GroupDesign(
        groups=groups, specimens=specimens, calibrator=calibrator, is_requested=bool(selector)
    )
    if calibrator or not selector:
        return design, None
    if groups:
        fix = f"The values under `{column}` are: {format_truncated_list(spellings.values(), 12)}"
    else:
        columns = dict.fromkeys(key for name in names for key in rows[name] if key != "sample")
        fix = f"Fill in the column `{column}` of a sample sheet, and give it with --samples"
        if columns:
            fix += f", or use one of these columns: {format_truncated_list(columns, 12)}"
    problem = f"no sample is in the calibrator group {selector}, so there is dCt but no RQ"
    return design, make_run_error(run, problem, fix)
