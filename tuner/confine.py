"""Runs a stranger's build or program under Landlock, seccomp and resource limits.

This file is also the script that confines itself and then becomes the command, so it imports nothing of ours.
"""

import ctypes
import errno
import json
import os
import stat
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/proc", "/sys", "/dev/urandom"]
DEVICES = ["/dev/null", "/dev/zero", "/dev/dxg"]  # the last is the GPU under WSL
VARIABLES = "PATH LD_LIBRARY_PATH LC_ALL CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER KERNELLAB_REPORT"
FILE_BYTES = 2**26

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # Landlock's calls, the same on every processor
LEAST_VERSION = 3  # before it, any file could be truncated
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE, MAKE_DIR, MAKE_FILE = 1, 2, 4, 8, 48, 128, 256
TRUNCATE, EVERY_RIGHT = 1 << 14, (1 << 15) - 1
READING = EXECUTE | READ_FILE | READ_DIR
WRITING = READING | WRITE_FILE | TRUNCATE | REMOVE | MAKE_DIR | MAKE_FILE
OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE

ALLOW, FAIL_WITH, DIFFERS, MASKED_EQUALS = 0x7FFF0000, 0x50000, 1, 7  # from seccomp.h
NO_NEW_PRIVILEGES, CLONE_THREAD, AF_UNIX, SOCK_DGRAM, SOCK_RAW = 38, 0x10000, 1, 2, 3
# What Landlock leaves open. Without setsid and setpgid, nothing escapes the worker's process group.
REFUSED = """setsid setpgid unshare setns io_uring_setup bpf keyctl add_key request_key
    kill tkill pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo setpriority ioprio_set
    pidfd_getfd process_madvise ptrace
    shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink"""
# Their first argument is a process, and may only be 0, which is the caller.
ONLY_ON_ITSELF = """sched_setaffinity sched_setscheduler sched_setparam sched_setattr migrate_pages move_pages
    prlimit64"""
REFUSED_TO_PROGRAMS = """fork vfork chmod fchmod fchmodat chown fchown lchown fchownat
    utime utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"""
NEWER_CALLS = 452, 463, 466, 469  # fchmodat2 and the like, which an older libseccomp cannot name
SECCOMP = "libseccomp.so.2"


class Comparison(ctypes.Structure):
    """A condition on one argument of a system call."""

    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    )


def obstacle() -> str | None:
    """Why nothing can be confined here; None if it can."""
    if ctypes.CDLL(None).syscall(CREATE_RULESET, None, 0, 1) < LEAST_VERSION:
        return "this system lacks Landlock 3 (Linux 6.2), or it is turned off"
    try:
        ctypes.CDLL(SECCOMP)
    except OSError:
        return "libseccomp is not installed (`apt install libseccomp2`)"
    return None


def system_folders() -> list[Path]:
    """What everything confined may read."""
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    found = [*SYSTEM, *(name for name in libraries if any(Path("/", name).glob("libcuda.so*")))]
    return list(map(Path, found))


def prefix(
    scratch: Path, readable: Iterable[Path], memory: int, writable: Iterable[Path] = (), builds: bool = False
) -> list[str]:
    """Goes before a command. Compilers start processes; a program may not."""
    rules = {
        "scratch": str(scratch),
        "readable": list(map(str, [*system_folders(), *readable])),
        "writable": list(map(str, [scratch, *DEVICES, *Path("/dev").glob("nvidia*"), *writable])),
        "memory": memory,
        "builds": builds,
    }
    return [sys.executable, "-I", "-S", __file__, json.dumps(rules)]


def _become(
    command: list[str], scratch: str, readable: list[str], writable: list[str], memory: int, builds: bool
) -> None:
    import resource  # which Windows lacks

    libc, seccomp = ctypes.CDLL(None, use_errno=True), ctypes.CDLL(SECCOMP)
    os.chdir(scratch)
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: FILE_BYTES, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        allowed = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if allowed == resource.RLIM_INFINITY else min(most, allowed),) * 2)
    _checked(libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    # CUDA names its threads in /proc/self. The open descriptor keeps that folder the one that was allowed.
    os.set_inheritable(os.open("/proc/self/task", os.O_PATH), True)
    rights = dict.fromkeys(readable, READING) | dict.fromkeys([*writable, "/proc/self/task"], WRITING)
    _restrict_files(libc, rights)
    _checked(libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))  # root gives up its capabilities
    _restrict_calls(seccomp, builds)
    environment = {name: os.environ[name] for name in VARIABLES.split() if name in os.environ}
    os.execve(command[0], command, environment | {"TMPDIR": scratch, "HOME": scratch})


def _restrict_files(libc: ctypes.CDLL, rights: dict[str, int]) -> None:
    ruleset = _checked(libc.syscall(CREATE_RULESET, struct.pack("Q", EVERY_RIGHT), ctypes.c_size_t(8), 0))
    for name in (name for name in rights if os.access(name, os.F_OK)):
        descriptor = os.open(name, os.O_PATH)
        possible = EVERY_RIGHT if stat.S_ISDIR(os.fstat(descriptor).st_mode) else OF_FILES
        _checked(
            libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights[name] & possible, descriptor), 0)
        )
    _checked(libc.syscall(RESTRICT_SELF, ruleset, 0))


def _restrict_calls(seccomp: ctypes.CDLL, builds: bool) -> None:
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))

    def refuse(call: str | int, *when: tuple[int, ...], error: int = errno.EPERM) -> None:
        number = call if isinstance(call, int) else seccomp.seccomp_syscall_resolve_name(call.encode())
        if number >= 0:  # not every processor has every call
            comparisons = (Comparison * len(when))(*(Comparison(*each) for each in when))
            _checked(seccomp.seccomp_rule_add_array(rules, FAIL_WITH | error, number, len(when), comparisons))

    for name in REFUSED.split():
        refuse(name)
    for name in ONLY_ON_ITSELF.split():
        refuse(name, (0, DIFFERS, 0))
    refuse("connect", error=errno.ENOENT)  # as when CUDA looks for its MPS server, and there is none
    # CUDA listens on a local socket of its own. Datagrams could be sent without connecting.
    refuse("socket", (0, DIFFERS, AF_UNIX))
    for name in ("socket", "socketpair"):
        for kind in (SOCK_DGRAM, SOCK_RAW):
            refuse(name, (1, MASKED_EQUALS, 0xF, kind))
    if not builds:
        for name in REFUSED_TO_PROGRAMS.split():
            refuse(name)
        for number in NEWER_CALLS:
            refuse(number)
        refuse("clone", (0, MASKED_EQUALS, CLONE_THREAD, 0))
        refuse("clone3", error=errno.ENOSYS)  # libc then starts its threads by clone
        refuse("tgkill", (0, DIFFERS, os.getpid()))
        for set_owner in (8, 15):  # F_SETOWN and F_SETOWN_EX aim a signal at another process
            refuse("fcntl", (1, MASKED_EQUALS, 0xFFFFFFFF, set_owner))
        for set_owner in (0x8901, 0x8902):  # likewise FIOSETOWN and SIOCSPGRP
            refuse("ioctl", (1, MASKED_EQUALS, 0xFFFFFFFF, set_owner))
    _checked(seccomp.seccomp_load(rules))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(f"Cannot confine the process: {os.strerror(ctypes.get_errno() or -result)}")
    return result


if __name__ == "__main__":
    _become(sys.argv[2:], **json.loads(sys.argv[1]))
