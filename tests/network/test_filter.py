"""The filter of each architecture, run by a small interpreter, since a machine can load only its own."""

import errno
import os
import re
import struct
from pathlib import Path

import pytest

from agenttest.network.project_writes import WRITING_CALLS
from agenttest.network.seccomp import ARCHITECTURES, program

ALLOW, NOTIFY, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
HEADERS = {"x86_64": "x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}
each_architecture = pytest.mark.parametrize("machine", ARCHITECTURES)


def verdict(machine, number, arguments=(), audit_id=None):
    architecture = ARCHITECTURES[machine]
    data = struct.pack("<IIQ6Q", number, audit_id or architecture.audit_id, 0, *[*arguments, *[0] * 6][:6])
    instructions, at, value = list(struct.iter_unpack("=HBBI", program(architecture))), 0, 0
    while True:
        code, if_true, if_false, operand = instructions[at]
        at += 1
        if code == 0x06:
            return operand
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        else:
            holds = {0x15: value == operand, 0x35: value >= operand, 0x45: value & operand}[code]
            at += if_true if holds else if_false


@each_architecture
def test_only_the_calls_that_name_a_peer_or_change_a_file_pause(machine):
    calls = ARCHITECTURES[machine].calls
    everything = [os.O_WRONLY] * 6
    paused = {number for number in range(600) if verdict(machine, number, everything) == NOTIFY}
    assert paused == set(calls.values()) - {calls["rt_sigaction"]}
    assert verdict(machine, calls["rt_sigaction"], [17, 1]) == NOTIFY
    assert {"connect", "sendto", "sendmsg", "sendmmsg", "openat", "unlinkat"} <= calls.keys()
    assert len(calls.keys() - WRITING_CALLS.keys()) == 9
    assert verdict(machine, calls["openat"], [0, 0, os.O_RDONLY | os.O_CLOEXEC]) == ALLOW
    assert verdict(machine, calls["sendto"]) == ALLOW
    assert verdict(machine, calls["sendto"], [0, 0, 0, 0, 1 << 32]) == NOTIFY


@each_architecture
def test_no_other_way_makes_a_connection(machine):
    architecture = ARCHITECTURES[machine]
    assert verdict(machine, 425) == verdict(machine, 0x40000000 | architecture.calls["connect"]) == NO_SUCH_CALL
    assert {verdict(machine, number, audit_id=3) for number in architecture.foreign_sockets} == {NOTIFY}
    assert verdict(machine, 1, audit_id=3) == ALLOW


@each_architecture
def test_the_numbers_are_the_kernels(machine):
    header = Path("/usr/include", HEADERS[machine])
    if not header.exists():
        pytest.skip(f"{header} is not installed")
    known = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())}
    ours = {**ARCHITECTURES[machine].calls, "seccomp": ARCHITECTURES[machine].seccomp}
    assert ours == {name: known.get(name, 452) for name in ours}  # fchmodat2 is newer than some headers
