"""Running the command line with some of Python's own statements run first, and with its memory measured."""

import os
import subprocess
import sys

import pytest

MB = 1024 * 1024
# getrusage would count the memory of the process that this one was forked from.
_PEAK = """
import atexit, re, resource, sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()  # else jobs would fork, and go unmeasured
resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))  # a regression must not take the machine down
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
"""


def cli_after(code, project, *args, env=None, wrapper=()):
    command = [*wrapper, sys.executable, "-c", f"{code}\nfrom agenttest.cli import main; main()", *map(str, args)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {**os.environ, **(env or {})}
    return project.finish(subprocess.Popen(command, cwd=project.root, env=env, errors="replace", **pipes))


def measured(project, *args, **limits):
    """The result, and the runner's peak memory in MB. Keywords lower the constants of agenttest.limits."""
    if sys.platform != "linux":
        pytest.skip("memory is read from /proc")
    code = f"{_PEAK}\nfrom agenttest.common import limits; vars(limits).update({limits})"
    result = cli_after(code, project, *args)
    return result, int(result.stderr.split()[-1]) // 1024
