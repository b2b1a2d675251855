// A belay plugin with a tool and a slash command. Both list the workspace's TODO comments.
// @ts-check

import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";

const MARK = /\b(?:TODO|FIXME)\b.{0,160}/;
const SKIPPED = new Set(["node_modules", "target", "dist", "vendor"]);
const MAX_FOUND = 200;
const MAX_FILE_BYTES = 1 << 20;

let workspace = "";

/**
 * Yields `path:line: comment` for each mark. Hidden names and links are passed over.
 * @param {string} folder
 * @returns {Generator<string>}
 */
function* marks(folder) {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.name.startsWith(".") || SKIPPED.has(entry.name)) continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* marks(path);
    if (!entry.isFile() || statSync(path).size > MAX_FILE_BYTES) continue;
    const text = readFileSync(path, "utf8");
    if (text.includes("\0")) continue;
    for (const [index, line] of text.split("\n").entries()) {
      const mark = MARK.exec(line);
      if (mark) yield `${relative(workspace, path)}:${index + 1}: ${mark[0]}`;
    }
  }
}

/**
 * @param {string} folder Relative to the workspace; empty for all of it.
 * @returns {{text: string, summary: string}}
 */
function list(folder) {
  const start = resolve(workspace, folder);
  if (relative(workspace, start).split(sep)[0] === "..") {
    throw new Error(`${folder} is outside the workspace.`);
  }
  /** @type {string[]} */
  const found = [];
  for (const mark of marks(start)) {
    if (found.length === MAX_FOUND) {
      const text = `${found.join("\n")}\nThere are more: name a folder.`;
      return { text, summary: `over ${MAX_FOUND} found` };
    }
    found.push(mark);
  }
  return { text: found.join("\n") || "None found.", summary: `${found.length} found` };
}

/**
 * The fields that this plugin reads; each method has only its own.
 * @typedef {{workspace: string, arguments: {folder?: string}, argument: string}} Params
 */

/**
 * @param {string} method
 * @param {Params} params
 * @returns {object}
 */
function answer(method, params) {
  switch (method) {
    case "initialize":
      workspace = params.workspace;
      return { interface: 1 };
    case "tool/call":
      return list(params.arguments.folder ?? "");
    case "command/run":
      return { say: list(params.argument).text };
    default:
      throw new Error(`Unknown method ${method}.`);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{id?: number, method: string, params: Params}} */
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  let reply;
  try {
    reply = { result: answer(method, params) };
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    reply = { error: { code: -32000, message } };
  }
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...reply })}\n`);
}
