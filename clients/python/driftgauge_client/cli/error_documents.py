"""Documents that report an error. The client renders them, since there may be no service."""

import csv
import html
import io
import re
from pathlib import Path
from xml.etree import ElementTree

from driftgauge_client.formatting import escape_unprintable
from driftgauge_client.types import DocumentFormat

# The prefix of each format, whether the service or this module rendered it.
SIGNATURES: dict[DocumentFormat, bytes] = {
    "junit": rb"\s*(<\?xml[^>]*>\s*)?<testsuite",
    "markdown": rb"# .*: (PASS|FAIL|INCONCLUSIVE|MEASURED|ERROR)\n",
    "html": rb"(?s)\s*<!doctype html>.*driftgauge</title>",
    "csv": rb'\xef\xbb\xbf"evaluation","id",',
}
SIGNATURE_BYTES = 4096


def is_driftgauge_document(format: DocumentFormat, path: Path) -> bool:
    """Return whether the file at `path` is a document that driftgauge wrote in `format`."""
    with path.open("rb") as file:
        return bool(re.match(SIGNATURES[format], file.read(SIGNATURE_BYTES)))


def render_error_document(format: DocumentFormat, message: str) -> bytes:
    """Return a document in `format` that reports the error `message`."""
    lines = [
        re.sub("[\ufffe\uffff]", "\ufffd", escape_unprintable(line)) for line in message.split("\n")
    ]
    text = "\n".join(lines)
    match format:
        case "junit":
            return _render_junit_error(text)
        case "markdown":
            code_block = "".join(f"    {line}\n" for line in lines)
            return f"# driftgauge: ERROR\n\n{code_block}".encode()
        case "html":
            return (
                '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
                "<title>ERROR · driftgauge</title>\n"
                f"<main><h1>ERROR</h1><pre>{html.escape(text)}</pre></main>\n</html>\n"
            ).encode()
        case "csv":
            file = io.StringIO()
            rows = [["evaluation", "id", "error"], ["driftgauge", "", f"Error: {text}"]]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
            return file.getvalue().encode("utf-8-sig")


def _render_junit_error(message: str) -> bytes:
    counts = {"name": "driftgauge", "tests": "1", "failures": "0", "errors": "1"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    case = ElementTree.SubElement(suite, "testcase", classname="driftgauge", name="measured")
    ElementTree.SubElement(case, "error", type="error", message=message).text = message
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
