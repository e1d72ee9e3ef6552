"""`--ray`, on real Ray. Every node is on this machine's loopback, and reports to nobody."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files
from w2vcli.distributed import cluster, connection
from w2vcli.distributed.cluster import RayReplicas
from w2vcli.storage.directory import find_checkpoint

SETTINGS = {"epochs": 6, "dim": 20, "spelling": False}
NODE = {"num_cpus": 1, "resources": {"TPU": 0}, "include_dashboard": False}
FAST_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_failure_threshold": 5,
}


@pytest.fixture(autouse=True)
def corpus(workspace):
    return planted.write_topic_corpus(Path("corpus.txt"), count=4000)


@pytest.fixture
def two_nodes():
    with ExitStack() as stack:
        connection.apply_private_settings(stack)
        # A developer's own cluster stays the default one.
        stack.enter_context(patch("ray._private.utils.write_ray_address"))
        stack.enter_context(patch("ray._common.utils.reset_ray_address"))
        nodes = Cluster()
        stack.callback(nodes.shutdown)
        temp_directory = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        nodes.add_node(**NODE, temp_dir=temp_directory, _system_config=FAST_HEALTH_CHECKS)
        nodes.add_node(**NODE)
        yield nodes


def list_worker_processes():
    processes = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            processes += [process] * process.cmdline()[0].startswith("ray::Worker") if process.cmdline() else []
    return processes


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_lost_workers_and_a_lost_node_change_nothing(corpus, two_nodes, monkeypatch, capsys):
    w2vcli.train(corpus, "threads", repeatable=True, threads=2, **SETTINGS)

    def lose_node():
        running = list_worker_processes()
        two_nodes.remove_node(*two_nodes.worker_nodes, allow_graceful=False)
        wait_until(lambda: not all(map(is_alive, running)))  # its worker could otherwise finish so short a run

    faults = {
        3: lambda: list_worker_processes()[0].kill(),
        7: lambda: [worker.kill() for worker in list_worker_processes()],
        12: lose_node,
    }
    run, get, rounds = RayReplicas._run_round, ray.get, []

    def run_with_fault(self, round):
        rounds.append(round.chunks.start)
        fault = faults.pop(len(rounds), None)

        def get_then_fail(references, **options):  # the changes are on their way, and not yet applied
            monkeypatch.setattr(ray, "get", get)
            return (get(references), fault())[0]

        monkeypatch.setattr(ray, "get", get_then_fail if fault else get)
        run(self, round)
        if len(rounds) == 5:
            self.take_snapshot()  # as for a checkpoint

    monkeypatch.setattr(RayReplicas, "_run_round", run_with_fault)
    w2vcli.train(corpus, ray=two_nodes.address, repeatable=True, **SETTINGS)
    assert read_model_files() == read_model_files("threads")
    assert not faults
    assert capsys.readouterr().err.count("worker was lost") >= 3
    assert len(rounds) - len(set(rounds)) <= 5  # one for each fault, and those since the snapshot when all died
    wait_until(lambda: not list_worker_processes())


def test_a_frozen_worker_is_replaced_and_a_slow_one_is_not(corpus, monkeypatch, capsys):
    w2vcli.train(corpus, "threads", repeatable=True, threads=2, **SETTINGS)
    monkeypatch.setattr(cluster, "HEARTBEAT_INTERVAL_SECONDS", 0.3)
    run_round, frozen_workers, rounds = RayReplicas._run_round, [], []
    watchdog = threading.Timer(60, lambda: frozen_workers[0].resume())  # makes a regression fail instead of hang

    def run_round_with_fault(self, round):
        rounds.append(round)
        if len(rounds) == 2:  # busy for longer than the timeout
            self._actors[0].__ray_call__.remote(lambda worker: time.sleep(5))
        if len(rounds) == 4:
            assert "heartbeat" not in capsys.readouterr().err
            frozen_workers.append(list_worker_processes()[0])
            frozen_workers[0].suspend()
            watchdog.start()
        run_round(self, round)

    monkeypatch.setattr(RayReplicas, "_run_round", run_round_with_fault)
    w2vcli.train(corpus, ray="local", workers=2, repeatable=True, **SETTINGS)
    watchdog.cancel()
    assert capsys.readouterr().err.count("sent no heartbeat") == 1
    assert read_model_files() == read_model_files("threads")
    wait_until(lambda: not is_alive(frozen_workers[0]))


def test_the_working_directory_is_not_uploaded_under_uv_run(two_nodes):
    Path(".env").write_text("PASSWORD=secret")
    Path("driver.py").write_text(f"""
import ray, w2vcli
from ray.experimental.internal_kv import _internal_kv_list
from w2vcli.distributed.connection import connect_to_ray
with connect_to_ray("{two_nodes.address}", 0):
    print(_internal_kv_list("gcs://"), dict(ray.get_runtime_context().runtime_env))
