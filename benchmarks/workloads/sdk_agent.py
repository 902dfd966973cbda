"""The calls of agent.sh, through the OpenAI SDK."""

import time

from openai import OpenAI


def main(prompt: str) -> str:
    text = prompt
    with OpenAI() as client:
        for _ in range(2):
            reply = client.chat.completions.create(model="mock", messages=[{"role": "user", "content": text}])
            text = reply.choices[0].message.content or ""
    return f"{text} clock={time.time():.6f}"
