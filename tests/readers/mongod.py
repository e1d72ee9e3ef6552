"""A real MongoDB server on loopback, for the tests and the benchmark."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from pymongo import MongoClient

PROGRAM = shutil.which("mongod", path=f"{os.environ['PATH']}{os.pathsep}{Path(__file__).parents[2] / '.mongodb/bin'}")


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mongod:
    def __init__(self, data_directory, *flags):
        port = find_free_port()
        self.address = f"127.0.0.1:{port}"
        self._command = [PROGRAM, "--dbpath", data_directory, "--port", str(port), "--bind_ip", "127.0.0.1", *flags]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = subprocess.Popen([*self._command, "--nounixsocket"], stdout=subprocess.DEVNULL)
        self.client = MongoClient(self.address, serverSelectionTimeoutMS=90_000)
        self.client.admin.command("ping")

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.wait()
