import pytest

from driftgauge.models import caller
from tests.support.fake_vertex import TOKEN_VARIABLE


@pytest.fixture(autouse=True)
def fast_retries_and_vertex_token(monkeypatch):
    monkeypatch.setattr(caller, "FIRST_BACKOFF_SECONDS", 0.002)
    monkeypatch.setenv(TOKEN_VARIABLE, "vertex-token-1234")
