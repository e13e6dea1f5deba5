"""Load the scorer and provider classes that other packages register as entry points."""

from collections.abc import Collection
from importlib.metadata import EntryPoint, entry_points
from typing import Any


class PluginError(Exception):
    """An installed plugin is unusable. The message names its entry point and its package."""


def load_plugins(
    group: str, base_class: type | tuple[type, ...], builtin_names: Collection[str]
) -> dict[str, type[Any]]:
    """Import and return the classes of an entry-point group, by entry-point name.

    Args:
        group: The entry-point group, such as `driftgauge.scorers`.
        base_class: The class that every plugin must extend, or a tuple of alternatives.
        builtin_names: The names that plugins must not use.

    Raises:
        PluginError: A plugin cannot be imported, does not extend `base_class`, or has the name
            of a built-in or of another plugin.
    """
    entry_points_by_name: dict[str, EntryPoint] = {}
    for entry_point in entry_points(group=group):
        if entry_point.name in builtin_names:
            raise PluginError(
                f"{_describe_plugin(entry_point)} has the name of a built-in. "
                "Rename the entry point, or uninstall the package."
            )
        if duplicate := entry_points_by_name.get(entry_point.name):
            raise PluginError(
                f"{_describe_plugin(entry_point)} has the same name as {duplicate.value} from "
                f"{_describe_package(duplicate)}. Rename one entry point, or uninstall one package."
            )
        entry_points_by_name[entry_point.name] = entry_point
    return {
        name: _load_class(entry_point, base_class)
        for name, entry_point in entry_points_by_name.items()
    }


def _load_class(entry_point: EntryPoint, base_class: type | tuple[type, ...]) -> type[Any]:
    try:
        plugin = entry_point.load()
    except Exception as error:
        raise PluginError(
            f"{_describe_plugin(entry_point)} failed to load: {type(error).__name__}: {error}. "
            "Fix or uninstall the package."
        ) from error
    if not (isinstance(plugin, type) and issubclass(plugin, base_class)):
        base_classes = base_class if isinstance(base_class, tuple) else (base_class,)
        expected = " or ".join(base.__name__ for base in base_classes)
        raise PluginError(f"{_describe_plugin(entry_point)} must be a subclass of {expected}.")
    return plugin


def _describe_plugin(entry_point: EntryPoint) -> str:
    return (
        f"The {entry_point.group} plugin '{entry_point.name}' "
        f"({entry_point.value} from {_describe_package(entry_point)})"
    )


def _describe_package(entry_point: EntryPoint) -> str:
    package = entry_point.dist
    return f"package {package.name} {package.version}" if package else "an unknown package"
