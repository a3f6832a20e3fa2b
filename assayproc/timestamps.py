"""The timestamp format of results, references and the ledger."""

from datetime import UTC, datetime


def get_utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def format_local_time(timestamp: str) -> str:
    """Format an ISO timestamp in this computer's time zone, which is also the instrument's."""
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}" if timestamp else ""
