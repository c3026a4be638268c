// An agent of the Vercel AI SDK behind Express: node server.mjs PORT
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import * as ai from "ai";
import express from "express";
import { z } from "zod";

const provider = createOpenAICompatible({ name: "scripted", baseURL: process.env.OPENAI_BASE_URL });
const tools = {
  order_status: ai.tool({
    inputSchema: z.object({ order_id: z.string() }),
    execute: (input) => `Order ${input.order_id} is shipped.`,
  }),
};

async function chat(request, response) {
  const messages = await ai.convertToModelMessages(request.body.messages);
  const options = { model: provider("scripted"), messages, tools, stopWhen: ai.stepCountIs(3) };
  ai.streamText(options).pipeUIMessageStreamToResponse(response);
}

express().use(express.json()).post("/api/chat", chat).listen(Number(process.argv[2]), "127.0.0.1");
