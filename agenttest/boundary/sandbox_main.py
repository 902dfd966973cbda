"""The first program inside a sandbox. It says that the sandbox is up, then becomes the command.

The sandbox has a network of its own, so the gateway's port is bound here, and the listening socket is handed out.
Arguments: the port (0 for none), then the command. Descriptor 3 leads to the runner.
"""

import os
import signal
import socket
import sys


def main(port: str, *argv: str) -> None:
    with socket.socket(fileno=3) as runner, socket.create_server(("127.0.0.1", int(port)), backlog=256) as listener:
        socket.send_fds(runner, [b"!"], [listener.fileno()])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("PWD", None)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        print(
            f"cannot start {argv[0]} in the sandbox: {error.strerror}. Add what it needs to sandbox.read",
            file=sys.stderr,
        )
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
