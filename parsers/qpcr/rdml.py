"""RDML 1.0 to 1.4 (github.com/RDML-consortium/rdml-schema): experiment > run > react > data.

Each run is a plate, and Bio-Rad's runs for each dye are joined. The Cq is `cq`: `corrCq`, `corrF`,
`corrP`, a reaction's `ampEff` and `interRunCalibrator` are not applied. A Cq equal to the run's
cycle count is undetected.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from lxml import etree
from msgspec.structs import replace

from parsers.core.errors import CompanionFileError, IncompleteFileError, InputError
from parsers.core.message_format import prefix_file_name, quote_cell
from parsers.core.model import (
    DEFAULT_CYCLE_COUNT,
    CurveSource,
    InputFile,
    Plate,
    PlateRun,
    Well,
    WellStatus,
)
from parsers.core.source import Source
from parsers.core.xml_documents import Element, check_element_count, parse_xml
from parsers.qpcr.cq_values import CQ_CAP_VALUES, CqReading, parse_cq_cell
from parsers.qpcr.keywords import GUID, has_placeholder_names, resolve_well_role
from parsers.qpcr.metadata import derive_plate_name, to_efficiency_percent
from parsers.qpcr.positions import (
    PLATE_SHAPES,
    PlateShape,
    WellPosition,
    find_smallest_shape,
    format_well_name,
    get_numbered_position,
    parse_well_number,
    parse_well_position,
)
from parsers.tabular.dates import parse_date
from parsers.tabular.numbers import parse_number

type GraphKey = tuple[str, str, str]  # the ids of a run, a reaction and a target

# A curve's point, and the name of the element whose end comes after the last of them.
_CURVE_PARENT_TAGS = {b"<adp>": b"data", b"<mdp>": b"data", b"<normFlour>": b"factGraph"}
_CURVE_POINT = re.compile(b"|".join(_CURVE_PARENT_TAGS))


class RdmlDocument(msgspec.Struct, frozen=True):
    """The samples, targets, programs and calls that a run's reactions refer to by id."""

    file: InputFile
    samples: dict[str, Element]
    targets: dict[str, Element]
    target_names: dict[str, str]
    programs: dict[str, Element]
    lc96_statuses: dict[GraphKey, WellStatus]
    lc96_quantities: dict[GraphKey, float]


def read_rdml(source: Source, xml: bytes, members: Mapping[str, bytes]) -> PlateRun:
    """Read the RDML document `xml`. `members` are the archive's files, by name."""
    root = _parse_xml(xml, source.name)
    targets = _index_by_id(root, "target")
    lc96_setup = dict(_iter_graphs(members.get("app_data.xml", b""), source.name))
    document = RdmlDocument(
        file=InputFile(source.name, source.sha256),
        samples=_index_by_id(root, "sample"),
        targets=targets,
        target_names=_resolve_target_names(targets),
        programs=_index_by_id(root, "thermalCyclingConditions"),
        lc96_statuses=_read_lc96_statuses(members, lc96_setup, source.name),
        lc96_quantities={
            key: quantity
            for key, graph in lc96_setup.items()
            if (quantity := parse_number(graph.get("geneConcentration", ""))) and quantity > 0
        },
    )
    plates, wells, warnings = [], [], []
    groups = _group_runs_by_plate(root)
    for run_name, runs in groups.items():
        if not any(run.find("{*}react/{*}data/{*}cq") is not None for run in runs):
            warnings.append(f"run {run_name} has no Cq and was left out")
            continue
        name = run_name if len(groups) > 1 else derive_plate_name(source.name)
        plate_wells = [well for run in runs for well in _iter_wells(run, name, document)]
        # Where an unnamed well has a signal, all of them are kept for a plate map to name.
        if all(well.status == "undetected" for well in plate_wells if has_placeholder_names(well)):
            plate_wells = [
                well for well in plate_wells if not has_placeholder_names(well)
            ] or plate_wells
        plate = _build_plate(name, runs[0], plate_wells, document)
        plates.append(replace(plate, curve_source=_find_curves(source, run_name, runs)))
        wells += plate_wells
    if not plates:
        raise CompanionFileError(
            "is RDML without Cq values",
            "Analyse the run in the instrument's software and export it again",
            file=source.name,
        )
    return PlateRun(
        plates=tuple(plates),
        wells=tuple(wells),
        files=(document.file,),
        warnings=prefix_file_name(source.name, warnings),
    )


