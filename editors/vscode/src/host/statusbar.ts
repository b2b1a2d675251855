// The status-bar item, and the context key that says that an approval waits.

import * as vscode from "vscode";
import { usage } from "../usage";
import type { Session } from "./session";
import { label } from "./words";

export function statusBar(session: Session): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("belay.status", vscode.StatusBarAlignment.Right, 100);
  item.name = "belay";
  item.command = "belay.chat.show";
  function update(): void {
    const { status, problem } = session;
    const waiting = Boolean(status?.approvals.length);
    if (waiting) item.text = "$(shield) belay: needs you";
    else if (status?.running) item.text = "$(loading~spin) belay";
    else if (problem) item.text = "$(warning) belay";
    else item.text = `$(link) belay ${label(status ? usage(status) : "")}`.trim();
    item.tooltip =
      problem?.text ?? ([status?.model, status?.mode, status?.usage].filter(Boolean).join(" · ") || "Open the chat");
    item.backgroundColor = waiting ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    void vscode.commands.executeCommand("setContext", "belay.waiting", waiting);
  }
  session.changed.event(update);
  update();
  item.show();
  return item;
}
