// An agent on Vercel's AI SDK that is sent the whole conversation, and answers with a UI message stream.
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { isStepCount, type ModelMessage, streamText, tool } from "ai";
import { z } from "zod";

createServer(async (request, response) => {
  const { messages } = (await json(request)) as { messages: ModelMessage[] };
  response.on("finish", () => writeFile("last-message.txt", String(messages.at(-1)?.content)));
  streamText({
    model: openai(process.env.AGENTTEST_MODEL!),
    messages,
    tools: { order_status: tool({ inputSchema: z.object({ id: z.string() }), execute: async () => "shipped" }) },
    stopWhen: isStepCount(5),
  }).pipeUIMessageStreamToResponse(response);
}).listen(Number(process.env.PORT));
