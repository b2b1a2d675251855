// A scripted Chat Completions server on loopback, for the measurements and the screenshots.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

type Delta = Record<string, unknown>;
let calls = 0;

export function call(name: string, input: Record<string, unknown>): Delta {
  calls += 1;
  return {
    tool_calls: [
      { index: 0, id: `call_${calls}`, type: "function", function: { name, arguments: JSON.stringify(input) } },
    ],
  };
}

/** Answers the Nth request, from 1, with the deltas of `reply`. Gives the base URL. */
export async function serve(reply: (number: number) => Iterable<Delta> | AsyncIterable<Delta>): Promise<string> {
  let requests = 0;
  const server = createServer(async (request, response) => {
    await once(request.resume(), "end");
    const send = (data: unknown) => response.write(`data: ${JSON.stringify(data)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    let finish = "stop";
    for await (const delta of reply(++requests)) {
      if (delta.tool_calls) finish = "tool_calls";
      send({ choices: [{ index: 0, delta }] });
    }
    // About four bytes make a token.
    const usage = {
      prompt_tokens: Math.round(Number(request.headers["content-length"] ?? 0) / 4),
      completion_tokens: 50,
    };
    send({ choices: [{ index: 0, delta: {}, finish_reason: finish }], usage });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
}
