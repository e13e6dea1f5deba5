"""The client's commands and options. Each imports its dependencies lazily, when it runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, override

import click

from driftgauge_client.cli.exit_codes import run_and_exit

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
OUTPUT_OPTIONS = ("out", "html", "markdown", "junit", "csv", "failing_cases", "push")

url_option = click.option(
    "--url", metavar="URL", help="The service. The default is DRIFTGAUGE_URL."
)
out_option = click.option("--out", type=FILE, help="Save the reports as JSON.")


class DocumentCommand(click.Command):
    """A command that also writes a usage error to its output documents."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            self._publish_usage_error(args, error.format_message())
            raise

    def _publish_usage_error(self, args: list[str], message: str) -> None:
        from driftgauge_client.cli.outputs import Outputs

        context = self.make_context(
            self.name, list(args), resilient_parsing=True, ignore_unknown_options=True
        )
        paths = {name: path for name, path in context.params.items() if isinstance(path, Path)}
        outputs = Outputs(**{name: context.params.get(name) for name in OUTPUT_OPTIONS})
        outputs.inputs.add_paths(
            *(path for name, path in paths.items() if name not in OUTPUT_OPTIONS)
        )
        outputs.write_error_documents(message)


def add_document_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for documents, failing cases and the Pushgateway to `command`."""
    for option in (
        click.option("--push", metavar="URL", help="Send the scores to a Prometheus Pushgateway."),
        click.option(
            "--failing-cases",
            type=FILE,
            help="Write the variants that broke a robustness run, as cases.",
        ),
        click.option("--csv", type=FILE, help="Write a row for each item."),
        click.option("--junit", type=FILE, help="Write JUnit XML."),
        click.option("--markdown", type=FILE, help="Write a Markdown summary."),
        click.option("--html", type=FILE, help="Write a self-contained HTML report."),
    ):
        command = option(command)
    return command


@click.command(
    cls=DocumentCommand, short_help="Run a suite of evaluations, and gate on the results."
)
@click.argument("suite", type=FILE)
@url_option
@click.option("--config", type=FILE, help="Start a service with this configuration, for the run.")
@click.option("--only", metavar="NAME", multiple=True, help="Run just this evaluation. Repeatable.")
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Test this model instead. Repeat it to rank several.",
)
@click.option("--metric", metavar="NAME", help="Rank the models or candidates by this metric.")
@click.option("--baseline", type=FILE, help="Compare with the --out file of an earlier run.")
@click.option("--no-gate", is_flag=True, help="Measure without rules or guards, as for a baseline.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="Run a seeded sample of N cases of each evaluation.",
)
@click.option("--dry-run", is_flag=True, help="Check the suite and estimate its cost.")
@click.option(
    "--resume",
    metavar="[FILE]",
    is_flag=False,
    flag_value="",
    help="Resume an unfinished run, or the one saved in FILE.",
)
@click.option("--job", is_flag=True, help="Run on the service's workers. --resume re-attaches.")
@out_option
@add_document_options
def run(resume: str | None, **options: Any) -> None:
    """Run the evaluations in SUITE, a YAML file. Without a URL, a service is started for the run.

    Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive or not measurable.
    """
    from driftgauge_client.cli.outputs import Outputs
    from driftgauge_client.cli.suite_run import SuiteRun

    outputs = Outputs(**{name: options.pop(name) for name in OUTPUT_OPTIONS})
    source = Path(resume) if resume else resume is not None
    run_and_exit(
        SuiteRun(resume=source, outputs=outputs, **options).run, outputs.write_error_documents
    )


@click.command(cls=DocumentCommand, short_help="Wait for a job and show its report, or cancel it.")
@click.argument("id")
@url_option
@click.option("--name", default="job", help="The name of the report in the outputs.")
@click.option("--cancel", is_flag=True, help="Cancel the job.")
@out_option
@add_document_options
def job(id: str, url: str | None, name: str, cancel: bool, **files: Any) -> None:
    """Attach to the job ID, from any machine. The exit codes are those of `run`."""
    from driftgauge_client import terminal
    from driftgauge_client.cli.outputs import Outputs
    from driftgauge_client.cli.results import Results
    from driftgauge_client.library.client import Client
    from driftgauge_client.masking import mask_or_strip_report

    outputs = Outputs(**files)

    def attach_to_job() -> int:
        client = Client(url)
        if cancel:
            client.cancel(id)
            return 0
        outputs.inputs.add_configuration_files(None)
        outputs.validate_destinations()
        outputs.mark_documents_unfinished()
        with terminal.track_progress(name) as on_progress:
            results = Results([name], {name: client.wait(id, on_progress=on_progress)})
        terminal.print_report(name, mask_or_strip_report(results.reports[name], client))
        outputs.save_results_file(results)
        outputs.publish_results(client, results, name)
        return outputs.print_verdict_and_get_exit_code(results)

    run_and_exit(attach_to_job, outputs.write_error_documents)


@click.command(
    cls=DocumentCommand, short_help="Compare two saved results, with no call to a model."
)
@click.argument("baseline", type=FILE)
@click.argument("candidate", type=FILE)
@click.option("--suite", type=FILE, help="Apply this suite's gates, and not the saved rules.")
@url_option
@out_option
@add_document_options
def compare(
    baseline: Path, candidate: Path, suite: Path | None, url: str | None, **files: Any
) -> None:
    """Compare the results in CANDIDATE with those in BASELINE, item by item.

    The rules that CANDIDATE was run with are applied again. The exit codes are those of `run`.
    """
    from driftgauge_client.cli import saved_results
    from driftgauge_client.cli.outputs import Outputs

    outputs = Outputs(**files)
    action = partial(saved_results.compare_saved_results, baseline, candidate, suite, url, outputs)
    run_and_exit(action, outputs.write_error_documents)


@click.command(cls=DocumentCommand, short_help="Show saved results, and write them as documents.")
@click.argument("file", type=FILE)
@url_option
@add_document_options
def report(file: Path, url: str | None, **files: Any) -> None:
    """Show the results that `run --out` saved in FILE. It exits with 0, whatever their verdict."""
    from driftgauge_client.cli import saved_results
    from driftgauge_client.cli.outputs import Outputs

    outputs = Outputs(**files)
    run_and_exit(
        partial(saved_results.print_and_publish_saved_results, file, url, outputs),
        outputs.write_error_documents,
    )


@click.command(short_help="Write a small, runnable example suite.")
@click.argument("directory", metavar="[FOLDER]", type=DIRECTORY, default=".")
def init(directory: Path) -> None:
    """Write a suite, its cases and a configuration into FOLDER. No file is replaced."""
    from driftgauge_client.cli import scaffolding

    run_and_exit(lambda: scaffolding.write_starter_suite(directory))


@click.command("import", short_help="Write a suite from promptfoo's files.")
@click.argument("file", type=FILE)
@click.option("--out", type=FILE, default="suite.yaml", show_default=True, help="The suite.")
def import_(file: Path, out: Path) -> None:
    """Turn FILE, a promptfoo configuration or CSV of tests, into a suite and its cases.

    Every assertion and setting that cannot be converted is listed.
    """
    from driftgauge_client.cli import scaffolding

    run_and_exit(lambda: scaffolding.import_promptfoo(file, out))
