// The transcript up to an event. It holds only the last few steps, until the reader asks for more.

import { button, el, fill } from "../transcript/dom";
import { Transcript } from "../transcript/view";
import type { Log } from "./log";
import type { Pane } from "./panes";

const STEPS = 15;

export function conversation(log: Log): Pane {
  const element = el("div", "pane conversation");
  let transcript = new Transcript();
  /** The index of the first step shown, and the last event shown. */
  let [from, shown] = [0, Infinity];

  function restart(step: number): void {
    from = Math.max(0, step);
    shown = (log.steps[from]?.first ?? 1) - 1;
    transcript = new Transcript();
    fill(element, from > 0 && button("link earlier", "Show earlier steps", earlier), transcript.element);
  }

  function extend(seq: number): void {
    transcript.add(log.data.events.slice(shown, seq));
    transcript.paint();
    shown = seq;
  }

  function earlier(): void {
    const [seq, below] = [shown, element.scrollHeight - element.scrollTop];
    restart(from - Math.max(STEPS, log.stepAt(seq) - from));
    extend(seq);
    element.scrollTop = element.scrollHeight - below;
  }

  function show(seq: number): void {
    const step = log.stepAt(seq);
    // A fold only goes forward.
    if (seq < shown || step - from > 2 * STEPS) restart(step - STEPS);
    extend(seq);
    element.scrollTop = element.scrollHeight;
  }
  return { element, show };
}
