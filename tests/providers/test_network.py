"""Proxies and certificates, from the environment."""

import json
import ssl
import subprocess
import threading

import pytest
from flask import Flask
from werkzeug.serving import make_server

from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import FakeApp, FakeVertex
from tests.support.servers import require_program

REQUEST = {"model": "m", "cases": [{"input": "Hi"}], "scorers": [{"type": "length"}]}
ROUTES = [(FakeOpenAI, {}), (FakeOpenAI, {"api_version": "1"}), (FakeVertex, {}), (FakeApp, {})]


@pytest.mark.parametrize(("server", "settings"), ROUTES)
@pytest.mark.parametrize(
    ("environment", "proxied"),
    [
        ({"HTTP_PROXY": "http://{}", "NO_PROXY": "127.0.0.0/8"}, False),
        ({"ALL_PROXY": "http://{}"}, True),
        ({"http_proxy": "{}"}, True),
    ],
)
def test_proxy_selection_matches_requests(
    stack, serve, monkeypatch, server, settings, environment, proxied
):
    proxy, upstream = stack.enter_context(server()), stack.enter_context(server())
    for name, value in environment.items():
        monkeypatch.setenv(name, value.format(f"127.0.0.1:{proxy.port}"))
    serve(models={"m": upstream.build_config(**settings)}).evaluate("cases", **REQUEST)
    assert (proxy.calls, upstream.calls) == (proxied, not proxied)


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    """The URL, certificate path and key path of a self-signed HTTPS server."""
    directory = tmp_path_factory.mktemp("tls")
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    question = {"question": "Is it?", "correct_answer": "True", "incorrect_answers": ["False"]}
    response_body = {
        "access_token": "fresh",
        "expires_in": 3600,
        "choices": [{"message": {"content": "A"}}],
        "candidates": [{"content": {"parts": [{"text": "A"}]}}],
        "response_code": 0,
        "results": [question | {"type": "boolean", "difficulty": "easy", "category": "Art"}],
    }
    app = Flask(__name__)
    app.route("/<path:path>", methods=["GET", "POST"])(lambda path: response_body)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"https://127.0.0.1:{server.port}", certificate, key
    server.shutdown()


@pytest.mark.parametrize("route", [{}, {"api_version": "1"}])
def test_certificate_is_trusted_only_with_ssl_cert_file(tls_server, serve, monkeypatch, route):
    url, certificate, _ = tls_server
    models = {"m": {"provider": "openai", "model": "x", "base_url": url, "max_retries": 0, **route}}
    assert "connection" in serve(models=models).evaluate("cases", 502, **REQUEST)["detail"]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert serve(models=models).evaluate("cases", **REQUEST)["counts"]["scored"] == 1


def test_google_credentials_use_the_certificate(tls_server, serve, fake, monkeypatch, tmp_path):
    url, certificate, key = tls_server
    account = {"type": "service_account", "client_email": "a@example.com", "project_id": "p"}
    account |= {"private_key": key.read_text(), "token_uri": f"{url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    # Route any further google-auth request to a local proxy that rejects it.
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{fake(FakeReply(status=403)).port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    app = serve(models={"m": {"provider": "vertex", "model": "gemini-x", "base_url": url}})
    assert app.evaluate("cases", **REQUEST)["counts"]["scored"] == 1


def test_open_trivia_db_uses_the_certificate(tls_server, serve, fake, monkeypatch, tmp_path):
    url, certificate, _ = tls_server
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("DRIFTGAUGE_CACHE_DIR", str(tmp_path))
    app = serve(models={"m": fake("A")}, opentdb_url=url)
    assert app.evaluate("trivia", model="m", source="opentdb", amount=1)["counts"]["scored"] == 1
