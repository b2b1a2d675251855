// The session that the chat shows: opens it from its tail, passes its events on, and keeps its status fresh.

import * as vscode from "vscode";
import type { Event, SessionRef, Status } from "#protocol";
import type { Problem, ToPanel } from "../messages";
import { RETRY, SETTINGS, type Server } from "./server";
import { reason } from "./words";

const PAGE = 200;
/** A message to the page crosses the thread that handles typing, so a stream goes in batches. */
const BATCH_MS = 40;
/** These come in floods, and change no status. */
const STREAMED = new Set<Event["type"]>(["assistant/chunk", "tool/output"]);
const NEW = { label: "New session", command: "belay.chat.new" };
const KEY = { label: "Set API key", command: "belay.key.set" };

interface Current extends SessionRef {
  /** The URI of its workspace folder. */
  folder: string;
}

export class Session {
  status?: Status;
  /** Fires when `status` or `problem` may have changed. */
  readonly changed = new vscode.EventEmitter<void>();
  /** Fires with what the page is to show. */
  readonly shown = new vscode.EventEmitter<ToPanel>();
  private current?: Current;
  private failure?: Problem;
  /** The span of events that the page has. */
  private first = 0;
  private last = 0;
  /** Events for the next batch. None goes out until the tail has been read. */
  private arrived: Event[] = [];
  private loading = false;
  private pause?: NodeJS.Timeout;
  private paging = false;
  private opening = Promise.resolve();
  private refreshed = Promise.resolve();
  private stale = false;

  constructor(
    private readonly server: Server,
    private readonly memory: vscode.Memento,
  ) {
    this.current = memory.get("session");
    server.on("agent/events", ({ sessionId, events }) => sessionId === this.id && this.receive(events));
    server.on(
      "agent/switchSession",
      ({ sessionId }) => void this.switchTo({ sessionId, folder: this.folder.toString() }),
    );
    server.changed.event(() => this.setStatus(undefined));
  }

  get problem(): Problem | undefined {
    const text = this.status?.problem;
    return this.server.problem ?? this.failure ?? (text ? { text, remedies: [SETTINGS, KEY] } : undefined);
  }

  get id(): string | undefined {
    return this.current?.sessionId;
  }

  get folder(): vscode.Uri {
    return vscode.Uri.parse(this.current?.folder ?? "file:///");
  }

  /** The session, once any change of session is over. */
  async ref(): Promise<SessionRef> {
    await this.opening;
    const problem = this.server.problem ?? this.failure;
    if (problem || !this.current) throw new Error(problem?.text ?? "No session is open.");
    return { sessionId: this.current.sessionId };
  }

  /** Shows the workspace's last session, or its first. */
  reopen(): Promise<void> {
    return this.open(async () => {
      const known = vscode.workspace.workspaceFolders?.some((it) => it.uri.toString() === this.current?.folder);
      return known && this.current ? this.current : this.created(vscode.workspace.workspaceFolders?.[0]);
    });
  }

  create(folder?: vscode.WorkspaceFolder): Promise<void> {
    return this.open(() => this.created(folder));
  }

  switchTo(session: Current): Promise<void> {
    return this.open(() => Promise.resolve(session));
  }

  async older(): Promise<void> {
    const { current, first } = this;
    if (this.paging || this.loading || !current || first <= 1) return;
    this.paging = true;
    const events = await this.page(current, first).finally(() => (this.paging = false));
    if (this.current !== current || this.first !== first || this.loading) return;
    this.first = events[0]?.seq ?? 1;
    this.shown.fire({ type: "older", events, more: this.first > 1 });
  }

  /** Asks for the status. Calls that come while one is under way share the next. */
  refresh(): Promise<void> {
    if (this.stale) return this.refreshed;
    this.stale = true;
    this.refreshed = this.refreshed.then(async () => {
      this.stale = false;
      try {
        const ref = await this.ref();
        const status = await this.server.request("agent/status", ref);
        if (ref.sessionId === this.id) this.setStatus(status);
      } catch (error) {
        this.server.log.warn(reason(error));
      }
    });
    return this.refreshed;
  }

  private async created(home?: vscode.WorkspaceFolder): Promise<Current> {
    const folder = home?.uri.toString() ?? "";
    return { ...(await this.server.request("agent/newSession", { folder })), folder };
  }

  private open(choose: () => Promise<Current>): Promise<void> {
    this.opening = this.opening.then(async () => {
      try {
        await this.load(await choose());
        this.failure = undefined;
        void this.refresh();
      } catch (error) {
        this.failure = { text: reason(error), remedies: [RETRY, NEW] };
        this.setStatus(undefined);
      }
    });
    return this.opening;
  }

  private async load(session: Current): Promise<void> {
    // Only a session with a status is open on this server.
    const left = this.status && this.id;
    this.current = session;
    [this.arrived, this.loading] = [[], true];
    void this.memory.update("session", session);
    const { lastSeq } = await this.server.request("agent/openSession", { sessionId: session.sessionId });
    const events = await this.page(session, lastSeq + 1);
    [this.first, this.last] = [events[0]?.seq ?? 1, lastSeq];
    this.shown.fire({ type: "session", events, more: this.first > 1 });
    this.loading = false;
    this.receive([]);
    if (left && left !== session.sessionId) {
      await this.leave({ sessionId: left }).catch((error: unknown) => this.server.log.warn(reason(error)));
    }
  }

  /** A session that is at work goes on; any other is freed for other processes. */
  private async leave(session: SessionRef): Promise<void> {
    const { running } = await this.server.request("agent/status", session);
    if (!running) await this.server.request("agent/closeSession", session);
  }

  /** Some events ahead of `before`. They begin with a step, so that they can be shown without the earlier ones. */
  private async page({ sessionId }: SessionRef, before: number): Promise<Event[]> {
    for (let limit = PAGE; ; limit *= 4) {
      const { events } = await this.server.request("agent/readEvents", { sessionId, before, limit });
      if ((events[0]?.seq ?? 1) === 1) return events;
      const start = events.findIndex((event) => event.type === "step/start");
      if (start >= 0 && start < events.length / 2) return events.slice(start);
    }
  }

  private receive(events: Event[]): void {
    for (const event of events) this.arrived.push(event);
    if (!this.pause) this.flush();
  }

  private flush(): void {
    this.pause = undefined;
    if (this.loading) return;
    const events = this.arrived.splice(0).filter((event) => event.seq > this.last);
    const newest = events.at(-1);
    if (!newest) return;
    this.last = newest.seq;
    this.pause = setTimeout(() => this.flush(), BATCH_MS);
    this.shown.fire({ type: "events", events });
    if (events.some((event) => !STREAMED.has(event.type))) void this.refresh();
  }

  private setStatus(status: Status | undefined): void {
    this.status = status;
    this.changed.fire();
  }
}
