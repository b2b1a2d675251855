// The page that `belay export --html` writes. Every part shows the log as it stood after one event.

import { el } from "../transcript/dom";
import { dollars } from "../usage";
import { conversation } from "./conversation";
import { details } from "./event";
import { type Data, Log } from "./log";
import { type Pane, type Tab, tabs } from "./panes";
import { Player } from "./player";
import { request } from "./request";
import { timeline } from "./timeline";
import { list, tree } from "./tree";
import { MARKS, count, joined, mark, short } from "./words";

const log = new Log(JSON.parse(document.getElementById("session")?.textContent ?? "") as Data);
const { id, title, total, events } = log.data;
const player = new Player(log, (seq) => panes.forEach((pane) => pane.show(seq)));
const seek = (seq: number) => player.seek(seq);

const marked = Object.entries(MARKS).flatMap(([kind, label]): Tab[] => {
  const found = events.filter((event) => mark(event, log) === kind);
  const badge = el("span", `badge ${kind}`, String(found.length));
  return found.length ? [{ label, badge, make: () => list(log, found, seek) }] : [];
});
const bars = timeline(log, seek);
const columns = [
  tabs("outline", [{ label: "Events", make: () => tree(log, seek) }, ...marked]),
  tabs("", [{ label: "Transcript", make: () => conversation(log) }]),
  tabs("", [
    { label: "What the model saw", make: () => request(log) },
    { label: "This event", make: () => details(log) },
  ]),
];
const panes: Pane[] = [bars, ...columns];

const facts = joined(
  id,
  new Date(events[0]?.time ?? 0).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  count(log.steps.length, "step"),
  total.inputTokens && `${short(total.inputTokens)} tokens in, ${short(total.outputTokens)} out`,
  dollars(total),
);
document.title = joined(title, "belay");
document.body.append(
  el("header", "", el("h1", "", title || "Untitled session"), el("p", "", facts)),
  bars.element,
  player.element,
  el("main", "", ...columns.map((column) => column.element)),
);
seek(log.last);
