// Shows events as a transcript. This folder knows nothing of VS Code, so that any page can use it.

import type { Attachment, Event } from "#protocol";
import { type Actions, type Way, card } from "./card";
import { asPlace, el, icon, iconButton } from "./dom";
import { type Answer, Fold, type Item } from "./fold";
import { Markdown } from "./markdown";

interface Shown {
  element: HTMLElement;
  paint?(): void;
}

const WAYS: [Way, string, string][] = [
  ["fork", "repo-forked", "Fork from before this message"],
  ["rewind", "discard", "Rewind to before this message"],
  ["request", "json", "Show the request with this message"],
];

export function attachmentLabel({ path, startLine, endLine }: Attachment): string {
  const lines = startLine ? `:${startLine}${endLine && endLine > startLine ? `-${endLine}` : ""}` : "";
  return path ? path.replace(/.*[/\\]/, "") + lines : "Problems";
}

function chip(attachment: Attachment): HTMLElement {
  const element = el("span", "chip", icon(attachment.path ? "file" : "warning"), attachmentLabel(attachment));
  element.title = attachment.path ?? attachment.text ?? "";
  return attachment.path ? asPlace(element, attachment.path, attachment.startLine) : element;
}

function answer(item: Answer): Shown {
  const [label, thought, markdown] = [el("summary", ""), new Text(), new Markdown()];
  const reasoning = el("details", "reasoning", label, el("div", "plain", thought));
  const element = el("div", "", reasoning, markdown.element);
  function paint(): void {
    const streaming = item.state === "streaming";
    element.className = `item answer ${item.state}`;
    reasoning.hidden = !item.reasoning;
    label.textContent = streaming && !item.text ? "Thinking…" : "Reasoning";
    if (streaming) {
      thought.appendData(item.reasoning.slice(thought.length));
      markdown.stream(item.text);
    } else {
      thought.data = item.reasoning;
      markdown.finish(item.text);
    }
  }
  return { element, paint };
}

function show(item: Item, actions?: Actions): Shown {
  switch (item.kind) {
    case "answer":
      return answer(item);
    case "call":
      return card(item, actions);
    case "user": {
      const chips = el("div", "chips", ...(item.attachments ?? []).map(chip));
      const ways =
        actions && WAYS.map(([way, name, title]) => iconButton(name, title, () => actions.goBack(way, item.place)));
      return {
        element: el("div", "item user", el("div", "plain", item.text), chips, ways && el("div", "ways", ...ways)),
      };
    }
    case "note":
      return { element: el("div", `item note ${item.tone}`, icon(item.tone), noteText(item.text)) };
    case "aside":
      return { element: el("details", "item aside", el("summary", "", item.label), el("div", "plain", item.text)) };
  }
}

/** After a first line that ends in a colon comes a program's output, whose columns must line up. */
function noteText(text: string): HTMLElement {
  const [, lead, output] = /^(.*:)\n([^]+)$/.exec(text) ?? [];
  return output ? el("div", "plain", lead, el("pre", "plain", output)) : el("div", "plain", text);
}

/** A run of events that begins at a step. `add` only folds; the page changes in `paint`. */
export class Transcript {
  readonly element = el("div", "transcript");
  private readonly shown = new WeakMap<Item, Shown>();
  private readonly dirty = new Set<Item>();
  private readonly fold = new Fold((item) => this.dirty.add(item));

  constructor(private readonly actions?: Actions) {}

  add(events: Event[]): void {
    for (const event of events) this.fold.apply(event);
  }

  paint(): void {
    for (const item of this.dirty) {
      let shown = this.shown.get(item);
      if (!shown) {
        shown = show(item, this.actions);
        this.shown.set(item, shown);
        this.element.append(shown.element);
      }
      shown.paint?.();
    }
    this.dirty.clear();
  }
}
