// Short texts for numbers and events, and the kinds of event that the page marks.

import type { Event } from "#protocol";
import type { Log, Step } from "./log";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en");

export const short = (value: number): string => compact.format(value);
export const count = (value: number, noun: string): string => `${whole.format(value)} ${noun}${value === 1 ? "" : "s"}`;
export const joined = (...parts: (string | number | false | null | undefined)[]): string =>
  parts.filter(Boolean).join(" · ");

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

export function stepText({ number, end, restMs }: Step): string {
  const usage = end?.usage;
  return joined(
    `Step ${number}`,
    end?.status !== "completed" && (end?.status ?? "unfinished"),
    end && `model ${duration(end.latencyMs)}`,
    restMs && `tools ${duration(restMs)}`,
    usage && `${short(usage.inputTokens)} in (${short(usage.cachedTokens)} cached), ${short(usage.outputTokens)} out`,
  );
}

const DECISIONS = {
  once: "Allowed once",
  session: "Allowed for the session",
  always: "Allowed always",
  reject: "Rejected",
  withdrawn: "Withdrawn",
};

/** One line about an event. A type that is not named here shows its first text. */
export function gist(event: Event, log: Log): string {
  switch (event.type) {
    case "turn/start":
    case "step/start":
    case "tool/start":
      return "";
    case "inbox/add":
      return event.data.text;
    case "request/header":
      return joined(event.data.route.model, count(event.data.tools.length, "tool"));
    case "request/start":
      return count(event.data.bytes, "byte");
    case "request/failed":
      return event.data.message;
    case "assistant/message":
      return event.data.text || (event.data.calls ?? []).map((call) => call.name).join(", ");
    case "tool/call":
      return `${event.data.name} ${event.data.title}`;
    case "fs/write":
      return event.data.path.startsWith(`${log.workspace}/`)
        ? event.data.path.slice(log.workspace.length + 1)
        : event.data.path;
    case "tool/result":
      return joined(event.data.code, event.data.card.summary);
    case "approval/asked":
      return joined(`${event.data.tool} ${event.data.title}`, event.data.reason);
    case "approval/decided":
      return joined(DECISIONS[event.data.decision], event.data.message);
    case "hook/decision":
      return joined(event.data.plugin, event.data.action, event.data.reason);
    case "surface/replace": {
      const [from, to] = [event.data.from, event.data.to].map((seq) => log.steps[log.stepAt(seq)]?.number ?? 1);
      return `${typeof event.data.keep === "number" ? "Shortened results of" : "Summarised"} steps ${from} to ${to}`;
    }
    case "session/set":
      return `${event.data.key} = ${event.data.value}`;
    case "turn/end":
      return joined(event.data.reason, event.data.message);
    default:
      return Object.values(event.data).find((value) => typeof value === "string") ?? "";
  }
}

export const MARKS = { change: "Changes", approval: "Approvals", compaction: "Compactions", problem: "Problems" };
type Mark = keyof typeof MARKS;

export function mark(event: Event, log: Log): Mark | undefined {
  switch (event.type) {
    case "tool/result":
      if (event.data.card.diff) return "change";
      return event.data.code || event.data.card.failed ? "problem" : undefined;
    case "fs/write":
      return event.seq in log.data.diffs ? "change" : undefined;
    case "approval/asked":
      return "approval";
    case "surface/replace":
      return "compaction";
    case "request/failed":
      return "problem";
    case "turn/end":
      return event.data.reason === "completed" ? undefined : "problem";
    default:
      return undefined;
  }
}
