// The side-bar page: puts its parts together and hands them the extension's messages.

import type { Problem, ToPanel } from "../messages";
import { button, el, fill, icon, iconButton } from "../transcript/dom";
import { Composer } from "./composer";
import { History } from "./history";
import { command, post } from "./host";
import { Changes, Queue } from "./trays";

const history = new History();
const [problem, error, activity] = [el("div", "banner"), el("div", "banner error"), el("div", "activity")];
const composer = new Composer(() => {
  fill(error);
  history.follow();
});
const queue = new Queue((text) => composer.restore({ text, attachments: [] }));
const changes = new Changes();
problem.role = error.role = "alert";
activity.role = "status";
document.body.append(history.element, activity, problem, error, changes.element, queue.element, composer.element);

function showProblem(shown: Problem | undefined): void {
  if (!shown) return fill(problem);
  const remedies = shown.remedies.map((it, index) =>
    button(index ? "secondary" : "primary", it.label, command(it.command)),
  );
  fill(problem, el("div", "plain", shown.text), el("div", "buttons", ...remedies));
}

function receive(message: ToPanel): void {
  switch (message.type) {
    case "session":
      return history.open(message.events, message.more);
    case "older":
      return history.prepend(message.events, message.more);
    case "events":
      for (const event of message.events) {
        if (event.type === "approval/asked" && event.data.diff && document.hasFocus()) {
          post({ type: "showCall", id: event.seq, unasked: true });
        }
      }
      return history.append(message.events);
    case "status": {
      const { status } = message;
      composer.setStatus(status);
      queue.set(status?.queued ?? []);
      if (status?.approvals.length) fill(activity, icon("shield"), "Waiting for you");
      else if (status?.running) fill(activity, icon("loading codicon-modifier-spin"), "Working");
      else fill(activity);
      return showProblem(message.problem);
    }
    case "changes":
      return changes.set(message.files);
    case "commands":
      return composer.completion.setCommands(message.commands);
    case "files":
      return composer.completion.setFiles(message.query, message.files);
    case "attach":
      return composer.attach(message.attachments);
    case "unsent":
      return composer.restore(message);
    case "error":
      return fill(
        error,
        el("div", "plain", message.text),
        iconButton("close", "Dismiss", () => fill(error)),
      );
    case "focus":
      return composer.focus();
  }
}

window.addEventListener("message", (event: MessageEvent<ToPanel>) => receive(event.data));
window.addEventListener("focus", () => document.activeElement === document.body && composer.focus());
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) command("belay.chat.cancel")();
});
post({ type: "ready" });
