"""A test workspace that receives simulated runs the way the watcher commits them."""

import csv
import json

from click.testing import CliRunner

from assayproc.cli.main import cli
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.pipeline.settings import load_settings
from assayproc.workspace import archive
from assayproc.workspace.commit import commit_revision, open_staging_directory
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.revisions import ArchivedInput, find_latest_revision
from assayproc.workspace.staging import stage_revision

SIGNATURE = "hamaneh2022"


class WorkspaceHarness:
    def __init__(self, root):
        self.root = root
        self.ledger = open_ledger(root, create=True)

    def configure(self, text):
        (self.root / "assayproc.toml").write_text(f'formats = ["csv"]\n{text}', encoding="utf-8")

    def write_file(self, name, text):
        path = self.root.parent / name
        path.write_bytes(text.encode())
        return path

    def stage(
        self,
        directory,
        run,
        files,
        *,
        absorbs=(),
        formats=("csv",),
        holds=(),
        require_approval=False,
        **options,
    ):
        if all(name.endswith(".RCC") for name in files):
            options.setdefault("signatures", [SIGNATURE])
        return stage_revision(
            self.root,
            directory,
            run=run,
            inputs=[
                ArchivedInput(name, archive.store_bytes(self.root, data))
                for name, data in files.items()
            ],
            settings=load_settings(**options),
            previous=self.get_latest_revision(run),
            formats=formats,
            absorbs=absorbs,
            holds=holds,
            require_approval=require_approval,
        )

    def commit_run(self, run, files, **options):
        with open_staging_directory(self.ledger) as directory:
            return commit_revision(
                self.ledger, directory, self.stage(directory, run, files, **options)
            )

    def get_latest_revision(self, run):
        return find_latest_revision(self.ledger, run)

    def run_command(self, name, *arguments, exit_code=0):
        """Run a command on this workspace, check its exit code and return its output."""
        return _run_cli([name, self.root, *arguments], exit_code)

    def fit_reference(self, files, assay):
        paths = [self.write_file(name, data.decode()) for name, data in files.items()]
        out = self.root.parent / "reference.json"
        _run_cli(["reference", *paths, "--assay", assay, "--out", out], 0)
        return out

    def read_table(self, run, name):
        return read_csv_rows(self.root / self.get_latest_revision(run).path / f"{name}.csv")

    def read_outbox_json(self, run, number):
        return json.loads((self.root / "outbox" / f"{run}.r{number}.json").read_bytes())


def _run_cli(arguments, exit_code):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def make_lanes(count=3, *, names=None, **options):
    """Return a cartridge whose samples are named S1, S2 ... or `names`."""
    files = list(simulate_cartridge(count, **options).values())
    names = names or [f"S{n}" for n in range(1, len(files) + 1)]
    return {f"{name}.RCC": data for name, data in zip(names, files, strict=True)}


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def get_column_by_sample(table, name):
    return {row["sample"]: row[name] for row in table}


def clear_directory(directory):
    for path in directory.iterdir():
        path.unlink()


def read_directory(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
