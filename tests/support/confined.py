"""Runs a command under a seccomp filter like that of a container: python confined.py KIND COMMAND...

`docker` refuses what Docker's default profile does of all that agenttest could want. `listener` takes the one listener
that a process may have, as WSL2's mirrored networking does.
"""

import ctypes
import errno
import os
import struct
import sys

X86 = os.uname().machine == "x86_64"
SECCOMP = 317 if X86 else 277
PIDFD_GETFD, PROCESS_MADVISE, IO_URING_SETUP, CLONE3 = 438, 440, 425, 435
UNSHARE_SETNS_MOUNT_BPF_KCMP = (272, 308, 165, 321, 312) if X86 else (97, 268, 40, 280, 272)
DOCKER = dict.fromkeys((PIDFD_GETFD, PROCESS_MADVISE, IO_URING_SETUP, *UNSHARE_SETNS_MOUNT_BPF_KCMP), errno.EPERM)
DOCKER[CLONE3] = errno.ENOSYS


def main(kind, *command):
    instructions = [(0x20, 0, 0, 0)]
    for number, error in DOCKER.items() if kind == "docker" else ():
        instructions += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error)]
    instructions.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *each) for each in instructions))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    flags = 8 if kind == "listener" else 0
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    result = libc.syscall(*map(ctypes.c_long, (SECCOMP, 1, flags)), program)
    assert result >= 0, os.strerror(ctypes.get_errno())
    if flags:
        os.set_inheritable(result, True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