def _find_curves(source: Source, run_name: str, runs: list[Element]) -> CurveSource | None:
    has_amplification, has_melt = (
        any(next(run.iter("{*}" + tag), None) is not None for run in runs) for tag in ("adp", "mdp")
    )
    if not (has_amplification or has_melt):
        return None
    # QC needs the melt curves, and must not depend on the file's staying on disk.
    content = source.data if has_melt else source.path or source.data
    return CurveSource(InputFile(source.name, source.sha256), "rdml", content, run_name, has_melt)


def iter_reaction_data(xml: bytes, file: str) -> Iterator[tuple[str, str, str, Element]]:
    """Yield each `data` element with its curves, after its plate, well and target names."""
    root = _parse_xml(xml, file, keep_curves=True)
    target_names = _resolve_target_names(_index_by_id(root, "target"))
    for name, runs in _group_runs_by_plate(root).items():
        for run in runs:
            for react, well, _ in _iter_reactions(run):
                for data in react.iterchildren("{*}data"):
                    target = _get_reference_id(data, "tar")
                    yield name, well, target_names.get(target, target), data


def _parse_xml(xml: bytes, file: str, *, keep_curves: bool = False) -> Element:
    check_element_count(xml, file)
    try:
        return parse_xml(xml if keep_curves else _strip_curves(xml), file)
    except etree.XMLSyntaxError as error:
        is_complete = re.search(rb"</(\w+:)?(rdml|roche\w+)>", xml[-200:])
        cause = error.msg.partition(", line")[0]  # stripping the curves changed the line numbers
        raise (InputError if is_complete else IncompleteFileError)(
            f"is not well-formed XML ({cause})", "Export it again", file=file
        ) from error


def _strip_curves(xml: bytes) -> bytes:
    """Remove all points of each curve but the last, which gives the number of cycles.

    Curves are nearly all of the document, and take ten times as long to parse as the rest.
    """
    chunks, offset = [], 0
    while first_point := _CURVE_POINT.search(xml, offset):
        end = xml.find(_CURVE_PARENT_TAGS[first_point[0]], first_point.end())
        if end < 0:
            break
        chunks.append(xml[offset : first_point.end()])
        offset = xml.rfind(first_point[0], first_point.start(), end) + len(first_point[0])
    return b"".join(chunks) + xml[offset:]


def _index_by_id(root: Element, tag: str) -> dict[str, Element]:
    return {element.get("id", ""): element for element in root.iterfind("{*}" + tag)}


def _find_child(element: Element | None, tag: str) -> Element | None:
    return None if element is None else next(element.iterchildren("{*}" + tag), None)


def _get_text(element: Element | None, *path: str) -> str:
    for tag in path:
        element = _find_child(element, tag)
    return "" if element is None else (element.text or "").strip()


def _get_reference_id(element: Element | None, tag: str) -> str:
    """Return the id that child `tag` refers to. RDML 1.0 stores a dye's id as text."""
    child = _find_child(element, tag)
    return "" if child is None else child.get("id", (child.text or "").strip())


def _resolve_target_names(targets: dict[str, Element]) -> dict[str, str]:
    """Map target ids to gene names, where those are unique.

    The LightCycler 96 writes `FAM@ACTB`, with a GUID for a gene that has no name.
    """
    genes = {
        target: target.removeprefix(_get_reference_id(element, "dyeId") + "@").strip()
        for target, element in targets.items()
    }
    gene_counts = Counter(genes.values())
    return {
        target: gene if gene_counts[gene] == 1 and not GUID.fullmatch(gene) else target
        for target, gene in genes.items()
    }


def _group_runs_by_plate(root: Element) -> dict[str, list[Element]]:
    """Group runs by plate: Bio-Rad writes one run per dye, and again per well group."""
    experiments = _index_by_id(root, "experiment")
    is_cfx = _get_text(root, "id", "publisher").startswith("Bio-Rad")
    if is_cfx and "All Wells" in experiments:
        experiments = {"All Wells": experiments["All Wells"]}
    plates: dict[str, list[Element]] = {}
    for experiment, element in experiments.items():
        for run in element.iterfind("{*}run"):
            name = run.get("id", "")
            if is_cfx:
                name = re.sub(r"^(Amp Step \d+)_.*", r"\1", name)
            name = f"{experiment} {name}" if len(experiments) > 1 else name
            plates.setdefault(name, []).append(run)
    return plates


