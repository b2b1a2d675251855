// An editor, built on the official ACP SDK. It starts `belay acp`, plays the script that its
// argument holds, and prints all that it saw as JSON.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import process from "node:process";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

/**
 * @typedef {object} Script
 * @property {string} sdk The SDK's entry file.
 * @property {string} belay
 * @property {[string, object][]} steps Requests. Each gets `cwd`, `mcpServers` and `sessionId`.
 * @property {string[]} [answers] Option ids in turn; or `cancelled`, `error`, or `cancel` for the turn.
 * @property {string} [cancelAt] Cancels the turn at the first update that holds this text.
 * @property {Record<string, string>} [buffers] Unsaved text by path. With it, files are offered.
 * @property {[number, string]} [typing] After that many reads of a buffer, this is put at its start.
 * @property {"silent" | "error"} [files] How requests for files go wrong.
 */

/** @type {Script} */
const script = JSON.parse(process.argv[2]);
/** @type {typeof import("@agentclientprotocol/sdk")} */
const acp = await import(pathToFileURL(script.sdk).href);
const belay = spawn(script.belay, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
const exited = once(belay, "exit");
const { buffers } = script;
/** @type {{updates: object[], asked: object[], results: object[], reads: string[]}} */
const seen = { updates: [], asked: [], results: [], reads: [] };

const editor = acp
  .client({ name: "test" })
  .onNotification("session/update", async ({ params: { sessionId, update }, agent }) => {
    seen.updates.push({ ...update, step: seen.results.length });
    if (script.cancelAt && JSON.stringify(update).includes(script.cancelAt)) {
      script.cancelAt = undefined;
      await agent.notify("session/cancel", { sessionId });
    }
  })
  .onRequest("session/request_permission", async ({ params, agent }) => {
    seen.asked.push(params);
    const optionId = script.answers?.shift() ?? "error";
    if (optionId === "error") throw new Error("no dialog");
    if (optionId === "cancel") await agent.notify("session/cancel", { sessionId: params.sessionId });
    if (optionId.startsWith("cancel")) return { outcome: { outcome: "cancelled" } };
    return { outcome: { outcome: "selected", optionId } };
  })
  .onRequest("fs/read_text_file", async ({ params: { path } }) => {
    seen.reads.push(path);
    if (script.files === "error") throw new Error("not in the project");
    if (script.files === "silent") await exited;
    const text = buffers[path];
    if (text === undefined) {
      const saved = await readFile(path, "utf8");
      return { content: saved.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n") };
    }
    if (script.typing && --script.typing[0] === 0) buffers[path] = script.typing[1] + text;
    return { content: text };
  })
  .onRequest("fs/write_text_file", ({ params: { path, content } }) => {
    buffers[path] = content;
    return {};
  });

const stream = acp.ndJsonStream(Writable.toWeb(belay.stdin), Readable.toWeb(belay.stdout));
await editor.connectWith(stream, async (agent) => {
  const fs = { readTextFile: !!buffers, writeTextFile: !!buffers };
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: { fs } });
  const common = { cwd: process.cwd(), mcpServers: [], sessionId: "none" };
  for (const [method, params] of script.steps) {
    const result = await agent
      .request(method, { ...common, ...params })
      .catch((error) => ({ error: error.message }));
    common.sessionId = params.sessionId ?? result.sessionId ?? common.sessionId;
    seen.results.push(result);
  }
});
belay.stdin.end();
belay.stdout.resume();
const [code] = await exited;
process.stdout.write(JSON.stringify({ ...seen, buffers, code }));
