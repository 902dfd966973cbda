"""An upstream that stalls, resets the connection or limits the rate."""

import socket
import struct
import threading

import pytest
from support.upstream import Reply, completion

SHRUGS = """
    for attempt in range(2 if PROMPT == "retried" else 1):
        try:
            send("/v1/chat/completions", {"model": MODEL, "messages": [{"role": "user", "content": PROMPT}]})
        except (OSError, http.client.HTTPException):
            pass
    print("done")
"""
LIMITED = Reply({"error": {"message": "slow down"}}, 429, headers={"Retry-After": "0"})


@pytest.mark.slow
def test_a_stall_or_a_429_fails_its_own_case_and_no_other(project, upstream):
    over, limited = threading.Event(), [LIMITED]

    def half():
        yield b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'
        over.wait(90)

    replies = {
        "silent": lambda: over.wait(90),
        "half": lambda: Reply(half(), content_type="text/event-stream"),
        "limited": lambda: LIMITED,
        "retried": lambda: limited.pop() if limited else completion("hi"),
        "fine": lambda: completion("hi"),
    }
    upstream.answer(lambda request: replies[request.json["messages"][0]["content"]]())
    cases = [{"name": name, "prompt": name, "timeout": 2 if name in ("silent", "half") else 60} for name in replies]
    project.suite(project.agent(SHRUGS), *cases, models=upstream.models)
    result = project.cli("run", "--jobs", 2)
    over.set()
    failed = {"silent": "timeout", "half": "timeout", "limited": "infra"}
    assert (result.code, result.outcomes) == (1, {**failed, "retried": "passed", "fine": "passed"})
    assert "slow down" in result.cases["limited"]["error"]


@pytest.mark.slow
def test_a_reset_before_or_during_the_reply_is_an_infra_failure(project):
    def serve():
        for sent in (b"", b'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"choices": ['):
            with server.accept()[0] as peer:
                received = b""
                while not received.endswith(b"}"):
                    received += peer.recv(1 << 16)
                peer.sendall(sent)
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        models = [{"name": "mock", "endpoint": f"http://127.0.0.1:{server.getsockname()[1]}"}]
        project.suite(project.agent(SHRUGS), {}, {}, models=models)
        result = project.cli("run", "--jobs", 1)
    assert (result.code, result.outcomes) == (3, {"case1": "infra", "case2": "infra"})
