"""Real Apache Flink on loopback: a cluster of several processes, or all of it in one."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request

from tests.harness import programs
from tests.harness.programs import SHORT_LIVED_JVM, flink_classpath
from tests.harness.server import Server, free_port, http, wait_until

_QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
_LOOPBACK = dict.fromkeys(
    (
        *("jobmanager.rpc.address", "jobmanager.bind-host"),
        *("taskmanager.host", "taskmanager.bind-host"),
        *("rest.address", "rest.bind-address"),
        *("sql-gateway.endpoint.rest.address", "sql-gateway.endpoint.rest.bind-address"),
    ),
    "127.0.0.1",
)
_OPENS = [
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.lang", "java.net", "java.nio", "java.time", "java.util", "java.util.concurrent")
]
# What Flink's start scripts would work out.
_TASK_MANAGER = {
    "cpu.cores": 1,
    "memory.framework.heap.size": "128m",
    "memory.framework.off-heap.size": "128m",
    "memory.task.heap.size": "768m",
    "memory.task.off-heap.size": "0m",
    "memory.managed.size": "512m",
    "memory.network.min": "64m",
    "memory.network.max": "64m",
    "memory.jvm-metaspace.size": "256m",
    "memory.jvm-overhead.min": "192m",
    "memory.jvm-overhead.max": "192m",
    "numberOfTaskSlots": 1,
}


def _java(main: str, *options: str, rocksdb: bool = True) -> list[str]:
    flags = ["-Xmx1g", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true", _QUIET, *_OPENS, *options]
    java = programs.require("java")
    return [java, *flags, "-cp", flink_classpath(rocksdb=rocksdb), f"org.apache.flink.{main}"]


def _sql_client(directory: Path, sql: str, *mode: str, rocksdb: bool = True) -> list[str]:
    (directory / "job.sql").write_text(sql)
    client = _java("table.client.SqlClient", *SHORT_LIVED_JVM, rocksdb=rocksdb)
    files = ["-f", str(directory / "job.sql"), "--history", str(directory / "history")]
    return ["env", f"FLINK_CONF_DIR={directory}", *client, *mode, *files]


class LocalJob(Server):
    """One job, run inside Flink's SQL client with its state on the heap: the cheapest real Flink."""

    def __init__(self, directory: Path, sql: str) -> None:
        super().__init__(directory)
        self._sql = sql
        settings = _LOOPBACK | {
            "execution.target": "local",
            "execution.attached": True,
            "table.dml-sync": True,  # or the client would exit, and the job with it
            "restart-strategy.type": "none",
            "parallelism.default": 1,
            "rest.port": free_port(),
            "io.tmp.dirs": str(directory),
            "execution.checkpointing.dir": (directory / "checkpoints").as_uri(),
        }
        (directory / "config.yaml").write_text(json.dumps(settings))

    def start(self) -> None:
        command = _sql_client(self.directory, self._sql, rocksdb=False)
        self._launch(command, lambda: any(self.directory.glob("checkpoints/*/chk-*")))


class TaskManager(Server):
    def __init__(self, directory: Path, cluster: "Flink") -> None:
        super().__init__(directory)
        self._cluster = cluster

    def start(self) -> None:
        command = [
            *_java("runtime.taskexecutor.TaskManagerRunner", *self._cluster.compiler),
            "--configDir",
            str(self._cluster.directory),
        ]
        self._launch([*self._cluster.env, *command], lambda: True)


class Gateway(Server):
    """Plans the SQL client's jobs. A planner that has run before takes a fraction of the time."""

    def __init__(self, directory: Path, settings_folder: Path) -> None:
        super().__init__(directory)
        self.port, self._settings_folder = free_port(), settings_folder
        self.address = f"127.0.0.1:{self.port}"

    def start(self) -> None:
        gateway = _java("table.gateway.SqlGateway", *SHORT_LIVED_JVM)
        command = ["env", f"FLINK_CONF_DIR={self._settings_folder}", *gateway]
        self._launch(command, lambda: http.open(f"http://{self.address}/v1/info", timeout=30).read())


