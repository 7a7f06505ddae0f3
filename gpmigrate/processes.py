"""Child processes that never outlive this one, however it ends."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    from gpmigrate.windows import START, Leash, handing_over, wait_for_parent
else:
    START: dict[str, Any] = {"start_new_session": True}

    class Leash:
        """Holds a process group. A guard kills the group once this process's end has closed the guard's pipe."""

        def __init__(self) -> None:
            self._group: int | None = None
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", 'read group && { read _; kill -s KILL -- "-$group"; }'],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **START,
            )

        def hold(self, pid: int) -> None:
            assert self._guard.stdin
            self._group = pid
            self._guard.stdin.write(b"%d\n" % pid)

        def kill(self) -> None:
            if self._group:
                with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has just ended
                    os.killpg(self._group, signal.SIGKILL)

        def let_go(self) -> None:
            self._guard.kill()
            self._guard.communicate()

    def handing_over(handle: int) -> dict[str, Any]:
        """The options with which a child inherits this handle."""
        return {"pass_fds": [handle]}

    def wait_for_parent(pid: int) -> None:
        while os.getppid() == pid:
            time.sleep(0.5)


__all__ = ["Tree", "describe_exit", "handing_over", "wait_for_parent"]


class Tree:
    """A process, and all that it starts. Ctrl-C does not reach them: stopping them is this process's business."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._leash = Leash()
        try:
            self.root = subprocess.Popen(command, **options, **START)
            self._leash.hold(self.root.pid)
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self._leash.kill()
        if hasattr(self, "root"):
            self.root.kill()
            self.root.wait()
        self._leash.let_go()

    def let_go(self) -> None:
        """After the root has ended by itself. A server that it has started may serve the next one."""
        self._leash.let_go()


def describe_exit(code: int) -> str:
    if code < 0 and -code in list(signal.Signals):
        return f"was ended by {signal.Signals(-code).name}"
    return f"exited with code {code:#x}" if code > 0xFFFF else f"exited with code {code}"  # as Windows writes a crash
