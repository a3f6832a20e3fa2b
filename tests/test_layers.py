"""The package structure that docs/architecture.md describes."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
# A module imports only from its own layer and from those before it.
LAYERS = [
    "parsers.core",
    "parsers.tabular",
    "parsers",
    "qc",
    "assayproc.version",
    "assayproc.timestamps",
    "assayproc.file_names",
    "assayproc.worker",
    "assayproc.second_process",
    "assayproc.platforms",
    "assayproc.tables",
    "assayproc.stats",
    "assayproc.normalize",
    "assayproc.qpcr",
    "assayproc.signatures",
    "assayproc.assay",
    "assayproc.reference",
    "assayproc.pipeline",
    "assayproc.validation",
    "assayproc.training",
    "assayproc.study",
    "assayproc.report",
    "assayproc.output",
    "assayproc.workspace",
    "assayproc.watch",
    "assayproc.console",
    "assayproc.api",
    "assayproc.demo",
    "assayproc.cli",
    "assayproc.__init__",
    "assayproc.__main__",
]


def parse_modules():
    paths = [path for top in ("parsers", "qc", "assayproc") for path in (ROOT / top).rglob("*.py")]
    assert len(paths) > len(LAYERS)
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in paths
    }


def get_layer_index(module):
    """Return the index in LAYERS, or -1 for a module that is in no layer."""
    parts = module.split(".")
    names = (".".join(parts[:2]), parts[0])
    return next((LAYERS.index(name) for name in names if name in LAYERS), -1)


def iter_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_module_is_in_a_layer():
    assert [module for module in parse_modules() if get_layer_index(module) < 0] == []


def test_no_module_imports_a_later_layer():
    violations = [
        f"{module} imports {imported}"
        for module, tree in parse_modules().items()
        for imported in iter_imports(tree)
        if get_layer_index(imported) > get_layer_index(module)
    ]
    assert violations == []


def test_no_type_name_is_defined_twice():
    modules_by_name = defaultdict(list)
    for module, tree in parse_modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                modules_by_name[node.name].append(module)
            elif isinstance(node, ast.TypeAlias):
                modules_by_name[node.name.id].append(module)
    assert {name: modules for name, modules in modules_by_name.items() if len(modules) > 1} == {}


def test_imports_have_no_cycle():
    """A lazy import hides a cycle until the modules are loaded in another order."""
    modules = parse_modules()
    graph = {
        module: {
            name if name in modules else name.rpartition(".")[0] for name in iter_imports(tree)
        }
        for module, tree in modules.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= modules.keys()
