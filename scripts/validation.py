"""Recompute the tables of docs/validation.md from the public cohorts, in place."""

import re

import catalog_tables
import trainer_tables
import vanlaar_tables
from cohorts import ROOT, create_argument_parser
from formatting import format_markdown_table

PAGE = ROOT / "docs" / "validation.md"
# A table follows a comment with its name, and the function build_NAME_table makes it.
TABLE_PATTERN = re.compile(r"<!-- table: (\w+) -->\n(?:\|.*\n)*")

if __name__ == "__main__":
    names = TABLE_PATTERN.findall(PAGE.read_text(encoding="utf-8"))
    parser = create_argument_parser(__doc__)
    parser.add_argument("--table", action="append", choices=names, help="default: every table")
    arguments = parser.parse_args()
    functions = vars(catalog_tables) | vars(vanlaar_tables) | vars(trainer_tables)
    for name in arguments.table or names:
        table = format_markdown_table(functions[f"build_{name}_table"](arguments.cohorts))
        page = PAGE.read_text(encoding="utf-8")
        old = next(match for match in TABLE_PATTERN.finditer(page) if match[1] == name)
        new = f"<!-- table: {name} -->\n{table}"
        PAGE.write_bytes((page[: old.start()] + new + page[old.end() :]).encode())
        print(f"{name}: {'unchanged' if new == old[0] else 'changed'}", flush=True)
