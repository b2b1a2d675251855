// Review in the buffer: draws the server's hunks, moves between them, and sends keep and revert.

import * as vscode from "vscode";
import type { CallRef, Hunk, HunksParams } from "#protocol";
import type { ChangedFile } from "../messages";
import type { Server } from "./server";

export type Verdict = "keep" | "revert";

const LENS_REPEAT_MS = 2000;

function mark(ruler: string, style: vscode.DecorationRenderOptions): vscode.TextEditorDecorationType {
  return vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
    overviewRulerLane: vscode.OverviewRulerLane.Left,
    overviewRulerColor: new vscode.ThemeColor(ruler),
    borderColor: new vscode.ThemeColor(ruler),
    borderStyle: "solid",
    ...style,
  });
}

function lines({ startLine, lineCount }: Hunk): vscode.Range {
  return new vscode.Range(startLine - 1, 0, startLine - 1 + Math.max(0, lineCount - 1), 0);
}

function change(hunk: Hunk): CallRef {
  return { sessionId: hunk.sessionId, id: hunk.seq };
}

export class Review implements vscode.CodeLensProvider {
  readonly changed = new vscode.EventEmitter<void>();
  private readonly lenses = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.lenses.event;
  private again?: NodeJS.Timeout;
  private readonly files = new Map<string, Hunk[]>();
  private readonly written = mark("editorGutter.addedBackground", {
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    borderWidth: "0 0 0 2px",
  });
  private readonly removed = mark("editorGutter.deletedBackground", { borderWidth: "2px 0 0 0" });

  constructor(private readonly server: Server) {
    server.on("agent/review", ({ uri, hunks }) => {
      const key = vscode.Uri.parse(uri).toString();
      if (hunks.length) this.files.set(key, hunks);
      else this.files.delete(key);
      this.changed.fire();
    });
    server.changed.event((up) => {
      if (up) return;
      this.files.clear();
      this.changed.fire();
    });
    this.changed.event(() => {
      this.draw();
      this.lenses.fire();
      // VS Code drops a pending update of lenses when the editor loses the focus, as it does to the chat.
      clearTimeout(this.again);
      this.again = setTimeout(() => this.lenses.fire(), LENS_REPEAT_MS);
    });
  }

  register(): vscode.Disposable[] {
    return [
      this.written,
      this.removed,
      vscode.languages.registerCodeLensProvider({ scheme: "file" }, this),
      vscode.window.onDidChangeVisibleTextEditors(() => this.draw()),
      vscode.window.onDidChangeActiveTextEditor(() => this.draw()),
      // A reload from disk moves marks that were drawn ahead of it.
      vscode.workspace.onDidChangeTextDocument(
        ({ document }) => !document.isDirty && this.hunks(document).length && this.draw(),
      ),
    ];
  }

  list(): ChangedFile[] {
    const file = ([uri, hunks]: [string, Hunk[]]) => ({
      uri,
      path: vscode.workspace.asRelativePath(vscode.Uri.parse(uri)),
      hunks: hunks.length,
    });
    return [...this.files].map(file).sort((a, b) => a.path.localeCompare(b.path));
  }

  provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    return this.hunks(document).flatMap((hunk) => {
      const lens = (title: string, command: string, argument: unknown, tooltip?: string) =>
        new vscode.CodeLens(lines(hunk), { title, command, tooltip, arguments: [argument] });
      const target = { uri: document.uri.toString(), hunks: [hunk.id] };
      return [
        lens("Keep", "belay.review.keep", target),
        lens("Revert", "belay.review.revert", target),
        lens("Diff", "belay.showDiff", change(hunk), hunk.reason),
      ];
    });
  }

  async act(action: Verdict | "open", uris: string[]): Promise<void> {
    const run = (uri: string) =>
      action === "open" ? this.reveal(uri, this.files.get(uri)?.[0]) : this.decide(action, { uri });
    await Promise.all(uris.map(run));
  }

  /** Without a target, decides on the hunk under the cursor. */
  async decide(verdict: Verdict, target: HunksParams = this.atCursor()): Promise<void> {
    await this.server.request(`agent/${verdict}`, target);
  }

  /** Goes to the next or previous hunk, on into other files and round again. */
  async step(forward: boolean): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const [here, line] = [editor?.document.uri.toString(), editor?.selection.active.line ?? 0];
    const all = this.list().flatMap(({ uri }) => (this.files.get(uri) ?? []).map((hunk) => ({ uri, hunk })));
    if (!forward) all.reverse();
    const start = (hunk: Hunk) => editor?.document.validateRange(lines(hunk)).start.line ?? 0;
    const ahead = all.find(({ uri, hunk }) => uri === here && (forward ? start(hunk) > line : start(hunk) < line));
    const next = ahead ?? all[(all.findLastIndex(({ uri }) => uri === here) + 1) % all.length];
    if (next) await this.reveal(next.uri, next.hunk);
  }

  private async reveal(uri: string, hunk?: Hunk): Promise<void> {
    if (!hunk) return;
    if (hunk.kind === "file-deleted") return vscode.commands.executeCommand("belay.showDiff", change(hunk));
    const { start } = lines(hunk);
    await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection: new vscode.Range(start, start) });
  }

  private atCursor(): HunksParams {
    const editor = vscode.window.activeTextEditor;
    const holds = (hunk: Hunk) => {
      const range = editor?.document.validateRange(lines(hunk));
      const line = editor?.selection.active.line ?? -1;
      return range && range.start.line <= line && line <= range.end.line;
    };
    const hunk = editor && this.hunks(editor.document).find(holds);
    if (!hunk) throw new Error("The cursor is not on a change of belay's.");
    return { uri: editor.document.uri.toString(), hunks: [hunk.id] };
  }

  private hunks(document?: vscode.TextDocument): Hunk[] {
    return this.files.get(document?.uri.toString() ?? "") ?? [];
  }

  private draw(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const hunks = this.hunks(editor.document);
      editor.setDecorations(this.written, hunks.filter((hunk) => hunk.lineCount > 0).map(lines));
      editor.setDecorations(this.removed, hunks.filter((hunk) => hunk.lineCount === 0).map(lines));
    }
    void vscode.commands.executeCommand(
      "setContext",
      "belay.hasHunks",
      this.hunks(vscode.window.activeTextEditor?.document).length > 0,
    );
    void vscode.commands.executeCommand("setContext", "belay.reviewing", this.files.size > 0);
  }
}
