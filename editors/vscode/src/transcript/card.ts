// The card of a tool call. It knows no tool: all that it says comes from the call's events.

import type { Decision, Task } from "#protocol";
import { asPlace, button, el, fill, icon } from "./dom";
import type { Call, Place } from "./fold";
import { Markdown } from "./markdown";

/** Each is a slash command. */
export type Way = "fork" | "rewind" | "request";

/** What a live page can do. Without them a transcript is for reading only. */
export interface Actions {
  decide(id: number, decision: Decision, message?: string): void;
  showCall(id: number): void;
  goBack(way: Way, place: Place): void;
}

type Asked = NonNullable<Call["waiting"]>;

const DIFF_LINES = 300;
const RESULT_CHARACTERS = 20_000;
const OUTPUT_PLACE = /(?<![\w./:-])([\w./-]{1,200}\.[a-z]\w*):(\d+)/gi;
const TASK_ICONS = { pending: "circle-large-outline", active: "arrow-circle-right", done: "pass-filled" };
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "gap" };

/** Spells out characters that could hide or reorder a part of what the user is to judge. */
export function visible(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);
}

/** A diff's lines, with a file's name in place of its two header lines. */
function diffLines(text: string): [kind: string, text: string][] {
  const lines: [string, string][] = [];
  // Changed code can look like a header, so a hunk's lines are counted off, on both sides.
  let left = 0;
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const [hunk, old = 1, fresh = 1] = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line) ?? [];
    if (hunk) left = Number(old) + Number(fresh);
    const before = lines.at(-1)?.[1] ?? "";
    if (left < 0 && line.startsWith("+++ ") && before.startsWith("--- ")) {
      lines[lines.length - 1] = ["file", (line === "+++ /dev/null" ? before : line).replace(/^.{4}([ab]\/)?/, "")];
    } else {
      lines.push([LINE_KINDS[line.charAt(0)] ?? "", line]);
      left -= { " ": 2, "+": 1, "-": 1 }[line.charAt(0)] ?? 0;
    }
  }
  return lines;
}

export function diff(text: string, limit = DIFF_LINES): HTMLElement {
  const lines = diffLines(text);
  // The title names a lone file.
  if (lines.findLastIndex(([kind]) => kind === "file") === 0) lines.shift();
  const rows = lines.slice(0, limit).map(([kind, line]) => el("span", kind, visible(line.replace(/\r$/, "")) || " "));
  if (lines.length > limit) rows.push(el("span", "gap", `${lines.length - limit} more lines`));
  const code = el("code", "");
  for (const row of rows) code.append(row);
  return el("pre", "diff", code);
}

function output(text: string): HTMLElement {
  const code = el("code", "");
  let end = 0;
  for (const { 0: whole, 1: path = "", 2: line, index } of text.matchAll(OUTPUT_PLACE)) {
    code.append(text.slice(end, index), asPlace(el("a", "", whole), path, line));
    end = index + whole.length;
  }
  code.append(text.slice(end));
  return el("pre", "output", code);
}

function checklist(tasks: Task[]): HTMLElement {
  const row = ({ text, status }: Task) => {
    const item = el("li", status, icon(TASK_ICONS[status]), el("span", "", text));
    item.ariaLabel = `${text}: ${status}`;
    return item;
  };
  return el("ul", "checklist", ...tasks.map(row));
}

function plan(text: string): HTMLElement {
  const markdown = new Markdown();
  markdown.finish(text);
  return el("div", "plan", markdown.element);
}

function field(label: string, send: (text: string) => void): HTMLInputElement {
  const input = el("input", "");
  input.placeholder = input.ariaLabel = label;
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing && input.value.trim()) send(input.value);
  });
  return input;
}

