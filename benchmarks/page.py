"""Load, search and filter latency of an HTML report with 10,000 cases."""

import random
import tempfile
import time
from pathlib import Path

import orjson

from benchmarks.harness import load_texts, print_comparison
from tests.support.browser import launch_chromium
from tests.support.servers import App

CASES = 10_000
# From the event to the frame that shows its result.
TIMED_INPUT = """async (field, value) => {
    const began = performance.now();
    field.value = value;
    field.dispatchEvent(new Event("input", {bubbles: true}));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def build_cases(words, changed):
    """Return cases of about 3,000 characters. A share `changed` differ from the baseline."""
    rng = random.Random(0)

    def sample_text(length):
        start = rng.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    return [
        {
            "id": f"case-{n}",
            "group": f"group-{n % 12}",
            "input": sample_text(40),
            "contexts": [sample_text(170), sample_text(170)],
            "output": f"{sample_text(120)} The code is {n + (rng.random() < changed)}.",
            "reference": f"is {n}.",
        }
        for n in range(CASES)
    ]


def main():
    words = " ".join(load_texts("goodwiki")).split()
    scorers = [{"type": "contains"}, {"type": "length", "max": 800}]
    gate = [{"metric": "contains", "max_regression": 0.01}]
    with App({}) as app, launch_chromium() as browser, tempfile.TemporaryDirectory() as directory:
        baseline = app.evaluate("cases", cases=build_cases(words, 0), scorers=scorers)
        for item in baseline["items"]:
            del item["contexts"]  # not compared, and they would take the request past its limit
        report = app.evaluate(
            "cases", cases=build_cases(words, 0.25), scorers=scorers, baseline=baseline, gate=gate
        )
        start_time = time.perf_counter()
        body = orjson.dumps({"reports": [report]})
        html = app.post("/v1/reports/html", data=body, content_type="application/json").data
        print(f"Rendered {len(html) / 1e6:.0f} MB in {time.perf_counter() - start_time:.1f} s")
        (file := Path(directory, "report.html")).write_bytes(html)

        page = browser.new_page()
        start_time = time.perf_counter()
        page.goto(file.as_uri())
        page.locator(".case > summary").first.click()
        page.locator(".whole").wait_for()
        print_comparison(
            "Open it and read a case, ms",
            1000 * (time.perf_counter() - start_time),
            *build_limit_arguments(2000),
        )
        for label, value in [
            ("Search", "the code is 9876."),
            ("Search", "the"),
            ("Search", ""),
            ("Show", "failing"),
            ("Scorer", "contains"),
            ("Group", "group-3"),
            ("Sort", "1"),
        ]:
            elapsed_ms = page.get_by_label(label, exact=True).evaluate(TIMED_INPUT, value)
            print_comparison(
                f"{label} '{value}': {page.inner_text('.count')}"[:40] + ", ms",
                elapsed_ms,
                *build_limit_arguments(200),
            )


def build_limit_arguments(milliseconds):
    return "the limit", milliseconds, 1, True


if __name__ == "__main__":
    main()
