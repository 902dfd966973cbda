"""Keeping a shell's own redirections from being interrupted.

A paused call fails with EINTR if a signal comes whose handler lacks SA_RESTART. BusyBox's sh handles SIGCHLD so, and
does not try `> file` again, so a background job that ends would lose it the file. Only shells get the flag, since an
interpreter may rely on the signal to wake it.
"""

import os
import struct

from agenttest.network.caller import Caller

_SHELLS = ("busybox", "sh", "ash", "dash", "zsh", "ksh", "mksh")
_SA_RESTART = 0x10000000
_FLAGS_AT = 8


def restart_calls_after_sigchld(caller: Caller) -> None:
    """Add the flag to a shell's paused `rt_sigaction` of that signal."""
    action = caller.arguments[1]
    if action and os.path.basename(os.readlink(f"{caller.folder}/exe")) in _SHELLS:
        (flags,) = struct.unpack("=Q", caller.read(action + _FLAGS_AT, 8))
        caller.write(action + _FLAGS_AT, struct.pack("=Q", flags | _SA_RESTART))