def _read_lc96_statuses(
    members: Mapping[str, bytes], setup: Mapping[GraphKey, Element], file: str
) -> dict[GraphKey, WellStatus]:
    """Read a LightCycler 96's calls and exclusions, since it stores a Cq for every curve."""
    by_call: dict[str, WellStatus] = {"Negative": "undetected", "Invalid": "failed"}
    statuses = {
        key: status
        for key, graph in _iter_graphs(members.get("calculated_data.xml", b""), file)
        if (status := by_call.get(_get_text(graph, "call")))
    }
    excluded_ids = set()
    if modules := members.get("module_data.xml"):
        for flag in _parse_xml(modules, file).iter("{*}excluded"):
            entry = flag.getparent()
            # Exclusion from a melting analysis (tmCallingDataSource) does not affect the Cq.
            is_quantification = entry is not None and "Quant" in etree.QName(entry).localname
            if is_quantification and flag.text == "true":
                excluded_ids.add(_get_text(entry, "graphId"))
    for key, graph in setup.items():
        if graph.get("isExcluded") == "true" or graph.get("id") in excluded_ids:
            statuses[key] = "omitted"
    return statuses


def _iter_graphs(xml: bytes, file: str) -> Iterator[tuple[GraphKey, Element]]:
    for run in _parse_xml(xml, file).iterfind("{*}experiment/{*}run") if xml else ():
        for react in run.iterfind("{*}react"):
            for graph in react.iterchildren("{*}factGraph"):
                yield (run.get("id", ""), react.get("id", ""), graph.get("targetId", "")), graph


def _parse_plate_shape(run: Element) -> PlateShape | None:
    """Return the plate's shape, or None for a rotor or a free format.

    RDML 1.0 gives the format as text: `96-well plate; A1-H12`.
    """
    rows, columns = (
        parse_well_number(_get_text(run, "pcrFormat", axis)) for axis in ("rows", "columns")
    )
    if rows and columns:
        return (rows, columns) if 1 < columns < 100 and rows <= 96 else None
    match = re.match(r"(\d{2,4})-well plate", _get_text(run, "pcrFormat"))
    return PLATE_SHAPES.get(int(match[1])) if match else None


def _count_cycles(run: Element, document: RdmlDocument) -> tuple[int | None, set[int]]:
    """Return the cycle count, and the Cq values that mean that a well never amplified."""
    if last_cycle := _get_largest_number(run.iter("{*}cyc")):
        return last_cycle, {last_cycle}
    program = document.programs.get(_get_reference_id(run, "thermalCyclingConditions"))
    loops = () if program is None else program.iterfind("{*}step/{*}loop/{*}repeat")
    if not (repeat := _get_largest_number(loops)):
        return None, {DEFAULT_CYCLE_COUNT}
    # The schema's `repeat` excludes the first pass. StepOne and CFX write the cycle count itself,
    # so a Cq of exactly 40 under `repeat` 40 is no measurement either.
    return repeat + 1, {repeat + 1} | {repeat}.intersection(CQ_CAP_VALUES)


def _get_largest_number(elements: Iterable[Element]) -> int:
    texts = {element.text or "" for element in elements}
    return round(max((parse_number(text) or 0 for text in texts), default=0))


def _locate_reaction(
    reaction_id: str, shape: PlateShape | None, has_row_letters: bool
) -> tuple[str, WellPosition | None]:
    number = parse_well_number(reaction_id)
    if number is None:
        return reaction_id, parse_well_position(reaction_id)
    position = get_numbered_position(number, shape) if shape else None
    if position and has_row_letters and position[0] < 32:
        return format_well_name(position), position
    return reaction_id, position


def _find_target_child(sample: Element | None, tag: str, target: str) -> Element | None:
    """Return the sample's `tag` child for `target`; since RDML 1.3 it can differ by target."""
    children = () if sample is None else sample.iterchildren("{*}" + tag)
    children_by_target = {child.get("targetId"): child for child in children}
    return children_by_target.get(target, children_by_target.get(None))


