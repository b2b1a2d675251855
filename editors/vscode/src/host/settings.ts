// The settings and the key, as the binary and the environment that the server starts with.

import { chmodSync, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import * as vscode from "vscode";

function setting(name: string): string {
  return vscode.workspace.getConfiguration("belay").get(name, "").trim();
}

/** A key belongs to one address, so changing the address never sends it elsewhere. */
function keyName(): string {
  return `key ${setting("model.baseUrl")}`;
}

export function binary(context: vscode.ExtensionContext): string {
  if (setting("path")) return setting("path").replace(/^~(?=\/)/, homedir);
  const bundled = context.asAbsolutePath("dist/bin/belay");
  if (!existsSync(bundled)) return "belay";
  // Unpacking a .vsix may drop the mode.
  if (!(statSync(bundled).mode & 0o100)) chmodSync(bundled, 0o755);
  return bundled;
}

export async function environment(secrets: vscode.SecretStorage): Promise<NodeJS.ProcessEnv> {
  const given = {
    BELAY_BASE_URL: setting("model.baseUrl"),
    BELAY_MODEL: setting("model.name"),
    BELAY_API: setting("model.api"),
    BELAY_API_KEY: await secrets.get(keyName()),
  };
  return { ...process.env, ...Object.fromEntries(Object.entries(given).filter(([, value]) => value)) };
}

export async function setKey(secrets: vscode.SecretStorage): Promise<void> {
  const prompt = `The API key for ${setting("model.baseUrl") || "the model server in belay's own configuration"}`;
  const key = await vscode.window.showInputBox({ prompt, password: true, ignoreFocusOut: true });
  if (key?.trim()) await secrets.store(keyName(), key.trim());
}

export async function clearKey(secrets: vscode.SecretStorage): Promise<void> {
  await secrets.delete(keyName());
}
