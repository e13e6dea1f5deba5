"""Entry points through which the service, if it is installed, extends the client."""

from importlib.metadata import entry_points
from typing import Any

COMMANDS_GROUP = "driftgauge.commands"
MASKING_GROUP = "driftgauge.masking"


def list_plugin_names(group: str) -> set[str]:
    """Return the names of the entry points in `group`, without importing them."""
    return entry_points(group=group).names


def load_plugin(group: str, name: str | None = None) -> Any:
    """Import the entry point `name` in `group`, or the first one. Return None if there is none."""
    matches = (entry for entry in entry_points(group=group) if name in (None, entry.name))
    return next((entry.load() for entry in matches), None)
