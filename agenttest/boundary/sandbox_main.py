"""The first program inside a sandbox. It says that the sandbox is up, then becomes the command.

The sandbox has a network of its own, so the gateway's ports are bound here, and the listening sockets are handed out.
Arguments: the ports, with commas between (0 for none), how many more the runner will bind, then the command.
Descriptor 3 leads to the runner.
"""

import os
import signal
import socket
import sys


def main(ports: str, spare: str, *argv: str) -> None:
    runner = socket.socket(fileno=3)
    runner.set_inheritable(False)
    listeners = [socket.create_server(("127.0.0.1", int(port)), backlog=256) for port in ports.split(",")]
    unbound = [socket.socket(type=socket.SOCK_STREAM if n else socket.SOCK_DGRAM) for n in range(int(spare))]
    socket.send_fds(runner, [b"!"], [each.fileno() for each in (*listeners, *unbound)])
    if unbound and not runner.recv(1):
        sys.exit(127)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("PWD", None)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        runner.sendall(os.fsencode(f"cannot start {argv[0]}: {error.strerror}"))
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
