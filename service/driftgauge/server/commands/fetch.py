"""The `driftgauge fetch` command."""

from pathlib import Path

import click

from driftgauge.server.commands.options import config_option, reraise_as_command_error

MAX_QUESTION_COUNT = 100_000


@click.command()
@click.argument("name")
@config_option
def fetch(name: str, config: Path | None) -> None:
    """Download ahead of time what the service would fetch on first use.

    NAME is embedder, multilingual, local, entailment (for `groundedness`), toxicity, glove,
    opentdb, or a configured built-in model or classifier.
    """
    from driftgauge.server.config import read_settings

    with reraise_as_command_error(config or "configuration"):
        catalog = read_settings(config).build_catalog()
    with reraise_as_command_error(name):
        if name == "opentdb":
            _download_opentdb_snapshot(catalog.opentdb_url)
        elif name == "glove":
            from driftgauge.providers.builtin import checkpoints
            from driftgauge.text.perturb import glove

            glove.ensure_cached_table(checkpoints.get_or_download_hub_file, catalog.glove_path)
        else:
            built_in = {
                model.name: model.provider.fetch
                for model in catalog.list_configured_models()
                if model.abilities.local
            }
            fetchers = built_in | {
                key: classifier.fetch for key, classifier in catalog.classifiers.items()
            }
            if not (download := fetchers.get("builtin" if name == "embedder" else name)):
                names = ", ".join(sorted({"embedder", "glove", "opentdb", *fetchers} - {"builtin"}))
                raise click.BadParameter(f"Choose from: {names}.", param_hint="NAME")
            download()
    click.echo(f"{name} is ready.")


def _download_opentdb_snapshot(url: str) -> None:
    from driftgauge.evaluations.trivia import opentdb

    click.echo(
        f"{opentdb.ATTRIBUTION} At 50 questions per five seconds, this takes ten minutes.", err=True
    )
    questions = []
    for page in opentdb.fetch_distinct_question_pages(url, MAX_QUESTION_COUNT):
        questions += page
        click.echo(f"\r{len(questions):,} questions", nl=False, err=True)
    click.echo(err=True)
    opentdb.save_snapshot(questions)
