// Loaded by NODE_OPTIONS. Before 22.21, and in 23, Node's fetch reads no proxy variable, so it is led to the gateway here.
"use strict";
if (globalThis.fetch && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy") && process.env.HTTPS_PROXY) {
  const proxy = new URL(process.env.HTTPS_PROXY);
  const exempt = (process.env.NO_PROXY || "").split(",");

  const connect = ({ hostname, protocol, port }, done) => {
    const net = require("node:net");
    const secure = protocol === "https:";
    const opened = (socket) => {
      const servername = net.isIP(hostname) ? undefined : hostname;
      const ready = secure ? require("node:tls").connect({ socket, host: hostname, servername }) : socket;
      ready.once("error", done);
      const use = () => done(null, ready.off("error", done));
      secure ? ready.once("secureConnect", use) : use();
    };
    port ||= secure ? 443 : 80;
    if (exempt.includes(hostname)) {
      const socket = net.connect(port, hostname, () => opened(socket.off("error", done))).once("error", done);
      return;
    }
    const path = `${net.isIPv6(hostname) ? `[${hostname}]` : hostname}:${port}`;
    require("node:http")
      .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: false })
      .once("connect", ({ statusCode }, socket) => {
        if (statusCode === 200) return opened(socket);
        socket.destroy();
        done(new Error(`the proxy answered ${statusCode}`));
      })
      .once("error", done)
      .end();
  };

  const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
  const fetch = globalThis.fetch;
  let looked = false;
  globalThis.fetch = function (...args) {
    if (!looked) {
      looked = true;
      if (!globalThis[DISPATCHER]) new Headers(); // loads Node's own undici, which is slow, and sets its default agent
      const Agent = globalThis[DISPATCHER].constructor;
      if (Agent.name === "Agent") globalThis[DISPATCHER] = new Agent({ connect });
    }
    return fetch.apply(this, args);
  };
}
