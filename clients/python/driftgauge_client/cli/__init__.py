"""The `driftgauge` command. Its only third-party import is click, so that `--help` is fast."""

from typing import override

import click

from driftgauge_client import __version__
from driftgauge_client.cli import commands
from driftgauge_client.cli.canary import canary
from driftgauge_client.plugins import COMMANDS_GROUP, list_plugin_names, load_plugin


class CommandGroup(click.Group):
    """The client's commands, and the service's if it is installed."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *list_plugin_names(COMMANDS_GROUP)})

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or load_plugin(COMMANDS_GROUP, cmd_name)


@click.group(
    "driftgauge", cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, message="driftgauge %(version)s")
def main() -> None:
    """Measure a language model, and say how sure the measurement is."""


main.add_command(commands.run)
main.add_command(commands.job)
main.add_command(commands.compare)
main.add_command(commands.report)
main.add_command(commands.init)
main.add_command(commands.import_)
main.add_command(canary)
