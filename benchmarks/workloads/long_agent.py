"""One conversation: each request holds all the earlier ones, and a new tool result of 1 kB."""

import json
import os
import random
import sys
from datetime import datetime
from http.client import HTTPConnection
from urllib.parse import urlsplit

HEADERS = {"content-type": "application/json", "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


def main(turns: int, grows: bool, noisy: bool, timed: bool) -> None:
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    connection = HTTPConnection(url.netloc)
    messages = [
        {"role": "user", "content": f"Read every page. It is {datetime.now().isoformat() if noisy else 'late'}."}
    ]
    for turn in range(turns):
        body = json.dumps({"model": "mock", "messages": messages, "tools": TOOLS}).encode()
        connection.request("POST", f"{url.path}/chat/completions", body, HEADERS)
        message = json.load(connection.getresponse())["choices"][0]["message"]
        page = "".join(f"page {turn:04}, line {line:02}: some text that a tool has read\n" for line in range(20))
        page += f"1 passed in {random.uniform(0, 9):.2f}s\n" if timed else ""
        messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": page}]
        if not grows:
            del messages[1:-2]
    print(f"read {turns} pages")


main(int(sys.argv[1]), grows="--forget" not in sys.argv, noisy="--clock" in sys.argv, timed="--timed" in sys.argv)
