"""The HTML report, the home page and the API reference, in a real browser."""

import json
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from driftgauge_client import load_reports
from tests.reports.samples import (
    AGENT_CASE,
    JUDGED_REPORT_NAME,
    LONG_PREAMBLE,
    MARKUP_TEXT,
    TEMPLATES,
)
from tests.support.servers import require_program
from tests.support.trivia_questions import build_sum_questions


@pytest.fixture
def report_page(browser, render, tmp_path, stack):
    """A function that opens samples as a page. Any console output or request fails the test."""
    errors = []

    def open_page(*names, body=None, **options):
        file = tmp_path / "report.html"
        file.write_text(render("html", *names, **(body or {})), "utf-8")
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.on(
            "request", lambda request: request.url == file.as_uri() or errors.append(request.url)
        )
        page.goto(file.as_uri())
        return page

    yield open_page
    assert not errors


def get_match_count(page):
    return int(page.locator(".count").first.inner_text().split()[0])


def list_case_ids(page):
    while (more := page.get_by_role("button", name="Show more")).is_visible():
        more.click()
    return page.locator(".case .id").all_inner_texts()


def open_case(page, text):
    page.get_by_label("Search").fill(text)
    page.locator(".case > summary").first.click()
    return page.locator(".case[open]")


def test_search_filters_and_sorting_cover_all_cases(report_page):
    page = report_page("support")
    assert len({*list_case_ids(page)}) == 300
    page.get_by_label("Search").fill("ORDER 1299")
    assert list_case_ids(page) == ["order-1299"]
    page.get_by_label("Search").fill("in short, you can return it within 14")
    assert list_case_ids(page) == ["order-1033"]
    page.get_by_label("Search").clear()
    page.get_by_label("Show").select_option("Worse than the baseline")
    page.get_by_label("Scorer").select_option("correct")
    assert get_match_count(page) == 80
    page.get_by_label("Show").select_option("Failing")
    page.get_by_label("Group").select_option("refunds")
    assert get_match_count(page) == 60
    page.get_by_label("Show").select_option("All")
    page.get_by_label("Scorer").select_option("words")
    orders = []
    for order in ("Best first", "Worst first", "As in the test"):
        page.get_by_label("Sort").select_option(order)
        orders.append(list_case_ids(page).index("order-1033"))
    assert orders == [99, 0, 11]


def test_failed_rule_links_to_its_failing_cases(report_page, samples):
    page, items = report_page("support"), samples[1]["support"]["items"]
    wrong = {item["id"] for item in items if not item["scores"]["correct"]}
    shipping = {item["id"] for item in items if item["group"] == "shipping"}
    wordy = {item["id"] for item in items if item["scores"]["words"] > 12}
    links = page.locator("header a[data-shortlist^='rule-']").all()
    for link, expected in zip(links, [wrong, wrong & shipping, wordy], strict=True):
        page.get_by_label("Search").fill("a search that a link must clear")
        link.click()
        assert expected and {*list_case_ids(page)} == expected


def test_unscored_filter_shows_reason(report_page, samples):
    partial = samples[0].evaluate("trivia", model="worse", amount=5, budget={"max_calls": 3})
    page = report_page(body={"reports": [partial]})
    page.get_by_label("Show").select_option("Unscored")
    assert get_match_count(page) == 2 and "unscored: budget" in open_case(page, "").inner_text()


def test_baseline_diff_shows_both_outputs(report_page):
    page = report_page("support")
    case = open_case(page, "order-1000")
    before, now = (case.locator(f".{side} .text").inner_text() for side in ("before", "after"))
    assert before == "Thanks for getting in touch: you can return it within 30 days."
    assert now == "Unfortunately our policy says you can return it within 14 days."
    assert case.locator("ins").all_inner_texts() == ["Unfortunately our policy says", "14"]
    case = open_case(page, "order-1033")
    assert case.locator(".before .text").inner_text().startswith(LONG_PREAMBLE)
    assert case.locator("del, ins").all_inner_texts() == ["30", "14"]


def test_candidates_render_side_by_side_with_prompts(report_page, samples):
    page, report = report_page("prompts"), samples[1]["prompts"]
    assert report["conclusion"] in page.inner_text("header")
    assert page.locator(".prompts .text").all_inner_texts() == [*TEMPLATES.values()][::-1]
    names = [candidate["name"] for candidate in report["candidates"]]
    cost = page.locator("figure", has_text="Quality against cost")
    assert {*cost.locator("text.name").all_text_contents()} == {*names}
    page.get_by_label("Show").select_option("Candidates differ")
    answers = open_case(page, "").locator(".answer")
    assert answers.locator("h4").all_inner_texts() == names
    assert len({answer.bounding_box()["y"] for answer in answers.all()}) == 1
    assert len({*answers.locator(".passages .text").all_inner_texts()}) == 2


def test_reports_with_equal_signatures_are_ranked(report_page, samples):
    app, request = samples[0], {"questions": build_sum_questions(40)}
    reports = {name: app.evaluate("trivia", model=name, **request) for name in ("worse", "quiz")}
    page = report_page(body={"reports": reports})
    assert "quiz is best on accuracy, at 0.750." in page.inner_text("header")
    page.locator(".case > summary").first.click()
    assert page.locator(".case[open] h4").all_inner_texts() == ["quiz", "worse"]


