"""The way that processes are found on macOS."""

import os
import subprocess
import sys
from contextlib import closing

from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor

DAEMON = """
import os, time
reader, writer = os.pipe()
if os.fork():
    print(os.read(reader, 20).decode())
else:
    os.setsid()
    os.write(writer, str(os.getpid()).encode())
    time.sleep(100)
"""


def test_a_daemon_is_found_by_its_environment_and_killed(tmp_path):
    with closing(Supervisor(subreaper=False)) as supervisor:
        ended = supervisor.run(Command([sys.executable, "-c", DAEMON], {"TMPDIR": str(tmp_path)}, tmp_path), 60, bool)
    pid = ended.stdout.text.strip()
    assert ended.exit_code == 0
    assert int(pid) != os.getpid()
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    assert state[:1] in ("", "Z")
