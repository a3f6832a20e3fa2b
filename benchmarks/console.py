"""The console's response time with 40 and 4,000 runs, and ten users beside a working watcher.

python -m benchmarks.console [scale] [users]

The runs are simulated. For `scale`, one processed run's records are copied under other names.
"""

import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import lxml.html
from msgspec.structs import replace

from assayproc.console.accounts import add_account
from assayproc.console.app import create_app
from assayproc.demo.lab import write_files
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.demo.specimens import simulate_specimens
from assayproc.watch.api import init_workspace, watch_workspace
from assayproc.watch.console_process import READY_PREFIX
from assayproc.watch.state import save_item, save_run, select_items, select_runs
from assayproc.workspace.audit.verify import verify_workspace
from assayproc.workspace.commit import record_revision
from assayproc.workspace.config import ConsoleConfig
from assayproc.workspace.ledger import open_ledger
from assayproc.workspace.revisions import list_latest_revisions, list_revisions, list_run_states
from benchmarks.timing import ASSAYPROC, print_table

PASSWORD = "benchmark password"
PATHS = {
    "first page": "/",
    "search: a specimen": "/samples?q=SP-207",
    "search: a run": "/samples?q=run-17",
    "search: a word that all samples have": "/samples?q=patient",
    "runs": "/runs",
    "a run": "/runs/{run}",
    "a sample": "/runs/{run}/sample?sample={sample}",
    "control charts": "/charts",
    "history": "/history",
    "history of one person": "/history?person=user",
    "sheet editor": "/runs/{run}/sheet",
    "preview of an exclusion": "/runs/{run}/exclude?sample={sample}",
}
USER_COUNT, ACTIONS_PER_USER, SHARED_RUN_COUNT, ARRIVING_RUN_COUNT = 10, 2, 5, 6


def write_cartridge(root, number):
    specimens = simulate_specimens(12, first=12 * number + 1)
    write_files(root / "inbox", simulate_cartridge(specimens, cartridge_id=f"C{number}"))


def create_workspace(root, run_count):
    init_workspace(root, signatures=["hamaneh2022"])
    for number in range(run_count):
        write_cartridge(root, number)
    watch_workspace(root, once=True)


def copy_first_run(ledger, run_count):
    """Grow the workspace to `run_count` runs of 12 or 13 samples, of which 2% have failed."""
    (original,) = list_latest_revisions(ledger, [list_run_states(ledger)[0].run])
    (watched_run,), item = select_runs(ledger, "TRUE"), select_items(ledger, "TRUE")[0]
    sample_count = len(original.samples)
    for number in range(1, run_count):
        run, first = f"run-{number}", sample_count
        sample_count += 12 + number % 2
        samples = tuple(
            replace(
                original.samples[0],
                name=f"S{i}",
                given=f"Patient {i}",
                aliases=(f"SP-{i}",),
                status="pass" if i % 50 else "fail",
            )
            for i in range(first, sample_count)
        )
        qc = "".join(["sample,specimen\n", *(f"{s.name},{s.aliases[0]}\n" for s in samples)])
        revision = replace(
            original,
            run=run,
            samples=samples,
            outputs={"qc.csv": hashlib.sha256(qc.encode()).hexdigest()},
            text_columns={"qc": ("sample", "specimen")},
        )
        write_files(ledger.root / revision.path, {"qc.csv": qc.encode()})
        record_revision(ledger, revision)
        save_run(ledger, replace(watched_run, name=run, key=run))
        for sample in samples:
            save_item(ledger, replace(item, id=0, run=run, name=sample.name, path=sample.name))
    return sample_count


