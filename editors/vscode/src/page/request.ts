// What the model saw at a step: the header and the messages of its request. belay chose the messages.

import type { Event, Image, RequestHeader } from "#protocol";
import { button, el, fill } from "../transcript/dom";
import type { Log, Seen, Step } from "./log";
import { type Pane, section } from "./panes";
import { count, joined } from "./words";

const MESSAGES = 40;
const NAMES: Partial<Record<Event["type"], string>> = {
  "user/message": "user",
  "assistant/message": "assistant",
  "tool/result": "tool",
  "surface/replace": "summary",
};

function part(className: string, name: string, gist: string, body: () => Node[], tag = "", open = false): HTMLElement {
  const head = el("summary", "", el("b", "", name), el("span", "gist", gist.slice(0, 200)), tag && el("em", "", tag));
  return section(`part ${className}`, head, body, open);
}

const block = (text: string) => el("pre", "", text);

function headerParts({ system, tools }: RequestHeader): HTMLElement[] {
  const specs = () =>
    tools.map(({ name, description, parameters }) =>
      part("", name, description, () => [block(`${description}\n\n${JSON.stringify(parameters, null, 2)}`)]),
    );
  return [
    part("", "system", system, () => [block(system)]),
    part("", "tools", tools.map((tool) => tool.name).join(", "), specs),
  ];
}

function images(event: Event): Image[] {
  if (event.type === "user/message") return (event.data.attachments ?? []).flatMap((it) => it.image ?? []);
  return event.type === "tool/result" ? (event.data.images ?? []) : [];
}

function message(log: Log, seen: Seen, fresh: boolean): HTMLElement | undefined {
  const event = log.event(seen.seq);
  if (!event || !("text" in event.data)) return undefined;
  const calls = event.type === "assistant/message" ? (event.data.calls ?? []) : [];
  const texts = [
    seen.text ?? event.data.text,
    ...calls.map((call) => `${call.name} ${call.arguments}`),
    ...images(event).map(({ mediaType, width, height }) => `[${mediaType}, ${width} × ${height}]`),
  ].filter(Boolean);
  const name = NAMES[event.type] ?? event.type;
  const tag = joined(seen.since > seen.seq && "shortened", fresh && "new");
  return part(
    `message from-${name}`,
    name,
    texts[0] ?? "",
    () => texts.map(block),
    tag,
    fresh && !tag.startsWith("short"),
  );
}

export function request(log: Log): Pane {
  const element = el("div", "pane request");
  let shown: unknown;

  function paint(index: number, step: Step, attempt: Step["requests"][number], limit: number): void {
    const { start, header } = attempt;
    const seen = log.seenBy(start.seq);
    const earlier = log.steps.slice(0, index + 1).flatMap((it) => it.requests);
    const before = earlier[earlier.indexOf(attempt) - 1]?.start.seq ?? 0;
    const attempts = step.requests.length;
    const facts = joined(
      attempts > 1 && `attempt ${step.requests.indexOf(attempt) + 1} of ${attempts}`,
      header?.data.route.model,
      count(seen.length, "message"),
      count(start.data.bytes, "byte"),
    );
    const more = () => paint(index, step, attempt, limit * 4);
    fill(
      element,
      el("p", "facts", el("b", "", `Step ${step.number}`), ` · ${facts}`),
      ...(header ? headerParts(header.data) : []),
      seen.length > limit &&
        button("link earlier", `Show more of ${count(seen.length - limit, "earlier message")}`, more),
      ...seen.slice(-limit).map((it) => message(log, it, it.since > before)),
    );
  }

  function show(seq: number): void {
    const index = log.stepAt(seq);
    const step = log.steps[index];
    const attempt = step?.requests.findLast(({ start }) => start.seq <= seq) ?? step?.requests[0];
    if (attempt && attempt === shown) return;
    shown = attempt;
    if (!step || !attempt) return fill(element, el("p", "facts", "No request was sent here."));
    paint(index, step, attempt, MESSAGES);
    element.scrollTop = element.scrollHeight;
  }
  return { element, show };
}
