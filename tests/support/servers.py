"""Servers on loopback that count what reaches them. They share no code with the product."""

import json
import socket
import ssl
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Api:
    """Answers any request with its method and path. With an `authority` from trustme, it speaks TLS."""

    def __init__(self, authority=None, host="127.0.0.1"):
        self.received = Counter()
        self.body = None
        """Set it to answer with these bytes."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = type("Server", (ThreadingHTTPServer,), {"address_family": family})
        self._server = server((host, 0), type("Handler", (_Handler,), {"api": self}))
        self._server.handle_error = lambda *_: None
        if authority:
            self._server.socket = _context(authority).wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.name = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"{'https' if authority else 'http'}://{self.name}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _context(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1", "::1").configure_cert(context)
    return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.api.received[f"{self.command} {self.path}"] += 1
        body = self.api.body or json.dumps({"did": f"{self.command} {self.path}"}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Raw:
    """No HTTP: it answers each block of bytes in upper case, after its `greeting` if it has one."""

    def __init__(self, address=("127.0.0.1", 0), greeting=b"", authority=None, kind=socket.SOCK_STREAM):
        self.connections, self.received = 0, []
        self._greeting, self._context = greeting, authority and _context(authority)
        family = (
            socket.AF_UNIX if isinstance(address, str) else socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        )
        self._server = socket.socket(family, kind)
        self._server.bind(address)
        self.address = address if isinstance(address, str) else self._server.getsockname()[:2]
        if kind == socket.SOCK_STREAM:
            self._server.listen()
        threading.Thread(target=self._accept if kind == socket.SOCK_STREAM else self._receive, daemon=True).start()

    @property
    def port(self):
        return self.address[1]

    def _accept(self):
        with suppress(OSError):
            while peer := self._server.accept()[0]:
                self.connections += 1
                threading.Thread(target=self._talk, args=(peer,), daemon=True).start()

    def _talk(self, peer):
        with suppress(OSError), self._context.wrap_socket(peer, server_side=True) if self._context else peer as peer:
            peer.sendall(self._greeting)
            while block := peer.recv(1 << 16):
                self.received.append(block)
                peer.sendall(block.upper())

    def _receive(self):
        with suppress(OSError):
            while (datagram := self._server.recvfrom(1 << 16))[0]:
                self.received.append(datagram[0])
                if datagram[1]:
                    self._server.sendto(datagram[0].upper(), datagram[1])

    def close(self):
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


def has_ipv6():
    with suppress(OSError), socket.socket(socket.AF_INET6) as probe:
        probe.bind(("::1", 0))
        return True
    return False
