// The exported session, indexed once. A place in it is a `seq`, and sequence numbers have no gaps.

import type { Event, StepEnd, Total } from "#protocol";

/** One message of the surface. A request holds it if its `seq` lies after `since` and not after `until`. */
export interface Seen {
  /** Orders the messages of a request. */
  at: number;
  /** The event that it came from. */
  seq: number;
  since: number;
  until?: number;
  /** What the model read, where that is not the event's own text. */
  text?: string;
}

/** What server/src/page/mod.rs writes into the page. */
export interface Data {
  id: string;
  title: string;
  total: Total;
  events: Event[];
  seen: Seen[];
  /** By `seq`, for each `fs/write` that no result shows. */
  diffs: Record<number, string>;
}

export type EventOf<T extends Event["type"]> = Extract<Event, { type: T }>;

export interface Step {
  number: number;
  /** The steps share out all events: what lies between two belongs to the earlier. */
  first: number;
  last: number;
  start: Event;
  /** One for each attempt. */
  requests: { start: EventOf<"request/start">; header?: EventOf<"request/header"> }[];
  end?: StepEnd;
  /** Tools, and waiting for approvals. */
  restMs: number;
}

export class Log {
  readonly steps: Step[] = [];
  readonly last: number;
  readonly workspace: string;
  private readonly indices: number[] = [];

  constructor(readonly data: Data) {
    this.last = data.events.length;
    this.workspace = data.events.find((event) => event.type === "session/start")?.data.workspace ?? "";
    let header: EventOf<"request/header"> | undefined;
    for (const event of data.events) {
      const step = this.steps.at(-1);
      if (event.type === "step/start") {
        if (step) step.last = event.seq - 1;
        const first = step ? event.seq : 1;
        this.steps.push({ number: event.data.step, first, last: this.last, start: event, requests: [], restMs: 0 });
      } else if (event.type === "request/header") {
        header = event;
      } else if (event.type === "request/start") {
        step?.requests.push({ start: event, header });
      } else if (event.type === "step/end" && step) {
        step.end = event.data;
        // Recovery ends an interrupted step, perhaps days later.
        if (event.data.status !== "interrupted")
          step.restMs = Math.max(0, event.time - step.start.time - event.data.latencyMs);
      }
      this.indices.push(Math.max(0, this.steps.length - 1));
    }
  }

  event(seq: number | null | undefined): Event | undefined {
    return this.data.events[(seq ?? 0) - 1];
  }

  /** The index of the step that holds `seq`, if the session has steps. */
  stepAt(seq: number): number {
    return this.indices[Math.min(seq, this.last) - 1] ?? 0;
  }

  /** Where `seq` lies on the timeline, from 0 to 1. Every step is equally wide. */
  share(seq: number): number {
    const index = this.stepAt(seq);
    const step = this.steps[index];
    if (!step) return seq / this.last;
    return (index + (seq - step.first + 1) / (step.last - step.first + 1)) / this.steps.length;
  }

  seqAt(share: number): number {
    const place = share * this.steps.length;
    const step = this.steps[Math.floor(place)];
    if (!step) return Math.round(share * this.last);
    return step.first + Math.floor((place % 1) * (step.last - step.first + 1));
  }

  /** The messages of the request that began at `seq`, in order. */
  seenBy(seq: number): Seen[] {
    return this.data.seen.filter(({ since, until = seq }) => since < seq && seq <= until).sort((a, b) => a.at - b.at);
  }
}
