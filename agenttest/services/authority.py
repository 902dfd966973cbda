"""The certificate authority of one run. Its key is never written anywhere."""

import ssl
import threading
from collections.abc import Callable

import trustme


class Authority:
    def __init__(self) -> None:
        self._authority = trustme.CA(organization_name="agenttest")
        self.certificate = self._authority.cert_pem.bytes()
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.Lock()

    def context_by_name(self, named: Callable[[str | None], str]) -> ssl.SSLContext:
        """For a client that says only in its handshake which host it wants. `named` gives the one to answer as."""

        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> int | None:
            try:
                connection.context = self.context_for(named(name))
            except ValueError:
                return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
            return None

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context

    def context_for(self, host: str) -> ssl.SSLContext:
        with self._lock:
            if host not in self._contexts:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.set_alpn_protocols(["http/1.1"])
                self._authority.issue_cert(host).configure_cert(context)
                self._contexts[host] = context
            return self._contexts[host]
