// The entry point: builds the parts and lists the commands. Names of the form `belay.NAME` are the server's.

import * as vscode from "vscode";
import type { Attachment, HunksParams } from "#protocol";
import { Calls } from "./calls";
import { Chat, VIEW } from "./chat";
import { file, forwardDiagnostics, problems, selection } from "./context";
import { newSession, pickSetting } from "./pickers";
import { Review, type Verdict } from "./review";
import { Server } from "./server";
import { Session } from "./session";
import { clearKey, setKey } from "./settings";
import { statusBar } from "./statusbar";
import { notify, reason } from "./words";

let running: Server | undefined;

/** New settings need a new server, which waits until the turn is over. */
function restartOnChange(context: vscode.ExtensionContext, server: Server, session: Session): vscode.Disposable[] {
  let due = false;
  function restart(): void {
    due = Boolean(session.status?.running);
    if (!due) void server.restart();
  }
  return [
    session.changed.event(() => due && restart()),
    context.secrets.onDidChange(restart),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("belay.path") || change.affectsConfiguration("belay.model")) restart();
    }),
  ];
}

export function activate(context: vscode.ExtensionContext): void {
  const server = (running = new Server(context));
  const session = new Session(server, context.workspaceState);
  const review = new Review(server);
  const calls = new Calls(server, session);
  const chat = new Chat(vscode.Uri.joinPath(context.extensionUri, "dist"), server, session, review, calls);

  // The focus moves last, since a picker closes when it loses it.
  const inChat = (run: () => Promise<void>) => () =>
    chat
      .load()
      .then(run)
      .then(() => chat.show());
  async function attach(attachments: Attachment[]): Promise<void> {
    await chat.show();
    chat.post({ type: "attach", attachments });
  }
  const wholeFile =
    (verdict: Verdict) =>
    (uri = vscode.window.activeTextEditor?.document.uri) =>
      uri && review.decide(verdict, { uri: uri.toString() });

  const commands: Record<string, (argument: never) => unknown> = {
    "chat.show": () => chat.show(),
    "chat.new": inChat(() => newSession(session)),
    "chat.sessions": inChat(() => pickSetting(server, session, "sessions")),
    "chat.model": inChat(() => pickSetting(server, session, "model", "Another model")),
    "chat.mode": inChat(() => pickSetting(server, session, "mode")),
    "chat.fork": inChat(() => pickSetting(server, session, "fork")),
    "chat.rewind": inChat(() => pickSetting(server, session, "rewind")),
    "chat.request": () => chat.load().then(() => pickSetting(server, session, "request")),
    "chat.cancel": async () => session.status && server.request("agent/cancel", await session.ref()),
    "attach.selection": () => attach(selection()),
    "attach.file": (uri?: vscode.Uri) => attach(file(uri)),
    "attach.problems": () => attach(problems()),
    "approval.show": async () => calls.show(await calls.approval()),
    "approval.allow": (uri?: vscode.Uri) => calls.decide("once", uri),
    "approval.reject": (uri?: vscode.Uri) => calls.decide("reject", uri),
    "review.next": () => review.step(true),
    "review.previous": () => review.step(false),
    "review.keep": (target?: HunksParams) => review.decide("keep", target),
    "review.revert": (target?: HunksParams) => review.decide("revert", target),
    "review.keepFile": wholeFile("keep"),
    "review.revertFile": wholeFile("revert"),
    "key.set": () => setKey(context.secrets),
    "key.clear": () => clearKey(context.secrets),
    "server.settings": () =>
      vscode.commands.executeCommand("workbench.action.openSettings", `@ext:${context.extension.id}`),
    "server.restart": () => server.restart(),
    "server.log": () => server.log.show(),
  };
  for (const [name, run] of Object.entries(commands)) {
    const command = vscode.commands.registerCommand(`belay.${name}`, async (argument: unknown) => {
      try {
        await run(argument as never);
      } catch (error) {
        notify(reason(error));
      }
    });
    context.subscriptions.push(command);
  }

  context.subscriptions.push(
    server.log,
    vscode.window.registerWebviewViewProvider(VIEW, chat, { webviewOptions: { retainContextWhenHidden: true } }),
    statusBar(session),
    forwardDiagnostics(server),
    ...review.register(),
    ...calls.register(),
    ...restartOnChange(context, server, session),
  );
  void server.restart();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
