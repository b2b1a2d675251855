// The input, its attachments, and the row of pickers and buttons below it.

import type { Attachment, Status } from "#protocol";
import { button, el, fill, iconButton } from "../transcript/dom";
import { attachmentLabel } from "../transcript/view";
import { usage } from "../usage";
import { Completion } from "./completion";
import { type Draft, command, host, post } from "./host";

export class Composer {
  private readonly input = el("textarea", "");
  readonly completion = new Completion(this.input);
  private readonly chips = el("div", "chips");
  private readonly mode = button("picker", "", command("belay.chat.mode"), "Choose the mode");
  private readonly model = button("picker", "", command("belay.chat.model"), "Choose the model");
  private readonly meter = el("progress", "");
  private readonly used = el("span", "");
  private readonly stop = iconButton("stop-circle", "Cancel (Esc)", command("belay.chat.cancel"));
  private readonly steer = button("secondary", "Steer", () => this.send(true), "Join the running turn (Ctrl+Enter)");
  private readonly submit = button("primary", "Send", () => this.send(false));
  readonly element = el("footer", "");
  private attachments: Attachment[] = [];

  constructor(private readonly sent: () => void) {
    const attach = [
      iconButton("list-selection", "Attach the selection", command("belay.attach.selection")),
      iconButton("warning", "Attach problems", command("belay.attach.problems")),
    ];
    const buttons = el("div", "row", ...attach, el("span", "grow"), this.stop, this.steer, this.submit);
    const context = el("span", "context", this.meter, this.used);
    this.meter.ariaLabel = "Context in use";
    fill(
      this.element,
      el("div", "composer", this.completion.element, this.chips, this.input, buttons),
      el("div", "row settings", this.mode, this.model, el("span", "grow"), context),
    );
    this.input.ariaLabel = "Message";
    this.input.addEventListener("input", () => this.save());
    this.input.addEventListener("keydown", (event) => this.key(event));
    this.restore(host.getState() ?? { text: "", attachments: [] });
    this.setStatus(undefined);
  }

  focus(): void {
    this.input.focus();
  }

  setStatus(status: Status | undefined): void {
    const running = status?.running ?? false;
    this.stop.hidden = this.steer.hidden = !running;
    this.submit.textContent = running ? "Follow up" : "Send";
    this.submit.title = running ? "Wait for the next turn (Enter)" : "Send (Enter)";
    this.input.placeholder = running
      ? "Steer this turn, or follow up after it"
      : "Ask belay: @ for files, / for commands";
    if (status?.approvals.length) this.input.placeholder = "Reply to a question or a plan, or else follow up";
    this.mode.textContent = status?.mode ?? "";
    this.model.textContent = status ? (status.model ?? "no model") : "";
    this.used.textContent = status ? usage(status) : "";
    this.used.title = status?.usage ?? "";
    this.meter.hidden = !status?.contextWindow || !status.contextTokens;
    this.meter.value = status?.contextWindow ? status.contextTokens / status.contextWindow : 0;
  }

  attach(attachments: Attachment[]): void {
    const all = [...this.attachments, ...attachments];
    this.setAttachments([...new Map(all.map((it) => [JSON.stringify(it), it])).values()]);
  }

  /** Puts a message back, ahead of whatever was typed since. */
  restore(draft: Draft): void {
    this.input.value = [draft.text, this.input.value].filter(Boolean).join("\n");
    this.attach(draft.attachments);
  }

  private setAttachments(attachments: Attachment[]): void {
    this.attachments = attachments;
    const chips = attachments.map((attachment) => {
      const label = attachmentLabel(attachment);
      const remove = () => this.setAttachments(attachments.filter((it) => it !== attachment));
      return el("span", "chip", label, iconButton("close", `Remove ${label}`, remove));
    });
    fill(this.chips, ...chips);
    this.save();
  }

  private save(): void {
    host.setState({ text: this.input.value, attachments: this.attachments });
  }

  private key(event: KeyboardEvent): void {
    if (event.isComposing) return;
    if (!this.completion.takes(event)) {
      if (event.key !== "Enter" || event.shiftKey) return;
      this.send(event.ctrlKey || event.metaKey);
    }
    event.preventDefault();
    event.stopPropagation();
  }

  private send(steer: boolean): void {
    this.focus();
    if (!this.input.value.trim()) return;
    post({ type: "send", steer, text: this.input.value, attachments: this.attachments });
    this.input.value = "";
    this.completion.close();
    this.setAttachments([]);
    this.sent();
  }
}
