// Shows a call's changes in VS Code's diff view, and decides approvals from there.

import { basename } from "node:path";
import * as vscode from "vscode";
import type { CallRef, Decision } from "#protocol";
import type { Server } from "./server";
import type { Session } from "./session";

/** An editor with this scheme has Allow and Reject in its title. */
const WAITING = "belay-approval";
const SETTLED = "belay-diff";

/** The query of a URI. It names its text fully, so a tab outlasts a restart. */
interface Side extends CallRef {
  file: number;
  side: "before" | "after";
}

function sideOf(uri: vscode.Uri): Side {
  return JSON.parse(uri.query) as Side;
}

export class Calls implements vscode.TextDocumentContentProvider {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
  ) {
    session.changed.event(() => void this.closeDecided());
    server.overrides.set("belay.showDiff", (call: CallRef) => this.show(call));
  }

  register(): vscode.Disposable[] {
    return [WAITING, SETTLED].map((scheme) => vscode.workspace.registerTextDocumentContentProvider(scheme, this));
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { sessionId, id, file, side } = sideOf(uri);
    const { files } = await this.server.request("agent/diff", { sessionId, id });
    return files[file]?.[side] ?? "";
  }

  /** Opens the call's diffs, or else its whole command or output. */
  async show({ sessionId, id }: CallRef, preserveFocus = false): Promise<void> {
    const [{ files }] = await Promise.all([
      this.server.request("agent/diff", { sessionId, id }),
      this.session.refresh(),
    ]);
    if (files.length === 0) {
      const { uri } = await this.server.request("agent/document", { sessionId, id });
      return vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(uri), { preserveFocus });
    }
    const waits = this.waits({ sessionId, id });
    for (const [file, { path }] of files.entries()) {
      const uri = (side: Side["side"]) =>
        vscode.Uri.file(path).with({
          scheme: waits ? WAITING : SETTLED,
          query: JSON.stringify({ sessionId, id, file, side }),
        });
      const title = `${basename(path)} (${waits ? "proposed" : "changed"} by belay)`;
      const options = { preserveFocus, preview: files.length === 1 && !waits };
      await vscode.commands.executeCommand("vscode.diff", uri("before"), uri("after"), title, options);
    }
    await this.closeDecided();
  }

  /** The approval in the given or active editor, or else the oldest one. */
  async approval(uri = vscode.window.activeTextEditor?.document.uri): Promise<CallRef> {
    if (uri?.scheme === WAITING) {
      const { sessionId, id } = sideOf(uri);
      return { sessionId, id };
    }
    const id = this.session.status?.approvals[0];
    if (id === undefined) throw new Error("No call waits for your approval.");
    return { ...(await this.session.ref()), id };
  }

  async decide(decision: Decision, uri?: vscode.Uri): Promise<void> {
    await this.server.request("agent/decide", { ...(await this.approval(uri)), decision });
  }

  private waits({ sessionId, id }: CallRef): boolean {
    return this.session.id === sessionId && Boolean(this.session.status?.approvals.includes(id));
  }

  private async closeDecided(): Promise<void> {
    const decided = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(
        ({ input }) =>
          input instanceof vscode.TabInputTextDiff &&
          input.modified.scheme === WAITING &&
          !this.waits(sideOf(input.modified)),
      );
    // A tab may be gone by the time that VS Code gets to it.
    if (decided.length) await vscode.window.tabGroups.close(decided, true).then(undefined, () => false);
  }
}
