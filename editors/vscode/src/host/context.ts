// What the editor knows and the agent may need: the selection, and other language servers' diagnostics.

import * as vscode from "vscode";
import type { Attachment } from "#protocol";
import type { Server } from "./server";
import { reason } from "./words";

const MAX_PROBLEMS = 100;

function foreign(uri: vscode.Uri): vscode.Diagnostic[] {
  return vscode.languages.getDiagnostics(uri).filter((diagnostic) => diagnostic.source !== "belay");
}

function diagnosed(): vscode.Uri[] {
  return vscode.languages.getDiagnostics().flatMap(([uri]) => (uri.scheme === "file" ? uri : []));
}

export function forwardDiagnostics(server: Server): vscode.Disposable {
  /**
   * Files last reported as clean. belay's own diagnostics fire the same event, and need no echo.
   * A first report is sent even if empty: it tells the server that waiting for more is worthwhile.
   */
  const clean = new Set<string>();
  const position = ({ line, character }: vscode.Position) => ({ line, character });
  function forward(file: vscode.Uri): void {
    const uri = file.toString();
    const diagnostics = foreign(file).map(({ range, severity, source, message }) => ({
      range: { start: position(range.start), end: position(range.end) },
      severity: severity + 1,
      source,
      message,
    }));
    if (diagnostics.length) clean.delete(uri);
    else if (clean.has(uri)) return;
    else clean.add(uri);
    server
      .request("agent/diagnostics", { uri, diagnostics })
      .catch((error: unknown) => server.log.debug(reason(error)));
  }
  server.changed.event((up) => {
    clean.clear();
    if (up) diagnosed().forEach(forward);
  });
  return vscode.languages.onDidChangeDiagnostics(({ uris }) =>
    uris.filter((uri) => uri.scheme === "file").forEach(forward),
  );
}

/** The server reads a file's text itself, so that its limits and its ban on credentials hold. */
export function file(uri = vscode.window.activeTextEditor?.document.uri): Attachment[] {
  if (uri?.scheme !== "file") throw new Error("Open a file to attach it.");
  return [{ path: uri.fsPath }];
}

/** The selected lines, or with no selection the whole file. */
export function selection(): Attachment[] {
  const editor = vscode.window.activeTextEditor;
  const ranges = editor?.selections.filter((range) => !range.isEmpty) ?? [];
  if (!editor || ranges.length === 0) return file();
  const { document } = editor;
  return ranges.map((range) => ({
    path: document.fileName,
    startLine: range.start.line + 1,
    endLine: range.end.line + (range.end.character > 0 ? 1 : 0),
    text: document.uri.scheme === "file" ? undefined : document.getText(range),
  }));
}

/** The active file's errors and warnings, or if it has none the workspace's. */
export function problems(): Attachment[] {
  const describe = (uri: vscode.Uri) =>
    foreign(uri)
      .filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning)
      .map(({ range, severity, message }) => {
        const place = `${vscode.workspace.asRelativePath(uri, false)}:${range.start.line + 1}`;
        return `${place}: ${vscode.DiagnosticSeverity[severity].toLowerCase()}: ${message}`;
      });
  const active = vscode.window.activeTextEditor?.document.uri;
  const here = active ? describe(active) : [];
  const all = here.length ? here : diagnosed().flatMap(describe);
  if (all.length === 0) throw new Error("There are no errors or warnings to attach.");
  const rest = all.length > MAX_PROBLEMS ? [`and ${all.length - MAX_PROBLEMS} more`] : [];
  return [{ text: [...all.slice(0, MAX_PROBLEMS), ...rest].join("\n") }];
}
