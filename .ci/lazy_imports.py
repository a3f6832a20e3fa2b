"""Emulate Python 3.15's `lazy import` on 3.14, for `.ci/windows`.

With ordinary imports, each process that a test starts under Wine would load pandas and scipy, which
takes 20 s. Run as a script, this rewrites the packages in the current directory. Imported, it gives
their modules a `__builtins__` that executes a deferred import when its name is first read.
"""

import ast
import builtins
import re
from importlib.machinery import SourceFileLoader
from pathlib import Path

PACKAGES = ("assayproc", "parsers", "qc")
LAZY_IMPORT = re.compile(r"^lazy ((?:from \S+ )?import (?:\([^)]*\)|.*))", re.MULTILINE)


class LazyBuiltins(dict):
    def __init__(self, namespace):
        super().__init__(vars(builtins), defer_import=self.defer_import)
        self.namespace, self.statements = namespace, {}

    def defer_import(self, source):
        (statement,) = ast.parse(source).body
        for alias in statement.names[:]:
            statement.names = [alias]
            name = alias.asname or alias.name.partition(".")[0]
            self.statements.setdefault(name, []).append(ast.unparse(statement))
            if name in self.namespace:  # a second submodule of an imported package
                self.__missing__(name)

    def __missing__(self, name):
        exec("\n".join(self.statements[name]), self.namespace)
        return self.namespace[name]

    def get_attribute(self, name):
        if name not in self.statements:
            raise AttributeError(f"module {self.namespace['__name__']} has no attribute {name}")
        return self[name]


def execute_module(loader, module, execute=SourceFileLoader.exec_module):
    if module.__name__.partition(".")[0] in PACKAGES:
        module.__builtins__ = LazyBuiltins(vars(module))
        module.__getattr__ = module.__builtins__.get_attribute
    execute(loader, module)


if __name__ == "__main__":
    for path in Path().rglob("*.py"):
        replacement = r'defer_import("""\1""")' if path.parts[0] in PACKAGES else r"\1"
        path.write_text(LAZY_IMPORT.sub(replacement, path.read_text()))
else:
    SourceFileLoader.exec_module = execute_module
