"""What the receipts and the outbox show about the deliveries that preceded a restore."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from assayproc.workspace import outbox
from assayproc.workspace.config import load_config
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import list_revision_keys


class DeliveryEvidence(NamedTuple):
    delivered: set[tuple[str, int]]  # the run and number of each revision that is known as sent
    lost_result_keys: frozenset[str] = frozenset()  # of those revisions that the ledger lacks


class _DeliveredManifest(msgspec.Struct, frozen=True):
    workspace: str
    run: str
    revision: int
    result_keys: tuple[str, ...] = ()  # absent in release 0.2.0


def collect_delivery_evidence(ledger: Ledger) -> DeliveryEvidence:
    receipts = outbox.read_receipts(ledger.root)
    if (config := load_config(ledger.root).outbox) is None:
        return DeliveryEvidence(receipts)
    manifests = {(m.run, m.revision): m for m in _iter_manifests(ledger, config.path)}
    lost = [manifests[key] for key in manifests.keys() - set(list_revision_keys(ledger))]
    lost_result_keys = frozenset(key for manifest in lost for key in manifest.result_keys)
    return DeliveryEvidence(receipts | manifests.keys(), lost_result_keys)


def _iter_manifests(ledger: Ledger, outbox_path: str) -> Iterator[_DeliveredManifest]:
    directory, workspace_id = ledger.root / outbox_path, ledger.get_workspace_id()
    if outbox.is_inside(directory, ledger.root) and not directory.exists():
        return
    for path in directory.iterdir():
        if path.suffix == outbox.MANIFEST_SUFFIX:
            with suppress(FileNotFoundError, msgspec.DecodeError):  # taken, or another program's
                manifest = msgspec.json.decode(path.read_bytes(), type=_DeliveredManifest)
                if manifest.workspace == workspace_id:
                    yield manifest
