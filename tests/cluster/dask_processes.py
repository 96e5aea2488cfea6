"""A real Dask scheduler and worker processes, on loopback only."""

import os
import signal
import subprocess
import sys

from distributed import Client

from tests.processes import PATIENCE, accepts, free_port, until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, security=None):
        self.folder, self.port, self.security = folder, free_port(), security
        self.protocol = "tls" if security else "tcp"
        self.address = f"{self.protocol}://127.0.0.1:{self.port}"
        self.scheduler, self.workers, self.client = None, [], None

    def _spawn(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, "--protocol", self.protocol]
        env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}
        with (self.folder / "dask.log").open("ab") as log:
            return subprocess.Popen([*command, *map(str, arguments)], cwd=self.folder, env=env, stderr=log)

    def start(self):
        self.scheduler = self._spawn("scheduler", "--port", self.port)
        until(lambda: self.scheduler.poll() is not None or accepts(self.port))
        assert self.scheduler.poll() is None, self.log
        self.client = Client(self.address, set_as_default=False, security=self.security)
        return self

    @property
    def log(self):
        return (self.folder / "dask.log").read_text()

    def resize(self, count, memory_limit=0):
        """Each worker has one thread."""
        options = ["--no-nanny", "--nthreads", 1, "--memory-limit", memory_limit]
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            self.workers.append(self._spawn("worker", self.address, *options))
        while len(self.workers) > count:
            end(self.workers.pop())

        def have_joined():
            assert all(worker.poll() is None for worker in self.workers), self.log
            return len(self.client.nthreads()) == count

        until(have_joined)
        return self

    def stop(self):
        if self.client:
            self.client.close()
        for process in filter(None, [self.scheduler, *self.workers]):
            end(process)
        self.scheduler, self.workers, self.client = None, [], None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()


def end(process):
    process.send_signal(signal.SIGKILL)
    process.wait(PATIENCE)
