// The official TypeScript client. The prompt is a word for its mode, then a URL or a command.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(_mode, first, ...args) {
  const client = new Client({ name: `client-${process.pid}`, version: "1" });
  await client.connect(
    first.startsWith("http")
      ? new StreamableHTTPClientTransport(new URL(first))
      : new StdioClientTransport({ command: first, args }),
  );
  console.log(...(await client.listTools()).tools.map((tool) => tool.name));
  const call = (name, id) => client.callTool({ name, arguments: { id } }, undefined, { onprogress() {} });
  const results = [...(await Promise.all([call("lookup", 1), call("lookup", 2)])), await call("close", 1)];
  for (const result of results) console.log(result.content[0].text);
  await client.close();
}

main(...process.argv[2].split(" "));
