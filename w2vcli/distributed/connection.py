"""Join the user's Ray cluster or start a private one, and count the workers that it can run."""

import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import DEFAULT, patch

import ray
from ray.exceptions import AuthenticationError

from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option

_TESTED_RAY_VERSION = "2.61"
_QUIET_OPTIONS: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_NO_TPU = {"TPU": 0.0}  # on finding one, Ray would ask a metadata server about it


@contextmanager
def connect_to_ray(address: str, local_cpus: int) -> Iterator[None]:
    """Connect to `address`; `local` starts a private cluster with `local_cpus`. An existing connection is kept."""
    if ray.is_initialized():
        if address != "auto" and address != ray.get_runtime_context().gcs_address:
            raise UsageError(
                "This program is already connected to Ray.", t"Pass {Option('ray', 'auto')} to train on that cluster."
            )
        yield
        return
    with ExitStack() as stack:
        # Otherwise Ray finds this machine's address by opening a socket towards a public DNS server.
        _patch_private(stack, "ray_constants.ENABLE_RAY_CLUSTER", False)
        # Otherwise, under `uv run`, Ray uploads the working directory, with any corpus and secrets in it.
        _patch_private(stack, "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        _patch_private(stack, "utils.set_sigterm_handler")  # it would outlast the run
        _patch_private(stack, "worker.print_to_stdstream")  # a dead node's log would fill standard output
        if address == "local":
            _start_private_cluster(stack, local_cpus)
        else:
            _join_cluster(stack, address)
        yield


def apply_private_settings(stack: ExitStack) -> None:
    """Until `stack` closes, Ray nodes started from this process use loopback only and send no telemetry."""
    variables = {
        # Every process binds to loopback, and probes for no address.
        _resolve_private("ray._private.ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR"): "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code through it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    stack.callback(_reread_settings)
    stack.enter_context(patch.dict(os.environ, variables))
    _reread_settings()
    _patch_private(stack, "ray_constants.ENABLE_RAY_CLUSTER", False)
    # No option stops the dashboard's process, which asks clouds' metadata servers where it is even with reports off.
    for process in "api_server", "monitor", "log_monitor":
        _patch_private(stack, f"node.Node.start_{process}")
    # A node cannot start without the dashboard's agent. Where the dashboard's packages seem absent, it opens no port.
    _patch_private(stack, "utils.get_dashboard_dependency_error", ImportError)


def _resolve_private(name: str) -> Any:
    """Return the Ray object with the dotted `name`. Private names can change in any release, so all use goes here.

    Raises:
        W2VError: The installed Ray lacks it. Continuing could upload files or contact a cloud metadata server.
    """
    try:
        return resolve_name(name)
    except (AttributeError, ImportError) as error:
        raise W2VError(
            f"Ray {ray.__version__} is not supported: it has no {name}.",
            f"Upgrade w2v, or run `pip install 'ray=={_TESTED_RAY_VERSION}.*'` on every machine.",
        ) from error


def _patch_private(stack: ExitStack, name: str, value: Any = DEFAULT) -> None:
    """Replace `ray._private.NAME` with `value`, or by default with a no-op, until `stack` closes."""
    _resolve_private(target := f"ray._private.{name}")
    stack.enter_context(patch(target, value))


def _reread_settings() -> None:
    """Ray reads its environment only once in a process, which may use another cluster before or after this one."""
    _resolve_private("ray._raylet.Config.initialize")("")
    token_loader = _resolve_private("ray._raylet.AuthenticationTokenLoader.instance")()
    _resolve_private("ray._raylet.AuthenticationTokenLoader.reset_cache")(token_loader)


def _start_private_cluster(stack: ExitStack, cpus: int) -> None:
    apply_private_settings(stack)
    temp_directory = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="w2v-ray-", dir="/tmp", ignore_cleanup_errors=True)
    )
    stack.callback(ray.shutdown)
    # Its processes inherit this mask, and so outlive a closed terminal for long enough to give a checkpoint.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        ray.init(
            "local",
            num_cpus=cpus,
            resources=_NO_TPU,
            include_dashboard=False,
            _temp_dir=temp_directory,
            **_QUIET_OPTIONS,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _join_cluster(stack: ExitStack, address: str) -> None:
    _patch_private(stack, "ray_constants.NUM_REDIS_GET_RETRIES", 3)
    stack.callback(ray.shutdown)
    try:
        ray.init(address, **_QUIET_OPTIONS)
    except AuthenticationError as error:
        raise W2VError(
            f"Could not join Ray at {address}: authentication failed.",
            "Copy the output of `ray get-auth-token` on the "
            "head node to ~/.ray/auth_token, or set RAY_AUTH_TOKEN to it. If the cluster was started with "
            "RAY_AUTH_MODE=disabled, set that here too.",
        ) from error
    except Exception as error:  # Ray raises many kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise W2VError(
            f"Could not join Ray at {address} ({cause}).",
            "Run w2v on one of the cluster's machines, and pass the HOST:PORT that `ray start --head` printed.",
        ) from error


def count_worker_slots(threads: int, needs_gpu: bool) -> int:
    """Return how many workers of `threads` CPUs fit on the cluster's live nodes, ignoring other jobs."""
    return sum(min(cpus // threads, gpus) if needs_gpu else cpus // threads for cpus, gpus in _list_node_resources())


def allocate_workers(workers: int | None, threads: int | None, needs_gpu: bool) -> tuple[int, int]:
    """Return `(workers, threads)`. The defaults are one worker per node or GPU, and as many threads as fit."""
    cpus = [count for count, _ in _list_node_resources()]
    workers = workers or max(
        1, count_worker_slots(threads or 1, needs_gpu) if needs_gpu or threads else sum(map(bool, cpus))
    )
    threads = threads or next(
        (candidate for candidate in range(max(cpus), 1, -1) if count_worker_slots(candidate, needs_gpu) >= workers), 1
    )
    if (slot_count := count_worker_slots(threads, needs_gpu)) < workers:
        raise W2VError(
            t"The Ray cluster has resources for {slot_count} of {workers} workers with {Option('threads', threads)}"
            t"{' and a GPU' * needs_gpu}.",
            t"Add machines, or lower {Option('workers')} or {Option('threads')}.",
        )
    return workers, threads


def _list_node_resources() -> list[tuple[int, int]]:
    """Return the CPU count and GPU count of each live node."""
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [(int(node_resources.get("CPU", 0)), int(node_resources.get("GPU", 0))) for node_resources in resources]