def test_confusion_matrix_and_class_rule_link(report_page):
    page = report_page("triage")
    rows = [row.split("\t") for row in page.locator(".matrix tbody tr").all_inner_texts()]
    assert rows == [["refunds", *"6030"], ["shipping", *"0800"], ["billing", *"0051"]]
    page.locator("header a[data-shortlist]").click()
    assert get_match_count(page) == 3


def test_expanded_case_shows_all_passages(report_page):
    case = open_case(report_page(JUDGED_REPORT_NAME), "friday")
    labels = ["System", "User", "Assistant", "User", "Reference", "Context 1", "Tool call"]
    assert case.locator(".label").all_inner_texts() == [*labels, "Result of trains", "Assistant"]
    for text in (
        'trains({"to": "Oslo"})',
        AGENT_CASE["reference"],
        *AGENT_CASE["contexts"],
        "It reads well.",
    ):
        assert text in case.inner_text()


@pytest.mark.parametrize(
    "name, search, texts",
    [
        ("quiz", "What is 7 plus", ["What is 7 plus 1?", "Reference", ". 8", "read as"]),
        ("summaries", "typo", ["Original input", "Changed input", "Original's output"]),
        ("passages", "context_order", ["What changed", "Input", "Context 2", "This output"]),
        ("load", "m32#1", ["32 rules; a text of 64 different words", "→", "The right answer"]),
        ("duel", "Q7", ["Answer a", "A longer one.", "with b shown first", "It is clearer."]),
    ],
)
def test_each_kind_shows_its_input(report_page, name, search, texts):
    case_text = open_case(report_page(name), search).inner_text()
    assert [text for text in texts if text not in case_text] == []


def test_downloaded_ratings_yield_corrected_mean(report_page, samples):
    app, reports = samples
    unrated = [
        {k: v for k, v in item.items() if k != "human"}
        for item in reports[JUDGED_REPORT_NAME]["items"]
    ]
    page = report_page(body={"reports": [{**reports[JUDGED_REPORT_NAME], "items": unrated}]})
    page.get_by_text("Rate a random sample").click()
    sheet_texts = []
    for rating in (1, 2, 5, 4, 3):
        assert page.get_by_role("button", name="Next").is_disabled()
        sheet_texts.append(page.locator(".sheet").inner_text())
        assert "It reads well" not in sheet_texts[-1]
        page.get_by_role("radio").nth(rating - 1).check()
        page.get_by_role("button", name="Next").click()
    page.reload()
    page.get_by_text("Rate a random sample").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download ratings").click()
    cases = [*map(json.loads, download.value.path().read_bytes().splitlines())]
    rated = [case for case in cases if "human" in case]
    assert [case["id"] for case in rated] != [case["id"] for case in cases[:5]]
    for case in rated:
        assert (
            case.get("input", "Friday")
            in sheet_texts[(1, 2, 5, 4, 3).index(case["human"]["helpful"])]
        )
    scorers = [{"type": "g_eval", "name": "helpful", "criteria": "Helpful.", "steps": ["Read."]}]
    rerun = app.evaluate(
        "cases", judge="judge", cases=cases, scorers=scorers, resume=reports[JUDGED_REPORT_NAME]
    )
    assert rerun["usage"]["calls"] == 0
    mean = rerun["agreement"]["helpful"]["corrected_mean"]
    assert (mean["rated"], mean["n"]) == (5, 31) and mean["value"] is not None
    for field in ("id", "unit", "output", "messages", "output_messages", "contexts", "reference"):
        assert [i.get(field) for i in rerun["items"]] == [i.get(field) for i in unrated]


def test_downloaded_pairwise_ratings_are_valid_cases(report_page, samples):
    page = report_page("duel")
    page.get_by_text("Rate a random sample").click()
    page.get_by_label("A tie").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download ratings").click()
    cases = [*map(json.loads, download.value.path().read_bytes().splitlines())]
    rerun = samples[0].evaluate("pairwise", judge="judge", cases=cases)
    assert [item["human"] for item in rerun["items"]].count("tie") == 1


def test_markup_in_user_text_is_escaped(report_page, samples):
    text = f"{MARKUP_TEXT} <!--<script> \u202e"
    case = dict.fromkeys(["id", "input", "output", "reference", "group"], text)
    scorers = [{"type": "exact", "name": name} for name in (text, "__proto__")]
    report = samples[0].evaluate("cases", cases=[case, {**case, "id": "2"}], scorers=scorers)
    page = report_page(body={"reports": {text: report}, "title": text, "errors": {"lost": text}})
    page.get_by_label("Scorer").select_option(index=1)
    case_text = open_case(page, "onerror").inner_text()
    assert '<img src=x onerror="document.title=1"></script>' in case_text
    assert r"\x00\x1b[2J" in case_text and r"\u202e" in case_text
    assert page.locator("img, iframe").count() == 0 and "onerror" in page.title()
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_large_page_preserves_non_ascii_text(report_page, samples):
    cases = [{"id": n, "output": "word " * 190_000 + f"Zoë 東京 🙂 {n}"} for n in range(5)]
    report = samples[0].evaluate("cases", cases=cases, scorers=[{"type": "length"}])
    page = report_page(body={"reports": [report]})
    page.get_by_label("Search").fill("zoë 東京 🙂 3")
    assert list_case_ids(page) == ["3"]


