// VS Code reads icons into labels and links into notifications. These keep other people's text plain there.

import * as vscode from "vscode";

export function label(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

export function reason(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function notify(text: string, level: "Error" | "Warning" | "Information" = "Error"): void {
  void vscode.window[`show${level}Message`](text.replaceAll("](", "] ("));
}
