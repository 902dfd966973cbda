"""Replies as each provider sends them, in small pieces and with a signature. No code is shared with the product."""

import json

SIGNATURE = "Eq8B+/CkYIBRgCKkD//x0aZ9+w=="


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def sse(events):
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ).encode()


def responses(text, calls, stream, instructions=None):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}]
    part = {"type": "output_text", "text": text, "annotations": []}
    items += [{"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}] if text else []
    items += [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"c{n}", "name": "read", "arguments": json.dumps(args)}
        for n, args in enumerate(calls)
    ]
    head = {"id": "resp_1", "object": "response", "instructions": instructions, "output": []}
    whole = {**head, "status": "completed", "output": items, "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not stream:
        return json.dumps(whole).encode()
    events = [("created", {"response": head}), ("in_progress", {"response": head})]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        if "content" in item:
            place["content_index"] = 0
            events.append(("content_part.added", {**place, "part": {**part, "text": ""}}))
            events += [("output_text.delta", {**place, "delta": piece}) for piece in pieces(text)]
        events += [("function_call_arguments.delta", {**place, "delta": p}) for p in pieces(item.get("arguments", ""))]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    return sse({"type": f"response.{name}", **fields} for name, fields in events)


def anthropic(text, calls, stream, instructions=None):
    blocks = [{"type": "thinking", "thinking": "hm", "signature": SIGNATURE}]
    blocks += [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": args} for n, args in enumerate(calls)]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "content": []}
    usage, stop = {"input_tokens": 10, "output_tokens": 5}, {"stop_reason": "tool_use" if calls else "end_turn"}
    if not stream:
        return json.dumps({**head, "content": blocks, "usage": usage, **stop}).encode()
    events = [{"type": "message_start", "message": {**head, "usage": {**usage, "output_tokens": 1}}}]
    for index, block in enumerate(blocks):
        empty = {key: type(block[key])() for key in ("text", "thinking", "signature", "input") if key in block}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        if "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
        elif "text" in block:
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(text)]
        else:
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return sse([*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}])


def gemini(text, calls, stream, instructions=None):
    parts = [{"text": piece} for piece in pieces(text)] + [{"functionCall": {"name": "read", "args": a}} for a in calls]
    parts[-1]["thoughtSignature"] = SIGNATURE
    groups = [[part] for part in parts] if stream else [parts]
    chunks = [{"candidates": [{"content": {"role": "model", "parts": group}, "index": 0}]} for group in groups]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    if stream == "array":
        return ("[" + "\n,\r\n".join(json.dumps(chunk, indent=2) for chunk in chunks) + "\n]").encode()
    return sse(chunks) if stream else json.dumps(chunks[0]).encode()
