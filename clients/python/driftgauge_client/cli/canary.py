"""The `driftgauge canary` command."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import click

from driftgauge_client.cli.commands import url_option
from driftgauge_client.cli.exit_codes import EXIT_CODES, run_and_exit
from driftgauge_client.errors import InvalidRequest

LIMIT_HELP = {
    "max_regression": "The margin by which the score may be worse than the baseline's.",
    "min": "The lowest mean that passes.",
    "max": "The highest mean that passes.",
}
SECONDS = click.FloatRange(0)


def _add_gate_limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for limit, help_text in reversed(LIMIT_HELP.items()):
        flag = f"--{limit.replace('_', '-')}"
        command = click.option(flag, metavar="SCORE=N", multiple=True, help=help_text)(command)
    return command


@click.command(short_help="Wait for the verdict on a canary's live scores.")
@click.option("--monitor", default="default", show_default=True)
@click.option("--label", default="service_version", show_default=True)
@click.option("--baseline", required=True, metavar="VALUE", help="The label of the good version.")
@click.option("--candidate", required=True, metavar="VALUE", help="The label of the canary.")
@click.option(
    "--where", metavar="LABEL=VALUE", multiple=True, help="Count only scores with this label value."
)
@_add_gate_limit_options
@click.option(
    "--since", type=SECONDS, default=3600, show_default=True, help="Seconds to look back."
)
@click.option("--every", type=SECONDS, default=60, show_default=True, help="Seconds between polls.")
@click.option("--timeout", type=SECONDS, default=3600, show_default=True, help="Seconds to wait.")
@url_option
def canary(url: str | None, since: float, every: float, timeout: float, **options: Any) -> None:
    """Compare a canary's live scores with a baseline's, until they pass or fail.

    Give at least one limit, such as --max-regression refusal=0.03. Each may be repeated.

    Exit codes: 0 pass, 1 fail, 2 bad usage, 3 no verdict in time.
    """
    from driftgauge_client.library.client import Client
    from driftgauge_client.terminal import print_stderr, print_verdict

    def wait_for_verdict() -> int:
        gate = [
            rule for limit in LIMIT_HELP for rule in _parse_gate_rules(limit, options.pop(limit))
        ]
        if not gate:
            raise InvalidRequest("Give a limit, such as --max-regression refusal=0.03.")
        options["labels"] = dict(map(_parse_label, options.pop("where")))
        client, started_at = Client(url), time.monotonic()
        while True:
            # Keep the window's start fixed: a sliding window would be a new test at each poll.
            seconds = since + time.monotonic() - started_at
            result = client.post("/v1/canary", {**options, "gate": gate, "since_seconds": seconds})
            reasons = " ".join(rule["reason"] for rule in result["rules"])
            remaining_seconds = started_at + timeout - time.monotonic()
            if result["verdict"] != "inconclusive" or remaining_seconds <= 0:
                print_verdict(result["verdict"], reasons)
                return EXIT_CODES[result["verdict"]]
            print_stderr(reasons)
            time.sleep(min(every, remaining_seconds))

    run_and_exit(wait_for_verdict)


def _parse_label(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value:
        raise InvalidRequest(f"Write {text!r} as LABEL=VALUE, such as service_name=support.")
    return name, value


def _parse_gate_rules(limit_name: str, arguments: Sequence[str]) -> list[dict[str, object]]:
    rules: list[dict[str, object]] = []
    for text in arguments:
        metric, _, number = text.rpartition("=")
        try:
            rules.append({"metric": metric, limit_name: number if "%" in number else float(number)})
        except ValueError:
            raise InvalidRequest(f"Write {text!r} as SCORE=N, such as refusal=0.03.") from None
    return rules
