// The buttons and keys that move through the log, and the clock that plays it.

import { button, el, fill, icon, iconButton } from "../transcript/dom";
import type { Log } from "./log";
import { stepText } from "./words";

const SPEEDS = [1, 4, 16];
/** A longer pause in the log, such as one between two turns, plays as this. */
const LONGEST_PAUSE_MS = 1500;

export class Player {
  readonly element: HTMLElement;
  seq = 0;
  private speed = 1;
  private frame?: number;
  private readonly toggle = iconButton("play", "Play", () => this.playOrPause());
  private readonly step = el("span", "now");
  private readonly place = el("span", "where");

  constructor(
    private readonly log: Log,
    private readonly moved: (seq: number) => void,
  ) {
    const speed = button("secondary speed", "1×", () => {
      this.speed = SPEEDS[SPEEDS.indexOf(this.speed) + 1] ?? 1;
      speed.textContent = `${this.speed}×`;
    });
    speed.title = "Speed";
    const back = iconButton("chevron-left", "Previous step", () => this.stepBy(-1));
    const on = iconButton("chevron-right", "Next step", () => this.stepBy(1));
    this.element = el("div", "player", back, this.toggle, on, speed, this.step, this.place);
    document.addEventListener("keydown", (event) => this.press(event));
  }

  seek(seq: number): void {
    this.pause();
    this.move(seq);
  }

  private move(seq: number): void {
    this.seq = Math.min(Math.max(seq, 1), this.log.last);
    const step = this.log.steps[this.log.stepAt(this.seq)];
    const time = new Date(this.log.event(this.seq)?.time ?? 0).toLocaleTimeString();
    this.step.textContent = step ? stepText(step) : "";
    this.place.textContent = `Event ${this.seq} of ${this.log.last} · ${time}`;
    this.moved(this.seq);
  }

  /** Goes to the end of a step, where all of it shows. */
  private stepBy(offset: number): void {
    const index = this.log.stepAt(this.seq);
    const step = this.log.steps[index];
    const target = offset > 0 && step && this.seq < step.last ? step : this.log.steps[index + offset];
    this.seek(target?.last ?? offset * this.log.last);
  }

  private press(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const onControl = event.target instanceof Element && event.target.matches("button, summary");
    if (offset && event.shiftKey) this.stepBy(offset);
    else if (offset) this.seek(this.seq + offset);
    else if (event.key === "Home") this.seek(1);
    else if (event.key === "End") this.seek(this.log.last);
    else if (event.key === " " && !onControl) this.playOrPause();
    else return;
    event.preventDefault();
  }

  private playOrPause(): void {
    if (this.frame !== undefined) return this.pause();
    if (this.seq === this.log.last) this.move(1);
    this.label("debug-pause", "Pause");
    let [before, owed] = [performance.now(), 0];
    const tick = () => {
      const now = performance.now();
      // A hidden tab gets no frames, and should not skip ahead when it shows again.
      owed += Math.min(now - before, 100) * this.speed;
      before = now;
      let seq = this.seq;
      while (seq < this.log.last && this.pauseAfter(seq) <= owed) owed -= this.pauseAfter(seq++);
      if (seq > this.seq) this.move(seq);
      if (seq === this.log.last) this.pause();
      else this.frame = requestAnimationFrame(tick);
    };
    this.frame = requestAnimationFrame(tick);
  }

  private pauseAfter(seq: number): number {
    const gap = (this.log.event(seq + 1)?.time ?? 0) - (this.log.event(seq)?.time ?? 0);
    return Math.min(Math.max(gap, 0), LONGEST_PAUSE_MS);
  }

  private pause(): void {
    if (this.frame === undefined) return;
    cancelAnimationFrame(this.frame);
    this.frame = undefined;
    this.label("play", "Play");
  }

  private label(glyph: string, title: string): void {
    fill(this.toggle, icon(glyph));
    this.toggle.title = this.toggle.ariaLabel = title;
  }
}
