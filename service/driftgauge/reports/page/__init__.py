"""The self-contained HTML report and the service's home page.

The Content Security Policy allows only the inlined script and style, and no network requests.
"""

import codecs
import hashlib
import json
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, get_args

import orjson
from markupsafe import Markup

from driftgauge.presentation.blocks import Cell
from driftgauge.presentation.passages import escape_control_characters
from driftgauge.reports.explorer import ExplorerData
from driftgauge.reports.view import ReportView

if TYPE_CHECKING:
    import jinja2

LARGE_PAGE_BYTES = 4_000_000
JSON_ESCAPES = "driftgauge.json_escapes"
SCRIPTS = ("draw.js", "ratings.js", "explore.js")


def render_html(view: ReportView) -> str:
    """Render `view` as one HTML file that works offline."""
    return _get_environment().get_template("page.html").render(view=view, now=datetime.now(UTC))


def render_home_page(version: str) -> str:
    """Render the page at the service's root URL, which shows `version`."""
    return _get_environment().get_template("home.html").render(version=version)


@cache
def _get_environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: (
            value if isinstance(value, Markup) else escape_control_characters(value)
        ),
    )
    style, script = _concatenate_assets("page.css"), _concatenate_assets(*SCRIPTS)
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; "
        f"require-trusted-types-for 'script'; "
        f"style-src {_compute_csp_hash(style)}; script-src {_compute_csp_hash(script)}"
    )
    environment.globals.update(style=style, script=script, policy=Markup(policy))
    environment.filters["embedded_json"] = _to_embedded_json
    environment.globals.update({cell_type.__name__: cell_type for cell_type in get_args(Cell)})
    environment.tests["instance_of"] = isinstance
    return environment


def _concatenate_assets(*names: str) -> Markup:
    return Markup("\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names))


def _compute_csp_hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _to_embedded_json(explorer_data: ExplorerData) -> Markup:
    """Serialize `explorer_data` with `<` escaped, so no text can close the script element."""
    encoded = orjson.dumps(explorer_data).replace(b"<", b"\\u003c")
    text = encoded.decode()
    # Browsers parse pure ASCII twice as fast, so escape a large page that is mostly ASCII.
    if LARGE_PAGE_BYTES < len(encoded) < 1.1 * len(text):
        text = text.encode("ascii", JSON_ESCAPES).decode()
    return Markup(text)


def _escape_non_ascii(error: UnicodeError) -> tuple[str, int]:
    """Handle an encoding `error` by substituting JSON escapes."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(JSON_ESCAPES, _escape_non_ascii)