function question({ seq, reason }: Asked, choices: string[], actions: Actions): HTMLElement {
  const answer = (text: string) => actions.decide(seq, "once", text);
  // A number that is sent as a message picks its choice, unless a choice is itself a number.
  const numbered = !choices.some((choice) => /^\+?\d+$/.test(choice));
  const label = (choice: string, index: number) => (numbered ? `${index + 1}. ` : "") + visible(choice);
  return el(
    "div",
    "approval question",
    el("p", "plain", visible(reason)),
    ...choices.map((choice, index) => button("secondary", label(choice, index), () => answer(choice))),
    field(choices.length ? "Or give another answer" : "Your answer", answer),
    button("link", "Give no answer", () => actions.decide(seq, "reject")),
  );
}

function approval(asked: Asked, actions: Actions): HTMLElement {
  if (asked.choices) return question(asked, asked.choices, actions);
  const message = field(asked.plan ? "Or say what to change" : "Or say what to do instead", () => decide("reject")());
  const decide = (decision: Decision) => (): void => actions.decide(asked.seq, decision, message.value || undefined);
  const rules = asked.rules?.join(", ");
  return el(
    "div",
    "approval",
    el("p", "", asked.reason),
    el(
      "div",
      "buttons",
      button("primary", asked.plan ? "Accept" : "Allow", decide("once")),
      button("secondary", "Reject", decide("reject")),
      asked.diff && button("secondary", "Open diff", () => actions.showCall(asked.seq)),
    ),
    rules &&
      el(
        "p",
        "rules",
        "Allow ",
        el("code", "", rules),
        " ",
        button("link", "for this session", decide("session")),
        " or ",
        button("link", "always", decide("always")),
      ),
    message,
  );
}

function state({ waiting, result }: Call): [name: string, icon: string] {
  if (waiting) return ["waiting", waiting.choices ? "question" : "shield"];
  if (!result) return ["running", "loading codicon-modifier-spin"];
  return result.card.failed ? ["failed", "error"] : ["done", "check"];
}

export function card(call: Call, actions?: Actions): { element: HTMLElement; paint(): void } {
  const [head, body] = [el("summary", ""), el("div", "body")];
  const element = el("details", "", head, body);
  let chosen = false;
  let asked: Call["waiting"];
  head.addEventListener("click", () => (chosen = true));

  // A closed card has no body, which keeps a long session light.
  function paintBody(): void {
    const { waiting, result } = call;
    if (waiting && waiting === asked) return;
    asked = waiting;
    if (waiting) {
      const command = waiting.command && el("pre", "command", visible(waiting.command));
      return fill(
        body,
        call.plan && plan(call.plan),
        command,
        waiting.diff && diff(waiting.diff),
        actions && approval(waiting, actions),
      );
    }
    if (!element.open) return fill(body);
    if (!result) return fill(body, call.output && output(call.output.trimEnd()));
    if (result.card.checklist) return fill(body, checklist(result.card.checklist));
    if (call.plan) return fill(body, plan(call.plan), result.code && output(result.text));
    const changed = result.card.diff;
    // The result of a call that was cut short lacks what it had printed.
    const text = result.code && call.output ? `${call.output}\n${result.text}` : result.text;
    fill(
      body,
      changed ? diff(changed) : output(text.slice(0, RESULT_CHARACTERS).trimEnd()),
      actions &&
        (Boolean(changed) || text.length > RESULT_CHARACTERS) &&
        button("link more", changed ? "Open diff" : "Open all", () => actions.showCall(call.seq)),
    );
  }
  element.addEventListener("toggle", paintBody);

  function paint(): void {
    const [name, glyph] = state(call);
    const shown = call.result?.card;
    const place = shown?.location ?? call.waiting?.location;
    const title = el("span", "title", call.title);
    title.title = call.title;
    if (!element.classList.contains(name)) {
      element.className = `item card ${name}${call.nested ? " nested" : ""}`;
      const summary = shown && el("span", "outcome", shown.summary);
      fill(head, icon(glyph), el("b", "", call.name), place ? asPlace(title, place.path, place.line) : title, summary);
      head.ariaLabel = `${call.name} ${call.title}: ${shown?.summary ?? name}`;
    }
    if (call.waiting) element.open = true;
    else if (!chosen)
      element.open = Boolean(shown ? shown.diff || shown.failed || shown.checklist?.length : call.output);
    paintBody();
  }
  return { element, paint };
}
