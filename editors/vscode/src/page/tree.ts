// The events as a tree of turns, steps and causes, and as lists of one kind. Rows are built when they show.

import type { Event } from "#protocol";
import { button, el, icon } from "../transcript/dom";
import type { Log, Step } from "./log";
import type { Pane } from "./panes";
import { gist, joined, mark } from "./words";

const GIST = 200;
const GROUP = 50;
type Seek = (seq: number) => void;

function row(log: Log, event: Event, label: string, text: string, seek: Seek): HTMLElement {
  const element = button(
    `row ${mark(event, log) ?? ""}`,
    el("b", "", label),
    () => seek(event.seq),
    text.slice(0, GIST),
  );
  element.append(el("span", "gist", text.slice(0, GIST)), el("span", "seq", String(event.seq)));
  return element;
}

/** Marks one row at a time, and keeps it in sight. */
function highlighter(): (element?: HTMLElement) => void {
  let current: HTMLElement | undefined;
  return (element) => {
    current?.removeAttribute("aria-current");
    current = element;
    element?.setAttribute("aria-current", "true");
    element?.scrollIntoView({ block: "nearest" });
  };
}

/** Streamed pieces have no row of their own. */
const isPiece = (event: Event) => event.type === "assistant/chunk" || event.type === "tool/output";

/**
 * An event hangs under its cause, unless that lies outside its step, as a message's `inbox/add` does.
 * A node's id is its event's `seq`. Ids after the last are groups, which keep long lists of siblings out of the page.
 */
function shape(log: Log): { parents: number[]; children: Map<number, number[]> } {
  const parents = [0];
  const children = new Map<number, number[]>();
  let [turn, step] = [0, 0];
  for (const event of log.data.events) {
    const around = step || turn;
    const parent = Math.max(event.parent ?? 0, around);
    parents.push(parent);
    if (!isPiece(event) && !children.get(parent)?.push(event.seq)) children.set(parent, [event.seq]);
    if (event.type === "turn/start") turn = event.seq;
    else if (event.type === "step/start") step = event.seq;
    else if (event.type === "step/end") step = 0;
    else if (event.type === "turn/end") turn = 0;
  }
  for (const [parent, all] of children) {
    if (all.length <= 2 * GROUP) continue;
    const groups: number[] = [];
    for (let at = 0; at < all.length; at += GROUP) {
      const [group, members] = [parents.push(parent) - 1, all.slice(at, at + GROUP)];
      for (const member of members) parents[member] = group;
      children.set(group, members);
      groups.push(group);
    }
    children.set(parent, groups);
  }
  return { parents, children };
}

export function tree(log: Log, seek: Seek): Pane {
  const { parents, children } = shape(log);
  const nodes = new Map<number, { row: HTMLElement; expand(open: boolean): boolean }>();
  const highlight = highlighter();
  /** The nodes that opened only to show the current event; they close again behind it. */
  const revealed = new Set<number>();

  function describe(event: Event): [label: string, text: string] {
    const within = (step?: Step) => log.data.events.slice(step?.start.seq, step?.last ?? 0);
    if (event.type === "turn/start") {
      const first = log.steps.find(({ start }) => start.seq > event.seq);
      const asked = first?.start.parent === event.seq && within(first).findLast((it) => it.type === "user/message");
      return [`Turn ${event.data.turn}`, asked ? gist(asked, log) : ""];
    }
    if (event.type !== "step/start") return [event.type, gist(event, log)];
    const inside = within(log.steps[log.stepAt(event.seq)]);
    const calls = inside.filter((it) => it.type === "tool/call" && !it.data.nested);
    const told = calls.length ? calls : inside.filter((it) => it.type === "assistant/message");
    return [`Step ${event.data.step}`, joined(...told.map((it) => gist(it, log)))];
  }

  function rowOf(id: number): HTMLElement {
    const event = log.event(id);
    if (event) return row(log, event, ...describe(event), seek);
    const members = children.get(id) ?? [];
    const [first = 1, last = 1] = [members[0], members.at(-1)];
    const [from, to] = [first, last].map((seq) => log.steps[log.stepAt(seq)]?.number);
    return button("row", el("b", "", from === to ? `Events ${first} to ${last}` : `Steps ${from} to ${to}`), () =>
      seek(first),
    );
  }

  function node(id: number): HTMLElement {
    const line = rowOf(id);
    const element = el("div", "node", line);
    let list: HTMLElement | undefined;
    const twist = button("twist", icon("chevron-right"), () => {
      revealed.delete(id);
      expand(twist.ariaExpanded !== "true");
    });
    /** Says whether that changed anything. */
    function expand(open: boolean): boolean {
      if (twist.ariaExpanded === String(open)) return false;
      twist.ariaExpanded = String(open);
      if (open) element.append((list ??= branch("children", id)));
      else list?.remove();
      return true;
    }
    twist.ariaLabel = "Expand";
    expand(false);
    if (children.has(id)) element.prepend(twist);
    nodes.set(id, { row: line, expand });
    return element;
  }

  function branch(className: string, seq: number): HTMLElement {
    const element = el("div", className);
    for (const child of children.get(seq) ?? []) element.append(node(child));
    return element;
  }

  function show(seq: number): void {
    const event = log.event(seq);
    const target = event && isPiece(event) ? (parents[seq] ?? 0) : seq;
    const path: number[] = [];
    for (let at = target; at; at = parents[at] ?? 0) if (children.has(at)) path.unshift(at);
    for (const at of revealed) if (!path.includes(at) && revealed.delete(at)) nodes.get(at)?.expand(false);
    for (const at of path) if (nodes.get(at)?.expand(true)) revealed.add(at);
    highlight(nodes.get(target)?.row);
  }
  return { element: branch("pane tree", 0), show };
}

/** The marked `events`, each with what it was about or how it ended. */
export function list(log: Log, events: Event[], seek: Seek): Pane {
  const decided = new Map(log.data.events.flatMap((it) => (it.type === "approval/decided" ? [[it.data.id, it]] : [])));
  const element = el("div", "pane list");
  const rows = events.map((event) => {
    const [cause, decision] = [log.event(event.parent), decided.get(event.seq)];
    const undecided = event.type === "approval/asked" && "Not decided";
    const about = decision ?? (cause?.type === "tool/call" && !undecided && cause);
    const text = joined(about ? gist(about, log) : undecided, gist(event, log));
    const label = `Step ${log.steps[log.stepAt(event.seq)]?.number ?? 0}`;
    return element.appendChild(row(log, event, label, text, seek));
  });
  const highlight = highlighter();
  return { element, show: (seq) => highlight(rows[events.findLastIndex((event) => event.seq <= seq)]) };
}
