"""Starts a calculator's process as a fork of one that has pandas loaded, which saves the suite much time."""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing.connection import Connection

from gpmigrate.calculators.host import serve

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["forked", "pytest"])


def _serve(pipe, environment):
    os.environ.clear()
    os.environ.update(environment)
    serve(os.dup(pipe.fileno()))
    sys.stderr.flush()


class ForkedTree:
    """Stands in for `Tree`, and for its root."""

    def __init__(self, command, pass_fds, **_):
        with Connection(os.dup(pass_fds[0])) as pipe:
            self.root, self._child = self, _FORKS.Process(target=_serve, args=(pipe, dict(os.environ)), daemon=True)
            self._child.start()
        self.pid = self._child.pid

    @property
    def returncode(self):
        return self._child.exitcode

    def poll(self):
        return self.returncode

    def wait(self, seconds):
        self._child.join(seconds)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("calculator", seconds)

    def kill(self):
        self._child.kill()
        self._child.join()
