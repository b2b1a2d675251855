// The pickers for sessions, settings and places to go back to. Each shows the choices of a slash command.

import * as vscode from "vscode";
import type { FromPanel } from "../messages";
import type { Server } from "./server";
import type { Session } from "./session";
import { label } from "./words";

type Item = vscode.QuickPickItem & { value?: string };

async function choose(server: Server, session: Session, name: string, other?: string): Promise<string | undefined> {
  const { commands } = await server.request("agent/listCommands", await session.ref());
  const command = commands.find((it) => it.name === name);
  if (!command) throw new Error(`This configuration has no /${name} command.`);
  const items = command.choices.map(({ value, detail, current }): Item => {
    // A session's id or an event's number says less than its description.
    const [main, aside] = ["sessions", "fork", "rewind"].includes(name) ? [detail, value] : [value, detail];
    return {
      value,
      label: label(main),
      description: label(aside),
      iconPath: new vscode.ThemeIcon(current ? "check" : "blank"),
    };
  });
  if (other) items.push({ label: `${other}…`, iconPath: new vscode.ThemeIcon("edit"), alwaysShow: true });
  const picked = await vscode.window.showQuickPick(items, {
    placeHolder: command.description,
    matchOnDescription: true,
  });
  return picked && (picked.value ?? vscode.window.showInputBox({ prompt: other }));
}

/** `other` labels an entry for a value that is not listed. */
export async function pickSetting(server: Server, session: Session, name: string, other?: string): Promise<void> {
  const value = await choose(server, session, name, other);
  if (value) await server.request("agent/followUp", { ...(await session.ref()), text: `/${name} ${value}` });
}

const PARTS = [
  { label: "Conversation and files", part: "both" },
  { label: "Conversation only", part: "conversation" },
  { label: "Files only", part: "files" },
];

/** Carries out a button on one of the user's messages. */
export async function goBack(
  server: Server,
  session: Session,
  { way, place }: FromPanel & { type: "goBack" },
): Promise<void> {
  const ref = await session.ref();
  let text = `/${way} ${way === "request" ? place.step : place.seq}`;
  if (way === "rewind") {
    // The page may take the focus back after the click.
    const picked = await vscode.window.showQuickPick(PARTS, {
      placeHolder: "What goes back to before this message?",
      ignoreFocusOut: true,
    });
    if (!picked) return;
    text += `:${picked.part}`;
  }
  await server.request("agent/followUp", { ...ref, text });
}

export async function newSession(session: Session): Promise<void> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const folder = folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0];
  if (folder) await session.create(folder);
}