def measure_scale(directory):
    clients, sizes, index_seconds = [], [], []
    for run_count in (40, 4000):
        create_workspace(root := directory / f"lab-{run_count}", 1)
        with open_ledger(root) as ledger:
            with ledger.transaction():
                sizes.append(f"{run_count:,} runs, {copy_first_run(ledger, run_count):,} samples")
            (first,) = list_latest_revisions(ledger, [list_run_states(ledger)[0].run])
            add_account(ledger, "user", "technician", PASSWORD)
            app, start = create_app(root, ConsoleConfig()), time.process_time()
            with closing(app.extensions["assayproc"].index) as index:
                index.update_from_ledger(ledger)
            index_seconds.append(time.process_time() - start)
        clients.append(client := app.test_client())
        fields = dict(lxml.html.fromstring(client.get("/login").data).forms[0].form_values())
        client.post("/login", data=fields | {"name": "user", "password": PASSWORD})
    rows = []
    for name, template in PATHS.items():
        path = template.format(run=first.run, sample=first.samples[0].name)
        timings = [[], []]
        for _ in range(21):
            for client, milliseconds in zip(clients, timings, strict=True):
                start = time.process_time()
                response = client.get(path)
                milliseconds.append(1000 * (time.process_time() - start))
                assert response.status_code == 200, path
                assert "q=" not in path or b"/sample?sample=" in response.data, path
        small, large = map(statistics.median, timings)
        tracemalloc.start()
        clients[-1].get(path)
        rows.append((name, small, large, large / small, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
    print_table(("CPU ms, median of 21", *sizes, "ratio", "MB allocated"), rows)
    print(f"Building the larger index: {index_seconds[1]:.1f} CPU seconds\n")


def act_as_user(url, number, runs):
    """Exclude samples of runs that other users revise too. Return the counts of HTTP statuses."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )

    def submit_form(path, **fields):
        page = lxml.html.fromstring(opener.open(url + path).read())
        data = dict(page.xpath("//main//form")[0].form_values()) | fields
        try:
            return opener.open(url + path, urllib.parse.urlencode(data).encode()).status
        except urllib.error.HTTPError as error:
            return error.code

    submit_form("login", name=f"user{number}", password=PASSWORD)
    statuses = Counter()
    for action in range(ACTIONS_PER_USER):
        revision = runs[(number + action) % len(runs)]
        path = f"runs/{revision.run}/exclude?sample={revision.samples[number].name}"
        status = 409
        while status == 409 and statuses.total() < 50:  # refused as stale: decide again
            status = submit_form(path, step="confirm", reason=f"user{number} action {action}")
            statuses[status] += 1
    return statuses


def measure_users(directory):
    create_workspace(root := directory / "shared", SHARED_RUN_COUNT)
    with (root / "assayproc.toml").open("a", encoding="utf-8") as file:
        file.write('[outbox]\npath = "outbox"\n[console]\nport = 0\n')
    with open_ledger(root) as ledger:
        for number in range(USER_COUNT):
            add_account(ledger, f"user{number}", "technician", PASSWORD)
        runs = list_latest_revisions(ledger, [state.run for state in list_run_states(ledger)])
        watcher = subprocess.Popen([ASSAYPROC, "watch", root], stderr=subprocess.PIPE, text=True)
        try:
            url = next(line for line in watcher.stderr if READY_PREFIX in line).split()[-1]
            with ThreadPoolExecutor(USER_COUNT) as pool:
                futures = [pool.submit(act_as_user, url, n, runs) for n in range(USER_COUNT)]
                for number in range(ARRIVING_RUN_COUNT):
                    write_cartridge(root, SHARED_RUN_COUNT + number)
                    time.sleep(1)
                statuses = sum((future.result() for future in futures), Counter())
            deadline = time.monotonic() + 120
            while time.monotonic() < deadline and (
                len(list_run_states(ledger)) < SHARED_RUN_COUNT + ARRIVING_RUN_COUNT
            ):
                time.sleep(0.5)
        finally:
            watcher.terminate()
            watcher.communicate()
        revisions = [r for run in runs for r in list_revisions(ledger, run.run)[1:]]
        deliveries = [
            json.loads((root / "outbox" / f"{r.run}.r{r.number}.json").read_bytes())
            for r in list_latest_revisions(ledger, [run.run for run in runs])
        ]
        rows = [
            ("actions", USER_COUNT * ACTIONS_PER_USER),
            ("confirmed by the console", statuses.pop(200)),
            ("refused as stale, and repeated", statuses.pop(409, 0)),
            ("other responses", statuses.total()),
            (
                "revisions by the right person",
                sum(r.account == r.reason.split()[0] for r in revisions),
            ),
            (
                "exclusions in the latest outbox files",
                sum(row["status"] == "failed" for d in deliveries for row in d["results"]),
            ),
            (
                f"of {ARRIVING_RUN_COUNT} arriving runs, processed",
                len(list_run_states(ledger)) - SHARED_RUN_COUNT,
            ),
            ("faults that verify finds", len(verify_workspace(ledger).faults)),
        ]
    print_table((f"{USER_COUNT} users on {SHARED_RUN_COUNT} runs", "count"), rows)


def main():
    benchmarks = {"scale": measure_scale, "users": measure_users}
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](Path(directory))


if __name__ == "__main__":
    main()
