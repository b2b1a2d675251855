// One event in full: a row for each of its fields, with diffs in colour.

import { diff, visible } from "../transcript/card";
import { el, fill } from "../transcript/dom";
import type { Log } from "./log";
import type { Pane } from "./panes";
import { joined } from "./words";

function fields(value: unknown, path: string): HTMLElement[] {
  if (value !== null && typeof value === "object" && !Array.isArray(value))
    return Object.entries(value).flatMap(([key, inner]) => fields(inner, path ? `${path}.${key}` : key));
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  if (text.length < 60 && !text.includes("\n"))
    return [el("dt", "", path), el("dd", "", el("code", "", visible(text)))];
  const body = /(^|\.)diff$/.test(path) ? diff(text, Infinity) : el("pre", "output", visible(text));
  return [el("dt", "wide", path), el("dd", "wide", body)];
}

export function details(log: Log): Pane {
  const element = el("div", "pane details");
  function show(seq: number): void {
    const event = log.event(seq);
    if (!event) return;
    const changed = log.data.diffs[seq];
    const facts = joined(
      `event ${seq}`,
      event.parent && `caused by ${event.parent}`,
      new Date(event.time).toLocaleString(),
    );
    fill(
      element,
      el("p", "facts", el("b", "", event.type), ` · ${facts}`),
      el("dl", "", ...fields({ ...event.data, ...(changed && { diff: changed }) }, "")),
    );
  }
  return { element, show };
}
