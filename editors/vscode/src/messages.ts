// What the extension and its side-bar page say to each other.

import type { Attachment, CommandInfo, Decision, Event, FoundFile, Status } from "#protocol";
import type { Way } from "./transcript/card";
import type { Place } from "./transcript/fold";

/** Something that keeps the agent from working, and the commands that may cure it. */
export interface Problem {
  text: string;
  remedies: { label: string; command: string }[];
}

export interface ChangedFile {
  uri: string;
  path: string;
  hunks: number;
}

export type ToPanel =
  | { type: "session"; events: Event[]; more: boolean }
  | { type: "older"; events: Event[]; more: boolean }
  | { type: "events"; events: Event[] }
  | { type: "status"; status?: Status; problem?: Problem }
  | { type: "changes"; files: ChangedFile[] }
  | { type: "commands"; commands: CommandInfo[] }
  | { type: "files"; query: string; files: FoundFile[] }
  | { type: "attach"; attachments: Attachment[] }
  | { type: "unsent"; text: string; attachments: Attachment[] }
  | { type: "error"; text: string }
  | { type: "focus" };

export type FromPanel =
  | { type: "ready" }
  | { type: "older" }
  | { type: "send"; steer: boolean; text: string; attachments: Attachment[] }
  | { type: "editQueued"; id: number; text?: string }
  | { type: "decide"; id: number; decision: Decision; message?: string }
  | { type: "showCall"; id: number; unasked?: boolean }
  | { type: "goBack"; way: Way; place: Place }
  | { type: "openPath"; path: string; line?: number }
  | { type: "review"; action: "open" | "keep" | "revert"; uris: string[] }
  | { type: "listCommands" }
  | { type: "findFiles"; query: string }
  | { type: "command"; command: string };
