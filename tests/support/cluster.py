"""Real Redis, workers and nginx on loopback, for tests and benchmarks."""

import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.servers import Command, Gunicorn, find_free_port, require_program, wait_until

ASYNC_HEADERS = {"Prefer": "respond-async"}
PASSWORD = "correct-horse"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    """A server process whose port and data directory persist across restarts."""

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="driftgauge-test-"))
        self.port = find_free_port()
        self.start()
        return self

    def start(self):
        self.process = subprocess.Popen(self.build_command(), stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)


class Redis(Daemon):
    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def build_command(self):
        options = {"bind": "127.0.0.1", "port": self.port, "dir": self.directory}
        options |= {"appendonly": "yes", "requirepass": PASSWORD}
        return [
            require_program("redis-server"),
            *(a for k, v in options.items() for a in (f"--{k}", str(v))),
        ]


class Nginx(Daemon):
    def __init__(self, ports):
        self.servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def build_command(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.directory / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; client_max_body_size 64m; {temporary}
                upstream driftgauge {{ {self.servers} }}
                server {{
                    listen 127.0.0.1:{self.port};
                    location / {{ proxy_pass http://driftgauge; proxy_set_header Host $host; }}
                }}
            }}""")
        return [require_program("nginx"), "-p", self.directory, "-c", "nginx.conf", "-e", "errors"]


class Worker(Command):
    def has_logged_ready(self):
        assert self.process.poll() is None, self.read_logs()
        return '"event":"ready"' in self.read_logs()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()


class Replica(Gunicorn):
    def submit(self, kind, headers=(), **body):
        headers = {**ASYNC_HEADERS, **dict(headers)}
        return self.post_expecting(f"/v1/evaluations/{kind}", body, 202, headers=headers)["id"]

    def job(self, id):
        reply = self.get(f"/v1/jobs/{id}")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def wait_for_job(self, id, seconds=120):
        """Return the job once it is neither queued nor running."""

        def get_finished_job():
            job = self.job(id)
            return job["status"] not in ("queued", "running") and job

        return wait_until(get_finished_job, seconds)

    def evaluate_as_job(self, kind, **body):
        """Run an evaluation as a job, assert that it succeeds, and return its report."""
        job = self.wait_for_job(self.submit(kind, **body))
        assert job["status"] == "done", job
        return job["report"]


class Cluster(ExitStack):
    """One Redis server, plus replicas and workers on demand, all with one configuration."""

    def __init__(self, **config):
        super().__init__()
        self.config = config

    def __enter__(self):
        self.redis = self.enter_context(Redis())
        self.env = {"DRIFTGAUGE_REDIS_URL": self.redis.url}
        return self

    def start_replica(self, *arguments, **env):
        return self.enter_context(Replica(self.config, arguments, self.env | env))

    def start_workers(self, count, *arguments):
        command = ["worker", "--grace", "1", *arguments]
        started = [self.enter_context(Worker(self.config, command, self.env)) for _ in range(count)]
        wait_until(lambda: all(worker.has_logged_ready() for worker in started))
        return started
