// Time and tokens by step. A series is one SVG path, however many steps there are.

import { el } from "../transcript/dom";
import type { Log, Step } from "./log";
import { MARKS, duration, mark, short, stepText } from "./words";

type Series = [name: string, label: string, value: (step: Step) => number];

const TIME: Series[] = [
  ["model", "model", (step) => step.end?.latencyMs ?? 0],
  ["rest", "tools", (step) => step.restMs],
];
const TOKENS: Series[] = [
  ["cached", "cached", (step) => step.end?.usage?.cachedTokens ?? 0],
  ["input", "input", ({ end }) => (end?.usage ? Math.max(0, end.usage.inputTokens - end.usage.cachedTokens) : 0)],
  ["written", "output", (step) => step.end?.usage?.outputTokens ?? 0],
];
/** With more steps than this, gaps between the bars would blur them. */
const SPACED = 150;
const DOTS = 1000;

function svg(tag: string, attributes: Record<string, string>, ...children: Element[]): Element {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function plot(width: number, height: number, paths: Element[]): Element {
  return svg("svg", { viewBox: `0 0 ${width || 1} ${height || 1}`, preserveAspectRatio: "none" }, ...paths);
}

/** Stacked bars, and the key to them. */
function lane(steps: Step[], title: string, series: Series[], format: (value: number) => string): [Element, Element] {
  const sum = (step: Step, end: number) => series.slice(0, end).reduce((total, [, , value]) => total + value(step), 0);
  const top = steps.reduce((most, step) => Math.max(most, sum(step, series.length)), 0);
  const gap = steps.length > SPACED ? 0 : 0.04;
  const paths = series.map(([name, , value], level) => {
    const bar = (step: Step, x: number) =>
      `M${x + gap} ${top - sum(step, level)}v${-value(step)}H${x + 1 - gap}v${value(step)}z`;
    return svg("path", { class: name, d: steps.map(bar).join("") });
  });
  const key = el(
    "div",
    "key",
    el("div", "", el("b", "", title), top ? ` up to ${format(top)}` : " not counted"),
    el("div", "", ...series.map(([name, label]) => el("span", `swatch ${name}`, label))),
  );
  return [key, plot(steps.length, top, paths)];
}

/** A dot is a line of no length, which stays round when the plot is stretched. Later kinds lie on top. */
function marks(log: Log): Element {
  const paths = Object.keys(MARKS).map((kind) => {
    const found = log.data.events.filter((event) => mark(event, log) === kind);
    const places = new Set(found.map((event) => Math.round(log.share(event.seq) * DOTS)));
    return svg("path", { class: kind, d: [...places].map((x) => `M${x} 0.5h0`).join("") });
  });
  const element = plot(DOTS, 1, paths);
  element.classList.add("dots");
  return element;
}

export function timeline(log: Log, seek: (seq: number) => void): { element: HTMLElement; show(seq: number): void } {
  const [timeKey, time] = lane(log.steps, "Time", TIME, duration);
  const [tokenKey, tokens] = lane(log.steps, "Tokens", TOKENS, short);
  const future = el("div", "future");
  const scrubber = el("input", "");
  Object.assign(scrubber, { type: "range", min: "0", max: "1", step: "any", ariaLabel: "Position" });
  scrubber.addEventListener("input", () => seek(log.seqAt(scrubber.valueAsNumber)));
  // The scrubber lies over the bars, so a click or a drag anywhere on them moves it.
  const track = el("div", "track", time, tokens, marks(log), future, scrubber);
  track.addEventListener("pointermove", ({ offsetX }) => {
    const step = log.steps[Math.floor((offsetX / track.clientWidth) * log.steps.length)];
    track.title = step ? stepText(step) : "";
  });
  function show(seq: number): void {
    const share = log.share(seq);
    future.style.left = `${share * 100}%`;
    scrubber.valueAsNumber = share;
    scrubber.ariaValueText = `Event ${seq} of ${log.last}`;
  }
  return { element: el("div", "timeline", el("div", "keys", timeKey, tokenKey), track), show };
}