""")
    # Ray looks for an ancestor process whose arguments start with `uv run`. Here that is a shell with a script `run`.
    Path("run").write_text(f"'{sys.executable}' driver.py; exit $?")
    result = subprocess.run(["uv", "run"], executable="/bin/sh", capture_output=True, text=True, timeout=90)
    assert result.stdout == "[] {}\n", result.stderr


def test_authentication_errors_say_how_to_supply_the_token(two_nodes):
    environment = os.environ | {"HOME": os.getcwd()}
    token = environment.pop("RAY_AUTH_TOKEN")
    script = f"""
from w2vcli.errors import W2VError
from w2vcli.distributed.connection import connect_to_ray
try:
    with connect_to_ray("{two_nodes.address}", 0):
        print("connected")
except W2VError as error:
    print(error)
"""

    def connect(**variables):
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True, timeout=90).stdout

    for variables in {}, {"RAY_AUTH_TOKEN": "0" * 64}:
        message = connect(**variables)
        assert "authentication failed" in message
        assert "~/.ray/auth_token" in message
    Path(".ray").mkdir(exist_ok=True)
    Path(".ray/auth_token").write_text(token)
    assert connect() == "connected\n"


@pytest.mark.parametrize(
    "name",
    [
        "ray._private.node.Node.start_api_server",
        "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV",
        "ray._raylet.AuthenticationTokenLoader",
    ],
)
def test_a_ray_version_without_a_patched_name_is_rejected_before_it_starts(w2v, monkeypatch, name):
    monkeypatch.delattr(name)
    monkeypatch.setattr(ray, "init", lambda *args, **options: pytest.fail("Ray was started"))
    message = w2v("train corpus.txt --ray local", status=1).stderr
    assert f"Ray {ray.__version__} is not supported" in message
    assert name in message


def test_insufficient_cluster_resources_are_reported(w2v, two_nodes, monkeypatch):
    train = f"train corpus.txt --ray {two_nodes.address}"
    assert "resources for 2 of 3 workers" in w2v(f"{train} --workers 3", status=1).stderr
    assert "resources for 0 of 1 workers with --threads 1 and a GPU" in w2v(f"{train} --engine gpu", status=1).stderr
    monkeypatch.setattr(cluster, "__version__", "9.9")
    assert f"A Ray worker has w2v {w2vcli.__version__}" in w2v(train, status=1).stderr
    wait_until(lambda: not list_worker_processes())
    with connection.connect_to_ray(two_nodes.address, 0):  # a program's own connection, with the cluster's CPUs taken
        ray.get(ray.util.placement_group([{"CPU": 1}] * 2).ready())
        monkeypatch.setattr(cluster, "STARTUP_TIMEOUT_SECONDS", 1)
        assert "could not schedule 2 workers" in w2v("train corpus.txt --ray auto", status=1).stderr
        assert ray.is_initialized()


@pytest.mark.parametrize("is_silent", [False, True])
def test_an_unreachable_cluster_is_a_prompt_error(corpus, is_silent):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        command = f"-m w2vcli train corpus.txt --quiet --ray 127.0.0.1:{port.getsockname()[1]}"
        result = subprocess.run([sys.executable, *command.split()], capture_output=True, text=True, timeout=60)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert "Could not join Ray at 127.0.0.1" in result.stderr


def test_a_private_ray_stays_on_loopback_and_dies_with_its_driver_whose_run_resumes(w2v, corpus):
    flags = "--epochs 40 --dim 20 --no-spelling"
    w2v(f"train corpus.txt -m threads --repeatable --threads 2 {flags}")
    command = f"-m w2vcli train corpus.txt --ray local --workers 2 --threads 1 --checkpoint-every 0.001 {flags}"
    with subprocess.Popen([sys.executable, *command.split()]) as driver:
        wait_until(lambda: driver.poll() is not None or find_checkpoint(MODEL))
        driver.send_signal(signal.SIGSTOP)
        descendants = psutil.Process(driver.pid).children(recursive=True)
        sockets = [
            endpoint for process in (psutil.Process(driver.pid), *descendants) for endpoint in process.net_connections()
        ]
        commands = " ".join(word for process in descendants for word in process.cmdline())
        agents = [process for process in descendants if process.name().endswith("Agent")]
        driver.kill()
    assert {
        address.ip.removeprefix("::ffff:")
        for endpoint in sockets
        for address in (endpoint.laddr, endpoint.raddr)
        if address
    } == {"127.0.0.1"}
    assert "dashboard.py" not in commands
    assert "--minimal" in commands
    for agent in agents:  # by themselves, Ray's two agents first spend a minute trying to report the death
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    wait_until(lambda: not any(map(is_alive, descendants)))
    shutil.rmtree(re.search(r"/tmp/w2v-ray-\w+", commands)[0])  # its logs
    w2v("train --resume --ray local --checkpoint-every 100")
    assert read_model_files()["model.weights.h5"] == read_model_files("threads")["model.weights.h5"]
    assert not ray.is_initialized()
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_workers_with_several_threads_find_the_topics(corpus):
    assert w2vcli.train(corpus, ray="local", workers=2, threads=2, **SETTINGS).threads == 4
    assert planted.compute_topic_purity(MODEL) > 0.95