def test_verdict_and_tables_render_without_javascript(report_page):
    page = report_page(java_script_enabled=False)
    text = page.inner_text("body")
    assert page.title().startswith("FAIL") and page.locator("time").count() == 1
    for expected_text in (
        "At least one rule or guard failed.",
        "When will order 1001 arrive?",
        "Harm beyond the model's own noise comes from context_order (",
        "The worst context_order: passages in the order",
        "The commonest mistake is “billing” for “refunds”, in 3 cases.",
        "Its capacity is about",
    ):
        assert expected_text in text
    assert "None" not in text
    for figure in page.locator("figure").all():
        assert figure.locator(".key").inner_text().strip() and figure.locator("figcaption").count()


def test_first_release_reports_render_all_items_and_descriptions(report_page):
    saved = load_reports(Path(__file__).with_name("format-1.json"))
    page = report_page(body={"reports": saved})
    for name, report in saved.items():
        section = page.locator(
            "main > section", has=page.locator("h2", has_text=re.compile(f"^{name} "))
        )
        assert section.locator(".case").count() == len(report["items"])
        assert all(section.locator(".preview:nth-child(2)").all_inner_texts())
        for metric in report["metrics"]:
            assert section.locator(f"td > b:text-is('{metric}') + small").first.inner_text()


def test_case_opens_by_keyboard(report_page):
    page = report_page("support")
    for key in ("Tab", "Enter", "Tab"):  # follows the first rule's link
        page.keyboard.press(key)
    page.keyboard.type("1003")
    for key in (*["Tab"] * 5, "Enter"):
        page.keyboard.press(key)
    assert "Can I still return order 1003?" in page.locator(".case[open] .whole").inner_text()


def find_accessibility_violations(page):
    violations = Axe().run(page).response["violations"]
    serious = (
        violation for violation in violations if violation["impact"] in ("serious", "critical")
    )
    return [(violation["id"], violation["nodes"][0]["html"]) for violation in serious]


@pytest.mark.parametrize("scheme, width", [("light", 1280), ("dark", 360)])
def test_page_fits_viewport_without_accessibility_violations(report_page, scheme, width):
    page = report_page(
        color_scheme=scheme, viewport={"width": width, "height": 700}, bypass_csp=True
    )
    # Keep one case per list, so that axe runs quickly.
    page.evaluate("document.querySelectorAll('.case + .case').forEach((line) => line.remove())")
    page.evaluate(
        "document.querySelectorAll('.case > *, .rating > summary').forEach((s) => s.click())"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert find_accessibility_violations(page) == []


def test_scripts_pass_strict_type_check(tmp_path):
    command = [
        require_program("npm"),
        "exec",
        "--yes",
        "--package",
        "typescript@5",
        "--",
        "tsc",
        "--project",
    ]
    directory = files("driftgauge.reports.page")
    process = subprocess.run(
        [*command, str(directory)], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


def test_home_page_links_to_offline_api_reference(gunicorn, browser, stack):
    server, fetched = gunicorn(), []
    page = stack.enter_context(browser.new_context()).new_page()
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(server.url)
    assert find_accessibility_violations(page) == []
    page.get_by_text("Open the API's reference").click()
    page.get_by_text("/healthz").click()
    page.get_by_text("Execute").click()
    page.locator(".live-responses-table").get_by_text('"ok"').wait_for()
    assert all(url.startswith((server.url, "data:")) for url in fetched)


def test_expected_tools_and_contexts_round_trip_through_ratings(report_page, samples):
    app, _ = samples
    call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"beds": 2}'}}
    case = {
        "input": "Book a bed.",
        "output": [{"role": "assistant", "content": "Done.", "tool_calls": [call]}],
        "expected_tools": [{"name": "book"}, {"name": "pay", "arguments": {"euros": 30}}],
        "contexts": ["The hut is open."],
        "reference_contexts": ["A bed costs 30."],
    }
    scorers = [{"type": "tool_calls"}, {"type": "retrieval"}]
    report = app.evaluate("cases", cases=[case], scorers=scorers)
    page = report_page(body={"reports": [report]})
    page.get_by_text("Rate a random sample").click()
    sheet = page.locator(".sheet").inner_text()
    assert 'pay({"euros":30})' in sheet and "A bed costs 30." in sheet
    for question in page.locator(".sheet fieldset").all():
        question.get_by_role("radio").first.check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download ratings").click()
    rated = json.loads(download.value.path().read_bytes())
    [before], [after] = (
        report["items"],
        app.evaluate("cases", cases=[rated], scorers=scorers)["items"],
    )
    assert (after["fingerprint"], after["scores"]) == (before["fingerprint"], before["scores"])
