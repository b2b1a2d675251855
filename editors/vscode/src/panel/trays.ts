// The lists between the transcript and the input: waiting messages, and files to review.

import type { QueuedMessage } from "#protocol";
import type { ChangedFile } from "../messages";
import { button, el, fill, iconButton } from "../transcript/dom";
import { post } from "./host";

export class Queue {
  readonly element = el("ul", "tray queue");
  private readonly rows = new Map<number, { row: HTMLElement; field: HTMLTextAreaElement }>();

  /** `unsaved` gets an edit whose message left the queue before it was saved. */
  constructor(private readonly unsaved: (text: string) => void) {
    this.element.ariaLabel = "Waiting messages";
  }

  /** Rows stay in place, so that an update does not disturb an edit. */
  set(queued: QueuedMessage[]): void {
    const mine = queued.filter((message) => !message.source);
    for (const [id, { row, field }] of this.rows) {
      if (mine.some((message) => message.id === id)) continue;
      this.rows.delete(id);
      if (field.value !== field.defaultValue) this.unsaved(field.value);
      field.value = field.defaultValue;
      row.remove();
    }
    for (const message of mine) {
      const { field } = this.rows.get(message.id) ?? this.add(message);
      field.defaultValue = message.text;
    }
  }

  private add({ id, kind }: QueuedMessage): { field: HTMLTextAreaElement } {
    const field = el("textarea", "");
    field.ariaLabel = `Waiting ${kind}`;
    field.title = "Edit, then press Enter";
    field.addEventListener("blur", () => {
      if (!field.value.trim()) field.value = field.defaultValue;
      if (field.value !== field.defaultValue) post({ type: "editQueued", id, text: field.value });
    });
    field.addEventListener("keydown", (event) => {
      if (event.isComposing || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
      if (event.key === "Escape") field.value = field.defaultValue;
      event.preventDefault();
      event.stopPropagation();
      document.querySelector<HTMLElement>(".composer textarea")?.focus();
    });
    const drop = iconButton("trash", "Drop this message", () => post({ type: "editQueued", id }));
    const row = el("li", "row", el("span", "badge", kind), field, drop);
    this.element.append(row);
    this.rows.set(id, { row, field });
    return { field };
  }
}

export class Changes {
  readonly element = el("ul", "tray changes");

  set(files: ChangedFile[]): void {
    const review = (action: "open" | "keep" | "revert", some: ChangedFile[]) => () =>
      post({ type: "review", action, uris: some.map((file) => file.uri) });
    const rows = files.map((file) =>
      el(
        "li",
        "row",
        button("link name", file.path, review("open", [file])),
        el("span", "muted grow", file.hunks === 1 ? "1 change" : `${file.hunks} changes`),
        iconButton("check", `Keep the changes in ${file.path}`, review("keep", [file])),
        iconButton("discard", `Revert the changes in ${file.path}`, review("revert", [file])),
      ),
    );
    const all = el(
      "li",
      "row",
      el("span", "muted grow", `${files.length} files to review`),
      button("link", "Keep all", review("keep", files)),
      button("link", "Revert all", review("revert", files)),
    );
    fill(this.element, files.length > 1 && all, ...rows);
  }
}
