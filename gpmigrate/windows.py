"""What `processes` needs on Windows, which has jobs in place of process groups."""

import ctypes
import os
import subprocess
import sys
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED, _INFINITE = 0x4, 0xFFFFFFFF
_TERMINATE, _SET_QUOTA, _SUSPEND_RESUME, _SYNCHRONIZE = 0x1, 0x100, 0x800, 0x100000
_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

# Suspended, or it could start a child before it is in the job.
START: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED}

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Leash:
    """Holds a job. Windows kills the job's processes once this process's end has closed the job's handle."""

    def __init__(self) -> None:
        self._job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        self._limit(_KILL_ON_JOB_CLOSE)

    def _limit(self, flags: int) -> None:
        limits = _ExtendedLimits(_BasicLimits(flags=flags))
        _checked(
            _kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        )

    def hold(self, pid: int) -> None:
        process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_TERMINATE | _SET_QUOTA | _SUSPEND_RESUME, False, pid)))
        try:
            _checked(_kernel.AssignProcessToJobObject(self._job, process))
            if status := ctypes.WinDLL("ntdll").NtResumeProcess(process):
                raise OSError(f"Windows did not resume the process (status {status & 0xFFFFFFFF:#x})")
        finally:
            _kernel.CloseHandle(process)

    def kill(self) -> None:
        _checked(_kernel.TerminateJobObject(self._job, 1))

    def let_go(self) -> None:
        self._limit(0)
        _kernel.CloseHandle(self._job)


def handing_over(handle: int) -> dict[str, Any]:
    os.set_handle_inheritable(handle, True)
    return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}


def wait_for_parent(pid: int) -> None:
    """`os.getppid` goes on naming a parent that has ended."""
    if parent := _kernel.OpenProcess(_SYNCHRONIZE, False, pid):
        _kernel.WaitForSingleObject(wintypes.HANDLE(parent), wintypes.DWORD(_INFINITE))
