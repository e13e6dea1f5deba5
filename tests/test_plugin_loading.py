"""Loading plugins from entry points, and the errors that identify an unusable plugin."""

import os
import subprocess
import sys

import pytest

from driftgauge.plugins import PluginError, load_plugins

GROUP = "driftgauge.test_plugins"


def write_package(directory, package_name, entry_point, group=GROUP):
    metadata_directory = directory / f"{package_name}-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: {package_name}\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(f"[{group}]\n{entry_point}\n")


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_returns_plugin_classes_by_name(site_directory):
    write_package(site_directory, "acme", "key = builtins:KeyError")
    assert load_plugins(GROUP, (OSError, LookupError), ["exact"]) == {"key": KeyError}


@pytest.mark.parametrize(
    ("name", "target", "expected_message"),
    [
        ("key", "acme_missing:Key", "failed to load: ModuleNotFoundError"),
        ("key", "builtins:Missing", "failed to load: AttributeError"),
        ("key", "builtins:len", "must be a subclass of LookupError"),
        ("key", "builtins:int", "must be a subclass of LookupError"),
        ("exact", "builtins:KeyError", "has the name of a built-in"),
    ],
)
def test_error_names_the_plugin_and_its_package(site_directory, name, target, expected_message):
    write_package(site_directory, "acme", f"{name} = {target}")
    with pytest.raises(PluginError, match=expected_message) as raised:
        load_plugins(GROUP, LookupError, ["exact"])
    assert f"'{name}' ({target} from package acme 1.0)" in str(raised.value)


def test_rejects_two_plugins_with_the_same_name(site_directory):
    write_package(site_directory, "acme", "key = builtins:KeyError")
    write_package(site_directory, "globex", "key = builtins:IndexError")
    with pytest.raises(PluginError, match="has the same name as") as raised:
        load_plugins(GROUP, LookupError, [])
    assert "acme" in str(raised.value)
    assert "globex" in str(raised.value)


def test_scorer_plugin_cannot_replace_a_builtin(tmp_path):
    write_package(tmp_path, "acme", "exact = driftgauge.scorers.base:Check", "driftgauge.scorers")
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    process = subprocess.run(
        [sys.executable, "-c", "import driftgauge.scorers.registry"],
        env={**os.environ, "PYTHONPATH": python_path},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert process.returncode == 1
    assert "plugin 'exact'" in process.stderr
    assert "has the name of a built-in" in process.stderr
