"""The commented `assayproc.toml` that `init` writes."""

from collections.abc import Sequence
from datetime import date

import msgspec
import tomli_w

from assayproc.workspace.config import CONFIG_VERSION, Inbox, TimingConfig, WorkspaceConfig

_DEFAULTS = WorkspaceConfig()

_HEADER = f"""\
# The settings of this assayproc workspace. Take the # off a line to use it.
# A running watcher follows your edits. They apply to new runs; to apply them to earlier ones,
# use `assayproc reprocess`.
#
# Relative paths start in this directory. Put Windows paths in single quotes: 'D:\\RCC'.
# A service cannot see mapped drives, so name a share in full: '\\\\server\\share\\RCC'.

version = {CONFIG_VERSION}

# formats = ["csv", "parquet"]    # of the result tables; "xlsx" may be added
# log_days = {_DEFAULTS.log_days}                   # older log files are deleted
"""

_INBOX_TITLE = """
# A directory to watch, with its subdirectories. Its files are only ever read.
# Repeat [[inboxes]] for each instrument or assay.
[[inboxes]]
"""

_INBOX_KEYS = {
    "assay": ("'lung.toml'", "QC limits and steps. Default: the platform's own"),
    "reference": ("'lung-reference.json'", "frozen parameters, from `assayproc reference`"),
    "signatures": ('["hamaneh2022"]', "names or files, scored besides the assay's"),
    "samples": ("'controls.csv'", "a sample sheet that holds for every run"),
    "plate_map": ("'layout.csv'", "qPCR: a plate map that holds for every run"),
    "match_companions_by": ('"directory"', 'or "sample"; see "Sample sheets and plate maps"'),
    "worksheet": ('"Results"', "the worksheet to read, where a workbook has several"),
    "columns": ('"sample=Group,cq=Ct"', "qPCR: headings that are not recognized"),
    "require_approval": ("true", "hold every run until `assayproc release`"),
    "housekeeping": ('["ACTB", "GAPDH"]', "housekeeping or reference genes"),
    "calibrator": ('"Control"', "qPCR: the sample whose RQ is 1"),
    "calibrator_group": ('"group=Control"', "or the biological group whose RQ is 1"),
    "lot": ('"A"', "the reagent lot, where the sample sheet gives none"),
    "lots": (
        '[{lot = "A", last = 2026-03-31}, {lot = "B", first = 2026-04-01}]',
        "or by the run's date",
    ),
    "since": ("2026-01-01", "skip files last changed before this day"),
    "ignore": ('["*.pdf", "old"]', "names of files and directories to skip"),
    "lanes": ("12", "nCounter: the lanes that complete a cartridge"),
    "marker": ('"done.txt"', "a file that says: no more lanes are coming"),
    "share": ("true", "only if a network share is not recognized as one"),
}

_TIMING_KEYS = {
    "quiet_seconds": "how long a file must stay unchanged before it is read",
    "share_quiet_seconds": "the same on a share, whose listings Windows caches for 10 s",
    "scan_seconds": "between full scans; longer by itself in a very large inbox",
    "short_run_minutes": "how long a short cartridge, or a cut file, waits for the rest",
    "job_seconds": "the time limit for reading one file or processing one run",
}

_FOOTER = """
# A copy of each result for a LIMS, as JSON and CSV.
# [outbox]
# path = '\\\\lims\\import\\assayproc'

# The console, at http://127.0.0.1:8750/ while the watcher runs. Add accounts with `assayproc user`.
# [console]
# port = 8750
# session_minutes = 30

# A program to run, without a shell, when a run is done, a file is rejected or an inbox fails.
# [notify]
# command = ['C:\\tools\\send-mail.exe', 'lab@example.org']
# timeout_seconds = 30
# cooldown_minutes = 120
"""


def format_starter_config(inboxes: Sequence[Inbox]) -> str:
    timing = TimingConfig()
    return "".join(
        [
            _HEADER,
            *map(_format_inbox_table, inboxes),
            "\n[timing]\n",
            *(
                _format_commented_key(key, f"{getattr(timing, key):g}", description)
                for key, description in _TIMING_KEYS.items()
            ),
            _FOOTER,
        ]
    )


def _format_inbox_table(inbox: Inbox) -> str:
    values, defaults = msgspec.structs.asdict(inbox), msgspec.structs.asdict(Inbox(path=""))
    explicit_values = {key: value for key, value in values.items() if value != defaults[key]}
    lots = [
        {k: v for k, v in msgspec.structs.asdict(lot).items() if v not in (date.min, date.max)}
        for lot in explicit_values.pop("lots", ())
    ]
    commented_keys = (
        _format_commented_key(key, *_INBOX_KEYS[key])
        for key in _INBOX_KEYS
        if values[key] == defaults[key]
    )
    return "".join(
        [
            _INBOX_TITLE,
            tomli_w.dumps(explicit_values),
            *commented_keys,
            *(f"\n[[inboxes.lots]]\n{tomli_w.dumps(lot)}" for lot in lots),
        ]
    )


def _format_commented_key(key: str, example: str, description: str) -> str:
    return f"# {f'{key} = {example}':<34}  # {description}\n"
