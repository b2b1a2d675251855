// Starts code-server with the packaged extension in a private profile, and opens it in Chromium.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { type Browser, type FrameLocator, type Locator, type Page, chromium } from "playwright-core";

/** It only turns a hang into a failure. */
const PATIENCE_MS = 60_000;
const TOOLS = join(process.env.BELAY_TEST_TOOLS ?? join(homedir(), ".cache/belay-test"), "editors");
export const BINARY = process.env.BELAY_BINARY ?? join(import.meta.dirname, "../../../target/debug/belay");

const SETTINGS = {
  // code-server saves by default, which would hide every fault with unsaved text.
  "files.autoSave": "off",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  "extensions.autoCheckUpdates": false,
  "typescript.disableAutomaticTypeAcquisition": true,
  "json.schemaDownload.enable": false,
};

export interface Options {
  workspace: string;
  settings: Record<string, unknown>;
  env?: Record<string, string>;
  scale?: number;
  /** Leaves workspace trust on, so the workspace starts untrusted. */
  trust?: boolean;
}

export class Editor {
  readonly page: Page;
  readonly chat: FrameLocator;
  readonly input: Locator;

  constructor(page: Page) {
    this.page = page;
    this.chat = page.frameLocator("iframe.webview.ready").frameLocator("#active-frame");
    this.input = this.chat.getByRole("textbox", { name: "Message", exact: true });
  }

  async command(title: string): Promise<void> {
    await this.pick(() => this.page.keyboard.press("F1"), title, `>${title}`);
  }

  /** VS Code gives a webview the focus late, which closes a picker that opened meanwhile. So this tries again. */
  async pick(open: () => Promise<void>, name: string, typed = name): Promise<void> {
    const picker = this.page.locator(".quick-input-widget");
    const timeout = 4000;
    await until(`${name} in a picker`, async () => {
      if (!(await picker.isVisible())) await open();
      try {
        await picker.locator("input[type=text]").fill(typed, { timeout });
        await picker.locator(".label-name").getByText(name).first().click({ timeout });
        return true;
      } catch {
        return false;
      }
    });
  }

  async open(file: string): Promise<void> {
    await this.pick(() => this.page.keyboard.press("F1"), file);
    await this.page.locator(`.monaco-editor.focused[data-uri$="${file}"]`).waitFor();
  }

  async showChat(): Promise<void> {
    await this.page.locator('.statusbar-item[id$="belay.status"]').click();
    await this.input.waitFor();
  }

  async say(text: string, key = "Enter"): Promise<void> {
    await this.input.fill(text);
    await this.input.press(key);
  }

  /** Waits until the turn has ended with this text in the chat. */
  async answered(text: string): Promise<void> {
    await this.chat.locator(".item", { hasText: text }).last().waitFor();
    await this.chat.getByRole("button", { name: "Send", exact: true }).waitFor();
  }

  line(text: string): Locator {
    return this.page.locator(".editor-instance .view-line", { hasText: text });
  }
}

export async function until(what: string, done: () => boolean | Promise<boolean>): Promise<void> {
  for (const start = Date.now(); !(await done()); await new Promise((resolve) => setTimeout(resolve, 50))) {
    if (Date.now() - start > PATIENCE_MS) throw new Error(`gave up waiting for ${what}`);
  }
}

export function write(path: string, text: string, mode?: number): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

export function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), "belay-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Runs belay's command line in a workspace, with a new data folder and the model at `url`. */
export function command(cwd: string, url: string): (...args: string[]) => Promise<unknown> {
  const env = { ...process.env, BELAY_HOME: scratch(), BELAY_BASE_URL: url, BELAY_MODEL: "scripted" };
  return (...args) => promisify(execFile)(BINARY, args, { cwd, env, maxBuffer: 1 << 28 });
}

export function launch(): Promise<Browser> {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    // No name resolves, so the browser reaches nothing but loopback.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

export async function withEditor(options: Options, drive: (editor: Editor) => Promise<void>): Promise<void> {
  const profile = scratch();
  write(join(profile, "data/User/settings.json"), JSON.stringify({ ...SETTINGS, ...options.settings }));
  const node = join(TOOLS, "bin/node");
  const base = [join(TOOLS, "share/code-server/out/node/entry.js"), "--config", join(profile, "config.yaml")];
  base.push("--user-data-dir", join(profile, "data"), "--extensions-dir", join(profile, "extensions"));
  const env = { ...process.env, EXTENSIONS_GALLERY: "{}", XDG_DATA_HOME: profile, ...options.env };
  execFileSync(node, [...base, "--install-extension", join(import.meta.dirname, "../belay.vsix")], { env });

  const flags = "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check --disable-proxy".split(
    " ",
  );
  if (!options.trust) flags.push("--disable-workspace-trust");
  const server = spawn(node, [...base, ...flags], { env, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  process.prependListener("exit", () => server.pid && server.exitCode === null && process.kill(-server.pid, "SIGKILL"));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
  const address = new Promise<string>((resolve, reject) => {
    createInterface(server.stdout).on("line", (line) => {
      const [, url] = /listening on (http:\S+)/.exec(line) ?? [];
      if (url) resolve(url);
    });
    void once(server, "exit").then(() => reject(new Error("code-server ended")));
  });

  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, deviceScaleFactor: options.scale ?? 1 });
  page.setDefaultTimeout(PATIENCE_MS);
  try {
    await page.goto(`${await address}?folder=${encodeURIComponent(options.workspace)}`);
    await drive(new Editor(page));
  } catch (error) {
    const picture = join(import.meta.dirname, "../out/failure.png");
    await page.screenshot({ path: picture });
    console.error(`The window at the failure: ${picture}`);
    throw error;
  } finally {
    await browser.close();
  }
}

/** Runs a script, and ends the process and with it code-server. */
export function main(script: () => Promise<void>): void {
  script().then(
    () => process.exit(0),
    (error: unknown) => {
      console.error(error instanceof Error ? error.stack : error);
      process.exit(1);
    },
  );
}
