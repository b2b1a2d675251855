// The side-bar view: serves its page, and carries out what the page asks for.

import { randomUUID } from "node:crypto";
import { realpath } from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import type { FromPanel, ToPanel } from "../messages";
import type { Calls } from "./calls";
import { goBack } from "./pickers";
import type { Review } from "./review";
import type { Server } from "./server";
import type { Session } from "./session";
import { reason } from "./words";

export const VIEW = "belay.chat";

function page(webview: vscode.Webview, dist: vscode.Uri): string {
  const nonce = randomUUID();
  const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const policy =
    `default-src 'none'; base-uri 'none'; form-action 'none'; script-src 'nonce-${nonce}'; ` +
    `style-src ${webview.cspSource}; font-src ${webview.cspSource}`;
  return `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <link rel="stylesheet" href="${file("style.css")}">
    </head><body><script nonce="${nonce}" src="${file("panel.js")}"></script></body></html>`;
}

/** A model can name any path, so only files in the workspace open. */
async function openPath(folder: vscode.Uri, given: string, line = 1): Promise<void> {
  const file = await realpath(path.resolve(folder.fsPath, given)).catch(() => {
    throw new Error(`There is no file ${given}.`);
  });
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const inside = path.relative(await realpath(uri.fsPath), file);
    if (inside.split(path.sep)[0] === ".." || path.isAbsolute(inside)) continue;
    const selection = new vscode.Range(line - 1, 0, line - 1, 0);
    return vscode.commands.executeCommand("vscode.open", vscode.Uri.joinPath(uri, inside), { selection });
  }
  throw new Error(`${given} is outside the workspace, so it was not opened.`);
}

export class Chat implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private ready = false;
  private readonly loaded = new vscode.EventEmitter<void>();

  constructor(
    private readonly dist: vscode.Uri,
    private readonly server: Server,
    private readonly session: Session,
    private readonly review: Review,
    private readonly calls: Calls,
  ) {
    session.shown.event((message) => this.post(message));
    session.changed.event(() => this.postStatus());
    review.changed.event(() => this.post({ type: "changes", files: review.list() }));
    server.changed.event((up) => up && this.ready && session.reopen());
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.onDidDispose(() => ([this.view, this.ready] = [undefined, false]));
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [this.dist] };
    view.webview.onDidReceiveMessage((message: FromPanel) =>
      this.handle(message).catch((error: unknown) => {
        if (message.type === "send") this.post({ ...message, type: "unsent" });
        if (message.type === "editQueued" && message.text)
          this.post({ type: "unsent", text: message.text, attachments: [] });
        if (reason(error) !== this.session.problem?.text) this.post({ type: "error", text: reason(error) });
      }),
    );
    view.webview.html = page(view.webview, this.dist);
  }

  /** Resolves once the page is there, and with it a session. */
  async load(): Promise<void> {
    if (!this.view) await vscode.commands.executeCommand(`${VIEW}.focus`, { preserveFocus: true });
    if (!this.ready) await new Promise((resolve) => this.loaded.event(resolve));
  }

  /** Brings the chat up with the cursor in its input. */
  async show(): Promise<void> {
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    await this.load();
    this.post({ type: "focus" });
  }

  post(message: ToPanel): void {
    if (this.ready) void this.view?.webview.postMessage(message);
  }

  private postStatus(): void {
    const { status, problem } = this.session;
    this.post({ type: "status", status, problem });
    const value = status?.approvals.length ?? 0;
    if (!this.view) return;
    this.view.badge = { value, tooltip: "Waiting for you" };
  }

  /** Only some slash commands make a message, so the attachments that no message took go back to the input. */
  private async send({ steer, text, attachments }: FromPanel & { type: "send" }): Promise<void> {
    const { server, session } = this;
    const ref = await session.ref();
    const atRisk = attachments.length > 0 && text.trimStart().startsWith("/");
    const before = atRisk && (await server.request("agent/openSession", ref));
    await server.request(steer ? "agent/steer" : "agent/followUp", { ...ref, text, attachments });
    if (!before) return;
    const { events } = await server.request("agent/readEvents", { ...ref, after: before.lastSeq });
    const taken = events.flatMap((event) => (event.type === "inbox/add" ? (event.data.attachments ?? []) : []));
    const left = attachments.filter((own) => !taken.some((it) => (it.path ?? it.text) === (own.path ?? own.text)));
    this.post({ type: "attach", attachments: left });
  }

  private async handle(message: FromPanel): Promise<unknown> {
    const { server, session } = this;
    switch (message.type) {
      case "ready":
        this.ready = true;
        this.postStatus();
        this.post({ type: "changes", files: this.review.list() });
        this.loaded.fire();
        return session.reopen();
      case "older":
        return session.older();
      case "send":
        return this.send(message);
      case "editQueued":
        return server.request("agent/editQueued", { ...(await session.ref()), id: message.id, text: message.text });
      case "decide": {
        const { id, decision } = message;
        return server.request("agent/decide", { ...(await session.ref()), id, decision, message: message.message });
      }
      case "showCall":
        if (message.unasked && !vscode.workspace.getConfiguration("belay").get("openDiffs")) return;
        return this.calls.show({ ...(await session.ref()), id: message.id }, message.unasked);
      case "goBack":
        return goBack(server, session, message);
      case "openPath":
        return openPath(session.folder, message.path, message.line);
      case "review":
        return this.review.act(message.action, message.uris);
      case "listCommands":
        return this.post({ type: "commands", ...(await server.request("agent/listCommands", await session.ref())) });
      case "findFiles": {
        const { query } = message;
        return this.post({
          type: "files",
          query,
          ...(await server.request("agent/findFiles", { ...(await session.ref()), query })),
        });
      }
      case "command": {
        const offered = session.problem?.remedies.some((remedy) => remedy.command === message.command);
        if (offered || /^belay\.(chat|attach)\./.test(message.command))
          return vscode.commands.executeCommand(message.command);
      }
    }
  }
}
