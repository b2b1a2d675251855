// The page's line to the extension, and the draft that VS Code keeps for it over a reload.

import type { Attachment } from "#protocol";
import type { FromPanel } from "../messages";

export interface Draft {
  text: string;
  attachments: Attachment[];
}

declare function acquireVsCodeApi(): {
  postMessage(message: FromPanel): void;
  getState(): Draft | undefined;
  setState(draft: Draft): void;
};

export const host = acquireVsCodeApi();

export function post(message: FromPanel): void {
  host.postMessage(message);
}

export function command(name: string): () => void {
  return () => post({ type: "command", command: name });
}
