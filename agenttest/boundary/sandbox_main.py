"""The first program inside a sandbox. It says that the sandbox is up, then becomes the command.

The sandbox has a network of its own, so the gateway's ports are bound here, and the listening sockets are handed out.
Arguments: the ports, with commas between (0 for none), how many more the runner will bind, 1 if the runner
will connect to the command and else 0, then the command. Descriptor 3 leads to the runner; on 4 it asks for sockets.
"""

import os
import signal
import socket
import sys


def make_sockets() -> None:
    """A socket belongs to the network on which it was made. This goes on in a process beside the command."""
    if child := os.fork():
        os.waitpid(child, 0)
        os.close(4)
        return
    try:
        if not os.fork():
            os.closerange(0, 4)
            os.setsid()
            runner = socket.socket(fileno=4)
            while family := runner.recv(1):
                with socket.socket(family[0]) as made:
                    socket.send_fds(runner, [b"!"], [made.fileno()])
    finally:
        os._exit(0)


def main(ports: str, spare: str, connects: str, *argv: str) -> None:
    if int(connects):
        make_sockets()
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
