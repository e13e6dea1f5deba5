"""Open Trivia DB (opentdb.com, CC BY-SA 4.0): its live API, and a snapshot of it."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

import orjson

from driftgauge.cache import get_cache_directory
from driftgauge.errors import Unmeasured, UpstreamFailed

PAGE_SIZE = 50
REQUEST_INTERVAL_SECONDS = 5.2  # the API allows one request per five seconds per address
MAX_ATTEMPTS = 5
ATTRIBUTION = "Questions are from Open Trivia DB (opentdb.com), under CC BY-SA 4.0."
SUCCESS, TOO_FEW, UNKNOWN_TOKEN, TOKEN_EXHAUSTED, RATE_LIMITED = 0, 1, 3, 4, 5

_request_lock = threading.Lock()
_last_request_times: dict[str, float] = {}


class PublishedQuestion(TypedDict):
    """A question as the API returns it, with HTML-encoded text."""

    type: str
    category: str
    difficulty: str
    question: str
    correct_answer: str
    incorrect_answers: list[str]


class ApiReply(TypedDict):
    response_code: int
    results: NotRequired[list[PublishedQuestion]]
    token: NotRequired[str]


def get_snapshot_path() -> Path:
    """Return the path of the snapshot in the cache directory."""
    return get_cache_directory() / "opentdb.json"


def load_snapshot() -> list[PublishedQuestion] | None:
    """Return the questions in the snapshot, or None if there is no snapshot."""
    path = get_snapshot_path()
    return orjson.loads(path.read_bytes())["results"] if path.exists() else None


def save_snapshot(questions: list[PublishedQuestion]) -> Path:
    """Replace the snapshot with `questions`, atomically, and return its path."""
    path = get_snapshot_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_bytes(orjson.dumps({"credit": ATTRIBUTION, "results": questions}))
    return temporary_path.replace(path)


def fetch_distinct_question_pages(
    url: str, max_questions: int
) -> Iterator[list[PublishedQuestion]]:
    """Yield pages of distinct questions from the API at `url`, up to `amount` questions in all.

    Raises:
        UpstreamFailed: The API is unreachable, rejects the request, or repeats questions.
    """
    # A session token prevents duplicates across pages.
    token = _fetch_session_token(url) if max_questions > PAGE_SIZE else None
    page_size, empty_page_count = PAGE_SIZE, 0
    seen: set[bytes] = set()
    while page_size and len(seen) < max_questions:
        page_size = min(page_size, max_questions - len(seen))
        reply = _call_api_with_rate_limit(url, "api.php", amount=page_size, token=token)
        code, page = reply["response_code"], []
        if code in (TOO_FEW, TOKEN_EXHAUSTED):  # the API never returns a partial page
            page_size //= 2
            continue
        if code == UNKNOWN_TOKEN:
            token = _fetch_session_token(url)
        elif code != SUCCESS:
            raise UpstreamFailed(f"Open Trivia DB refused the request with code {code}.")
        for question in reply.get("results", [])[:page_size]:
            if (key := orjson.dumps(question)) not in seen:
                seen.add(key)
                page.append(question)
        empty_page_count = 0 if page else empty_page_count + 1
        if empty_page_count == MAX_ATTEMPTS:
            raise UpstreamFailed(
                f"Open Trivia DB returned no new question in {MAX_ATTEMPTS} pages."
            )
        yield page


def _fetch_session_token(url: str) -> str:
    return str(_call_api_with_rate_limit(url, "api_token.php", command="request").get("token", ""))


def _call_api_with_rate_limit(url: str, endpoint: str, **query: str | int | None) -> ApiReply:
    import requests

    from driftgauge.providers.network import create_requests_session

    for _ in range(MAX_ATTEMPTS):
        with _request_lock:
            next_request_time = _last_request_times.get(url, -1e9) + REQUEST_INTERVAL_SECONDS
            time.sleep(max(0, next_request_time - time.monotonic()))
            try:
                with create_requests_session() as session:
                    response = session.get(
                        f"{url.rstrip('/')}/{endpoint}", params=query, timeout=30
                    )
            except (requests.RequestException, Unmeasured) as error:
                raise UpstreamFailed(
                    f"Open Trivia DB cannot be reached ({type(error).__name__}). "
                    "Use `source: starter`, or set `questions`."
                ) from None
            finally:
                _last_request_times[url] = time.monotonic()
        try:
            reply: ApiReply = response.json()
            if reply["response_code"] != RATE_LIMITED:
                return reply
        except ValueError, KeyError, TypeError:
            continue
    raise UpstreamFailed(
        f"Open Trivia DB is limiting this address or is failing (HTTP {response.status_code}). "
        "`driftgauge fetch opentdb` saves a snapshot that runs can use instead."
    )
