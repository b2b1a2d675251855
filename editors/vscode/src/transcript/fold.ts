// Folds events into the items of a transcript. A fold may begin at any `step/start`.

import type { ApprovalAsked, Event, ToolResult, TurnReason, UserMessage } from "#protocol";

export interface Answer {
  kind: "answer";
  text: string;
  reasoning: string;
  /** An abandoned attempt led to no message. */
  state: "streaming" | "done" | "abandoned";
}

export interface Call {
  kind: "call";
  seq: number;
  name: string;
  title: string;
  /** A script made it. */
  nested?: boolean;
  /** The end of the live output. */
  output: string;
  waiting?: ApprovalAsked & { seq: number };
  /** What the call put to the user. It can still be read once it is decided. */
  plan?: string | null;
  result?: ToolResult;
}

export interface Note {
  kind: "note";
  tone: "info" | "warning" | "error";
  text: string;
}

/** Text for the model that the user did not write. */
export interface Aside {
  kind: "aside";
  label: string;
  text: string;
}

/** Where a message stands in the log, and the step that first sent it. */
export interface Place {
  seq: number;
  step: number;
}

export type Item = Answer | Call | Note | Aside | ({ kind: "user"; place: Place } & UserMessage);

const LIVE_OUTPUT = 8000;

const ENDINGS: Partial<Record<TurnReason, [Note["tone"], string]>> = {
  cancelled: ["info", "Cancelled."],
  interrupted: ["warning", "belay stopped during this turn. Nothing was run again. Send a message to go on."],
  blocked: ["warning", "The turn was blocked."],
  "max-tokens": ["warning", "The answer reached the model's output limit."],
  error: ["error", "The turn failed."],
};

/** What each plugin's messages are about. */
const TOLD: Record<string, string> = {
  prompt: "about this session",
  skills: "which skills there are",
  instructions: "the project's instructions",
  "hook-answers": "what a hook said",
  checks: "what the checks found",
  documents: "about your files",
  review: "what you reverted",
  jobs: "about background jobs",
  workflows: "about a workflow",
  handoff: "what the last session handed over",
  "repeat-guard": "that it repeats itself",
  goals: "about the goal",
  subagent: "a subagent's report",
};

export class Fold {
  private answer?: Answer;
  private step = 0;
  /** Calls without a result, by their own `seq` and by that of their approval. */
  private readonly calls = new Map<number, Call>();

  /** `changed` hears of each item when it is new, in order, and whenever it changes. */
  constructor(private readonly changed: (item: Item) => void) {}

  apply(event: Event): void {
    switch (event.type) {
      case "step/start":
        this.step = event.data.step;
        return;
      case "user/message": {
        const { source, text } = event.data;
        const place = { seq: event.seq, step: this.step };
        return this.changed(
          source
            ? { kind: "aside", label: `Told the model ${TOLD[source] ?? `a note from ${source}`}`, text }
            : { kind: "user", place, ...event.data },
        );
      }
      case "assistant/chunk":
        this.answer ??= { kind: "answer", text: "", reasoning: "", state: "streaming" };
        this.answer[event.data.kind] += event.data.text;
        return this.changed(this.answer);
      case "assistant/message": {
        const { text, reasoning = "" } = event.data;
        if (this.answer) Object.assign(this.answer, { text, reasoning });
        else if (text || reasoning) this.answer = { kind: "answer", text, reasoning, state: "done" };
        return this.endAnswer("done");
      }
      case "request/failed":
      case "step/end":
        return this.endAnswer("abandoned");
      case "tool/call": {
        const { name, title, nested } = event.data;
        const call: Call = { kind: "call", seq: event.seq, name, title, nested, output: "" };
        this.calls.set(event.seq, call);
        return this.changed(call);
      }
      case "approval/asked": {
        const { seq, data } = event;
        // A subagent in the background asks under a call that has ended, and gets a card of its own.
        const own: Call = { kind: "call", seq, name: data.tool, title: data.title, output: "" };
        this.calls.set(seq, this.calls.get(event.parent ?? 0) ?? own);
        return this.update(seq, (call) => Object.assign(call, { waiting: { ...data, seq }, plan: data.plan }));
      }
      case "approval/decided": {
        const { id, decision, message } = event.data;
        return this.update(id, (call) => {
          call.waiting = undefined;
          const card = { summary: decision, failed: decision === "reject" || decision === "withdrawn" };
          if (call.seq === id) call.result = { callId: "", text: message ?? "", card };
          this.calls.delete(id);
        });
      }
      case "tool/output":
        return this.update(event.parent, (call) => (call.output = (call.output + event.data.text).slice(-LIVE_OUTPUT)));
      case "tool/result":
        return this.update(event.parent, (call) => {
          call.result = event.data;
          this.calls.delete(call.seq);
        });
      case "turn/end": {
        const ending = ENDINGS[event.data.reason];
        if (ending) this.note(ending[0], event.data.message ?? ending[1]);
        return;
      }
      case "hook/decision":
        if (event.data.action === "retry") this.note("warning", `Retrying: ${event.data.reason}`);
        return;
      case "notice":
        return this.note("info", event.data.text);
      case "surface/replace": {
        const label =
          typeof event.data.keep === "number" ? "Earlier results were shortened" : "Earlier messages were summarised";
        return this.changed({ kind: "aside", label, text: event.data.text });
      }
    }
  }

  private note(tone: Note["tone"], text: string): void {
    this.changed({ kind: "note", tone, text });
  }

  private endAnswer(state: Answer["state"]): void {
    if (this.answer) this.changed(Object.assign(this.answer, { state }));
    this.answer = undefined;
  }

  private update(seq: number | null | undefined, change: (call: Call) => void): void {
    const call = this.calls.get(seq ?? 0);
    if (!call) return;
    change(call);
    this.changed(call);
  }
}
