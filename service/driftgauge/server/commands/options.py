"""Shared options and errors of the commands. Keep imports light: `--help` loads this module."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from driftgauge.errors import Problem, Unmeasured

config_option = click.option(
    "--config",
    envvar="DRIFTGAUGE_CONFIG",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The configuration file.  [env: DRIFTGAUGE_CONFIG]",
)


class CommandError(click.ClickException):
    """A usage or configuration error, which exits with code 2."""

    exit_code = 2


@contextmanager
def reraise_as_command_error(prefix: object) -> Iterator[None]:
    """Re-raise Problem and Unmeasured as CommandError, with `prefix` before the message."""
    try:
        yield
    except (Problem, Unmeasured) as error:
        raise CommandError(f"{prefix}: {error}") from None