def _get_sample_name(sample: str, document: RdmlDocument) -> str:
    description = GUID.fullmatch(sample) and _get_text(document.samples.get(sample), "description")
    return description or sample.strip()


def _iter_reactions(run: Element) -> Iterator[tuple[Element, str, WellPosition | None]]:
    shape = _parse_plate_shape(run)
    has_row_letters = _get_text(run, "pcrFormat", "rowLabel") in ("ABC", "")
    for react in run.iterfind("{*}react"):
        yield react, *_locate_reaction(react.get("id", ""), shape, has_row_letters)


def _iter_wells(run: Element, plate: str, document: RdmlDocument) -> Iterator[Well]:
    _, undetected_cqs = _count_cycles(run, document)
    for react, well, position in _iter_reactions(run):
        sample_id = _get_reference_id(react, "sample")
        sample, name = document.samples.get(sample_id), _get_sample_name(sample_id, document)
        for data in react.iterchildren("{*}data"):
            target, text = _get_reference_id(data, "tar"), _get_text(data, "cq")
            gene = document.target_names.get(target, target)
            reading = parse_cq_cell(text) if text else CqReading("undetected")
            if reading is None:
                raise InputError(
                    f"the Cq {quote_cell(text)} is not a cycle number",
                    "Export it again",
                    file=document.file.name,
                    location=f"run {run.get('id')}, well {well}",
                )
            status = "undetected" if reading.number in undetected_cqs else reading.status
            graph = (run.get("id", ""), react.get("id", ""), target)
            status = document.lc96_statuses.get(graph, status)
            # The schema forbids `false` here: being present is what excludes.
            if _find_child(data, "excl") is not None:
                status = "omitted"
            type_element = _find_target_child(sample, "type", target)
            # The LightCycler 96 types the wells that nobody named as controls.
            task = "" if type_element is None or GUID.fullmatch(name) else type_element.text or ""
            role = resolve_well_role(task, name)
            quantity = None
            if role == "standard":
                quantity = document.lc96_quantities.get(graph) or _get_quantity(sample, target)
            yield Well(
                plate=plate,
                well=well,
                sample=name,
                target=gene,
                dye=_get_reference_id(document.targets.get(target), "dyeId"),
                role=role,
                cq=reading.number if status == "measured" else None,
                status=status,
                cq_text=text,
                stored_cq=reading.number,
                quantity=quantity,
                position=position,
            )


def _get_quantity(sample: Element | None, target: str) -> float | None:
    quantity = _find_target_child(sample, "quantity", target)
    value = parse_number(_get_text(quantity, "value"))
    if not value or value < 0:
        return None
    return 1 / value if _get_text(quantity, "unit") == "dil" else value  # a dilution of 10 is 1:10


def _build_plate(name: str, run: Element, wells: list[Well], document: RdmlDocument) -> Plate:
    # With standards on the plate, the efficiency is their curve's result and not a setting.
    targets_without_standards = {w.target for w in wells} - {
        w.target for w in wells if w.role == "standard"
    }
    targets = {document.target_names[key]: target for key, target in document.targets.items()}
    references = tuple(
        gene for gene, target in targets.items() if _get_text(target, "type") == "ref"
    )
    calibrators = [
        _get_sample_name(key, document)
        for key, sample in document.samples.items()
        if _get_text(sample, "calibratorSample") in ("true", "1")
    ]
    efficiencies = {
        gene: to_efficiency_percent(parse_number(_get_text(target, "amplificationEfficiency")))
        for gene, target in targets.items()
        if gene in targets_without_standards
    }
    positions = [well.position for well in wells if well.position]
    return Plate(
        name=name,
        file=document.file,
        dialect="RDML",
        # Bio-Rad lists the firmware after a comma.
        instrument=_get_text(run, "instrument").partition(",")[0],
        date=parse_date(_get_text(run, "runDate")),
        shape=_parse_plate_shape(run) or (find_smallest_shape(positions) if positions else None),
        cycles=_count_cycles(run, document)[0],
        # The LightCycler 96 types every target as a reference, so that is ignored.
        reference_genes=references if len(references) < len(targets) else (),
        calibrator=calibrators[0] if len(calibrators) == 1 else "",
        efficiencies={gene: percent for gene, percent in efficiencies.items() if percent},
    )
