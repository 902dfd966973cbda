"""A company's proxy on loopback, with its own CA. It answers for every made-up host itself, and forwards nothing."""

import gzip
import hashlib
import json
import ssl
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import trustme

BINARY = bytes(range(256))


class Corporate:
    def __init__(self, folder, upstream=None):
        """With a mock `upstream`, that answers for every HTTPS host."""
        self.upstream = upstream
        self.received = Counter()
        """By scheme, host, method and path."""
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(folder / "corporate.pem")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"corporate": self}))
        self._server.handle_error = lambda *_: None
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"http_proxy": url, "https_proxy": url, "SSL_CERT_FILE": str(folder / "corporate.pem")}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    scheme = "http"

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.corporate.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        handler = type("Secured", (type(self),), {"scheme": "https"})
        if self.corporate.upstream:
            handler = self.corporate.upstream.handler
        with context.wrap_socket(self.connection.dup(), server_side=True) as secured:
            handler(secured, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        body, url = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
        key = (self.scheme, self.headers["host"], self.command, url.path)
        self.corporate.received[key] += 1
        status, headers, reply = self._route(url, body, self.corporate.received[key])
        self.send_response(status)
        framing = {"content-length": len(reply)} if isinstance(reply, bytes) else {"transfer-encoding": "chunked"}
        for name, value in {**headers, **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(reply, list):
            for chunk in (*reply, b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        elif self.command != "HEAD":
            self.wfile.write(reply)

    do_POST = do_PUT = do_HEAD = do_DELETE = do_GET

    def _route(self, url, body, times):
        match url.path:
            case "/stream":
                return 200, {"content-type": "text/event-stream"}, [b"data: 1\n\n", b"data: 2\n\n"]
            case "/moved":
                return 302, {"location": f"{self.scheme}://{self.headers['host']}/target"}, b""
            case "/target":
                return 200, {}, b"arrived"
            case "/zipped":
                return 200, {"content-encoding": "gzip"}, gzip.compress(b"unzipped")
            case "/unzip":
                return 200, {}, gzip.decompress(body)
            case "/upload":
                return 201, {}, b"whole" if BINARY in body else b"damaged"
            case "/job":
                return 200, {}, b"running" if times < 3 else b"done"
            case "/login":
                issued = {"access_token": "made-up-access", "refresh_token": "made-up-refresh", "expires_in": 60}
                return 200, {"set-cookie": "s=made-up-session-cookie"}, json.dumps(issued).encode()
            case "/echo":
                seen = {"query": parse_qs(url.query), "headers": [self.headers[n] for n in ("authorization", "cookie")]}
                return 200, {"link": f"<{self.path}>"}, json.dumps(seen).encode()
            case "/refunds":
                return 201, {}, b"refunded"
        return (
            200,
            {"etag": f'"{hashlib.md5(BINARY).hexdigest()}"', "content-type": "image/png"},
            b"" if self.command == "PUT" else BINARY,
        )

    def log_message(self, *_):
        pass