class Flink(Server):
    """The job manager. It starts as many task managers as `parallelism`, of one slot each.

    They are `optimised` as in production only for a benchmark.
    """

    def __init__(
        self,
        directory: Path,
        parallelism: int = 2,
        variables: dict[str, str] | None = None,
        *,
        optimised: bool = False,
    ) -> None:
        super().__init__(directory)
        self.env = ["env", *(f"{name}={value}" for name, value in (variables or {}).items())]
        self.compiler = () if optimised else SHORT_LIVED_JVM
        self._port = free_port()
        self.task_managers = [TaskManager(directory / f"worker-{n}", self) for n in range(parallelism)]
        self._gateway = Gateway(directory / "gateway", directory)
        settings = _LOOPBACK | {
            "sql-gateway.endpoint.rest.port": self._gateway.port,
            "jobmanager.rpc.port": free_port(),
            "rest.port": self._port,
            "parallelism.default": parallelism,
            "io.tmp.dirs": str(directory),
            "state.backend.type": "rocksdb",
            "execution.checkpointing.incremental": True,
            "execution.checkpointing.dir": (directory / "checkpoints").as_uri(),
            "heartbeat.interval": "1 s",
            "heartbeat.timeout": "30 s",
            **{f"taskmanager.{key}": value for key, value in _TASK_MANAGER.items()},
        }
        (directory / "config.yaml").write_text(json.dumps(settings))

    def start(self) -> None:
        command = _java("runtime.entrypoint.StandaloneSessionClusterEntrypoint", *SHORT_LIVED_JVM)
        for worker in self.task_managers:
            worker.start()
        self._launch([*self.env, *command, "--configDir", str(self.directory)], lambda: self.api("overview"))
        self._gateway.start()
        wait_until(
            lambda: self.api("overview")["slots-total"] == len(self.task_managers), 120, "task managers"
        )

    def stop(self) -> None:
        for server in (*self.task_managers, self._gateway):
            server.stop()
        super().stop()

    @contextmanager
    def running(self, sql: str) -> Iterator[str]:
        """Submit a job through Flink's SQL client, as users do, and give its id."""
        client = _sql_client(self.directory, sql, "gateway", "--endpoint", self._gateway.address)
        done = subprocess.run(client, capture_output=True, text=True)
        assert "Job ID: " in done.stdout, done.stdout.rpartition("[ERROR]")[2][:3000] + done.stderr[-3000:]
        job = done.stdout.partition("Job ID: ")[2][:32]
        try:
            yield job
        except AssertionError as error:
            for failure in self.api(f"jobs/{job}/exceptions")["exceptionHistory"]["entries"][-2:]:
                error.add_note(failure["stacktrace"][:3000])
            raise
        finally:
            if self.api(f"jobs/{job}")["state"] != "FINISHED":
                self.api(f"jobs/{job}", method="PATCH")
                # If its broker went first, aborting its transaction would take the task manager down.
                wait_until(lambda: self.api(f"jobs/{job}")["state"] in ("CANCELED", "FAILED"), 90, "the job")

    def stop_with_savepoint(self, job: str) -> str:
        request = {"targetDirectory": (self.directory / "savepoints").as_uri()}
        trigger = self.api(f"jobs/{job}/stop", "POST", request)["request-id"]
        done = wait_until(lambda: self.api(f"jobs/{job}/savepoints/{trigger}").get("operation"), 120)
        return str(done["location"])

    def checkpoints(self, job: str) -> dict[str, int]:
        """How many have `completed`, and how often one was `restored`."""
        return dict(self.api(f"jobs/{job}/checkpoints")["counts"])

    def api(self, path: str, method: str = "GET", body: Any = None) -> Any:
        data = body and json.dumps(body).encode()
        request = Request(
            f"http://127.0.0.1:{self._port}/{path}", data, {"Content-Type": "application/json"}, method=method
        )
        with http.open(request, timeout=30) as response:
            return json.load(response)
