"""The first program inside a sandbox. It says that the sandbox is up, then becomes the command.

The sandbox has a network of its own, so the gateway's ports are bound here, and the listening sockets are handed out.
The last is for UDP, on the first port. Arguments: the ports, with commas between (0 for none), 1 if the runner
will connect to the command and else 0, then the command. Descriptor 3 leads to the runner; on 4 it asks for sockets.
"""

import os
import signal
import socket
import sys

TO_THE_RUNNER = 3
SOCKET_REQUESTS = 4


def make_sockets() -> None:
    """A socket belongs to the network on which it was made. This goes on in a process beside the command."""
    if child := os.fork():
        os.waitpid(child, 0)
        os.close(SOCKET_REQUESTS)
        return
    try:
        if not os.fork():  # a second time, so that the command has no child that it did not start
            answer_requests()
    finally:
        os._exit(0)


def answer_requests() -> None:
    """The runner sends an address family, in one byte, for each socket that it wants."""
    os.closerange(0, SOCKET_REQUESTS)
    os.setsid()
    runner = socket.socket(fileno=SOCKET_REQUESTS)
    while family := runner.recv(1):
        with socket.socket(family[0]) as made:
            socket.send_fds(runner, [b"!"], [made.fileno()])


def main(ports: str, connects: str, *argv: str) -> None:
    if int(connects):
        make_sockets()
    runner = socket.socket(fileno=TO_THE_RUNNER)
    runner.set_inheritable(False)
    # Redirected traffic comes to other loopback addresses, and this network has none but those.
    listeners = [socket.create_server(("0.0.0.0", int(port)), backlog=256) for port in ports.split(",")]
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(listeners[0].getsockname())
    socket.send_fds(runner, [b"!"], [each.fileno() for each in (*listeners, datagrams)])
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
