// Runs `belay --stdio`, starts it again when it dies, and gives typed access to `agent/*`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import {
  type ClientNotifications,
  PROTOCOL_VERSION,
  type Requests,
  type SaveDocumentParams,
  type ServerNotifications,
} from "#protocol";
import type { Problem } from "../messages";
import { binary, environment } from "./settings";
import { notify, reason } from "./words";

/** A notification that is sent with an id gets an answer, which tells the sender of a failure. */
type Methods = Requests & { [M in keyof ClientNotifications]: ClientNotifications[M] & { result: null } };

const MAX_CRASHES = 5;
const CRASH_WINDOW_MS = 60_000;
export const RETRY = { label: "Try again", command: "belay.server.restart" };
export const SETTINGS = { label: "Open settings", command: "belay.server.settings" };
const LOG = { label: "Show log", command: "belay.server.log" };

const announcement: lsp.StaticFeature = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = { agent: { version: PROTOCOL_VERSION, saveDocument: true } };
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

async function save({ uri }: SaveDocumentParams): Promise<null> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(uri));
  if (document.isDirty && !(await document.save())) throw new Error(`VS Code did not save ${document.fileName}`);
  return null;
}

export class Server {
  readonly log = vscode.window.createOutputChannel("belay", { log: true });
  /** Why there is no server. */
  problem?: Problem;
  /** Fires with `true` when a server is up, and with `false` when there is none. */
  readonly changed = new vscode.EventEmitter<boolean>();
  /** Commands of the server's that the extension carries out in its own way. */
  readonly overrides = new Map<string, (argument: never) => Promise<void>>();
  private client?: lsp.LanguageClient;
  private starting = Promise.resolve();
  private crashes: number[] = [];
  private readonly handlers = new Map<string, (params: never) => void>();

  constructor(private readonly context: vscode.ExtensionContext) {}

  on<M extends keyof ServerNotifications>(
    method: M,
    handler: (params: ServerNotifications[M]["params"]) => void,
  ): void {
    this.handlers.set(method, handler);
  }

  async request<M extends keyof Methods>(method: M, params: Methods[M]["params"]): Promise<Methods[M]["result"]> {
    await this.starting;
    if (!this.client) throw new Error(this.problem?.text ?? "belay is not running.");
    return this.client.sendRequest(method, params);
  }

  restart(): Promise<void> {
    this.starting = this.starting.then(async () => {
      await this.stop();
      this.problem = undefined;
      this.changed.fire(false);
      this.problem = await this.start().catch((error: unknown) => ({
        text: `belay did not start: ${reason(error)}`,
        remedies: [LOG, RETRY],
      }));
      this.changed.fire(!this.problem);
    });
    return this.starting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose(6000).catch((error: unknown) => this.log.warn(reason(error)));
  }

  private async start(): Promise<Problem | undefined> {
    if (!vscode.workspace.isTrusted) {
      const text = "belay edits files and runs commands, so it starts only in a trusted workspace.";
      return { text, remedies: [{ label: "Manage trust", command: "workbench.trust.manage" }] };
    }
    if (!vscode.workspace.workspaceFolders?.length) {
      const remedies = [{ label: "Open folder", command: "workbench.action.files.openFolder" }];
      return { text: "Open a folder for belay to work in.", remedies };
    }
    const command = binary(this.context);
    // Not in the workspace, where a relative path would run a file of the repository's.
    const child = spawn(command, ["--stdio"], { cwd: homedir(), env: await environment(this.context.secrets) });
    try {
      await once(child, "spawn");
    } catch (error) {
      const text = `Cannot run belay (${reason(error)}). Install it on PATH, or set belay.path to the binary.`;
      return { text, remedies: [SETTINGS, RETRY] };
    }
    const client = this.connect(() => Promise.resolve(child));
    try {
      await client.start();
      if (client.initializeResult?.capabilities.experimental?.agent?.version !== PROTOCOL_VERSION) {
        await client.dispose();
        return { text: `${command} and this extension speak different versions. Update both.`, remedies: [SETTINGS] };
      }
    } catch (error) {
      child.kill();
      throw error;
    }
    this.client = client;
  }

  private connect(process: lsp.ServerOptions): lsp.LanguageClient {
    const client: lsp.LanguageClient = new lsp.LanguageClient("belay", "belay", process, {
      documentSelector: [{ scheme: "file" }],
      outputChannel: this.log,
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: lsp.ErrorAction.Continue, handled: true }),
        closed: () => {
          // Later, since the client has yet to take back the commands that the next one registers.
          if (this.client === client) setTimeout(() => this.crashed());
          return { action: lsp.CloseAction.DoNotRestart, handled: true };
        },
      },
      middleware: {
        executeCommand: (command, args, next) => {
          const override = args.length === 1 && this.overrides.get(command);
          return override ? override(args[0] as never) : next(command, args);
        },
      },
    });
    client.registerFeature(announcement);
    client.onRequest("agent/saveDocument", save);
    client.onNotification(lsp.ShowMessageNotification.type, ({ type, message }) =>
      notify(message, (["Error", "Warning"] as const)[type - 1] ?? "Information"),
    );
    for (const [method, handler] of this.handlers) client.onNotification(method, (params) => handler(params as never));
    return client;
  }

  private crashed(): void {
    this.client = undefined;
    this.crashes = [...this.crashes.filter((time) => time > Date.now() - CRASH_WINDOW_MS), Date.now()];
    if (this.crashes.length < MAX_CRASHES) return void this.restart();
    this.problem = {
      text: `belay stopped ${MAX_CRASHES} times in a minute. Your session is safe.`,
      remedies: [LOG, RETRY],
    };
    this.changed.fire(false);
  }
}
