"""The official Python client. The prompt is its mode, then a URL or a command."""

import asyncio
import sys

from mcp import Client, StdioServerParameters


async def main(mode, first, *rest):
    progress = []

    async def on_progress(*report):
        progress.append(report)

    server = first if first.startswith("http") else StdioServerParameters(command=first, args=list(rest))
    async with Client(server, mode=mode) as client:
        print("version", client.protocol_version, *(tool.name for tool in (await client.list_tools()).tools))
        calls = [client.call_tool("lookup", {"id": number}, progress_callback=on_progress) for number in (1, 2)]
        for result in [*await asyncio.gather(*calls), await client.call_tool("close", {"id": 1})]:
            print(result.content[0].text)
    print("progress", len(progress))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1].split()))
