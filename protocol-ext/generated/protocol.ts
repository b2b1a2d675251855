// Generated from the Rust types of protocol-ext. To rewrite it, run the tests with BELAY_GENERATE=1.

export const PROTOCOL_VERSION = 1;

export interface Requests {
  "agent/newSession": { params: NewSessionParams; result: SessionRef };
  "agent/openSession": { params: SessionRef; result: OpenSessionResult };
  "agent/listSessions": { params: ListSessionsParams; result: ListSessionsResult };
  "agent/readEvents": { params: ReadEventsParams; result: ReadEventsResult };
  "agent/diff": { params: CallRef; result: DiffResult };
  "agent/document": { params: CallRef; result: DocumentResult };
  "agent/keep": { params: HunksParams; result: null };
  "agent/revert": { params: HunksParams; result: null };
  "agent/closeSession": { params: SessionRef; result: null };
  "agent/listCommands": { params: SessionRef; result: ListCommandsResult };
  "agent/findFiles": { params: FindFilesParams; result: FindFilesResult };
  "agent/status": { params: SessionRef; result: Status };
  "agent/decide": { params: DecideParams; result: null };
  "agent/editQueued": { params: EditQueuedParams; result: null };
}

export interface ClientNotifications {
  "agent/followUp": { params: MessageParams };
  "agent/steer": { params: MessageParams };
  "agent/inject": { params: MessageParams };
  "agent/diagnostics": { params: DiagnosticsParams };
  "agent/cancel": { params: SessionRef };
}

export interface ServerRequests {
  "agent/saveDocument": { params: SaveDocumentParams; result: null };
}

export interface ServerNotifications {
  "agent/review": { params: ReviewParams };
  "agent/events": { params: EventsParams };
  "agent/switchSession": { params: SessionRef };
}

/**
 * A call waits for the user. This event's `seq` is the approval's id.
 */
export type ApprovalAsked = { tool: string, title: string,
/**
 * Why the policy asks.
 */
reason: string, command?: string | null, diff?: string | null, location?: Location | null,
/**
 * What the call would write. `agent/diff` gives the texts.
 */
writes?: Array<FsWrite>,
/**
 * The rules that `session` or `always` would store. With none, those mean `once`.
 */
rules?: Array<string>,
/**
 * Markdown to read whole and accept. A rejection's message is feedback on it.
 */
plan?: string | null,
/**
 * If present, even empty, `reason` is a question. The answer is the message of a `once`:
 * one of these or any other text.
 */
choices?: Array<string> | null, };

export type ApprovalDecided = { id: number, decision: Decision,
/**
 * From the user to the model.
 */
message?: string | null, };

/**
 * The argument of the commands `belay.approve` and `belay.reject`.
 */
export type ApprovalRef = { sessionId: SessionId,
/**
 * The `seq` of the `approval/asked`.
 */
id: number,
/**
 * For `belay.approve`: `once`, the default, `session` or `always`.
 */
decision?: Decision | null, };

/**
 * Streamed text. Deltas that arrive together share one event.
 */
export type AssistantChunk = { kind: ChunkKind, text: string, };

export type AssistantMessage = { text: string, reasoning?: string, calls?: Array<Call>, finish: Finish,
/**
 * Present if the model reasoned or signed anything.
 */
native?: Native | null, };

/**
 * Text that travels with a message: a file, a selection or a diagnostic.
 */
export type Attachment = { path?: string | null,
/**
 * Counts from 1.
 */
startLine?: number | null,
/**
 * Counts from 1, and is included.
 */
endLine?: number | null, text?: string | null,
/**
 * Set by the server, for a path that names an image.
 */
image?: Image | null, };

/**
 * A tool call as the model made it.
 */
export type Call = { id: string, name: string,
/**
 * Verbatim, so it need not be JSON.
 */
arguments: string, };

export type CallRef = { sessionId: SessionId,
/**
 * The `seq` of a `tool/call`, or of its `approval/asked`, `fs/write` or `tool/result`.
 */
id: number, };

/**
 * What people see of a result, beside its text.
 */
export type Card = {
/**
 * One line, such as `12 matches` or `exit 1`.
 */
summary: string,
/**
 * The tool ran and has bad news, such as a command's non-zero exit.
 */
failed?: boolean,
/**
 * A unified diff of what changed.
 */
diff?: string | null, location?: Location | null,
/**
 * The to-do list as it stands from here on.
 */
checklist?: Array<Task> | null, };

/**
 * One value that a slash command's argument can take.
 */
export type Choice = { value: string, detail: string, current: boolean, };

export type ChunkKind = "text" | "reasoning";

/**
 * A slash command. A client runs it by sending `/name argument` as a follow-up.
 */
export type CommandInfo = {
/**
 * Without the slash.
 */
name: string, description: string, choices: Array<Choice>, };

export type DecideParams = { sessionId: SessionId,
/**
 * The `seq` of the `approval/asked`.
 */
id: number, decision: Decision,
/**
 * From the user to the model.
 */
message?: string | null, };

export type Decision = "once" | "session" | "always" | "reject" | "withdrawn";

/**
 * All that other language servers now say about a file.
 */
export type DiagnosticsParams = { uri: string, diagnostics: Array<EditorDiagnostic>, };

export type DiffResult = { files: Array<FileDiff>, };

export type DocumentResult = { uri: string, };

export type EditQueuedParams = { sessionId: SessionId,
/**
 * The `seq` of the `inbox/add`.
 */
id: number,
/**
 * Without a text, the message is dropped.
 */
text?: string | null, };

/**
 * The part of LSP's `Diagnostic` that belay reads.
 */
export type EditorDiagnostic = { range: EditorRange,
/**
 * From 1, an error and the default, to 4, a hint.
 */
severity?: number | null, source?: string | null, message: string, };

/**
 * Both count from 0.
 */
export type EditorPosition = { line: number, character: number, };

export type EditorRange = { start: EditorPosition, end: EditorPosition, };

/**
 * One entry of a session's log.
 */
export type Event = { seq: number,
/**
 * Milliseconds since the Unix epoch.
 */
time: number,
/**
 * The event that caused this one.
 */
parent?: number | null, } & ({ "type": "session/start", "data": SessionStart } | { "type": "session/fork", "data": SessionFork } | { "type": "session/parent", "data": SessionParent } | { "type": "session/set", "data": SessionSet } | { "type": "inbox/add", "data": InboxAdd } | { "type": "inbox/edit", "data": InboxEdit } | { "type": "inbox/drop", "data": InboxDrop } | { "type": "turn/start", "data": TurnStart } | { "type": "turn/end", "data": TurnEnd } | { "type": "step/start", "data": StepStart } | { "type": "step/end", "data": StepEnd } | { "type": "user/message", "data": UserMessage } | { "type": "request/header", "data": RequestHeader } | { "type": "request/start", "data": RequestStart } | { "type": "request/failed", "data": RequestFailed } | { "type": "assistant/chunk", "data": AssistantChunk } | { "type": "assistant/message", "data": AssistantMessage } | { "type": "tool/call", "data": ToolCall } | { "type": "approval/asked", "data": ApprovalAsked } | { "type": "approval/decided", "data": ApprovalDecided } | { "type": "tool/start", "data": ToolStart } | { "type": "tool/output", "data": ToolOutput } | { "type": "fs/write", "data": FsWrite } | { "type": "tool/result", "data": ToolResult } | { "type": "subagent/start", "data": SubagentStart } | { "type": "subagent/usage", "data": SubagentUsage } | { "type": "subagent/end", "data": SubagentEnd } | { "type": "review/keep", "data": ReviewKeep } | { "type": "review/revert", "data": ReviewRevert } | { "type": "hook/decision", "data": HookDecision } | { "type": "surface/replace", "data": SurfaceReplace } | { "type": "side/request", "data": SideRequest } | { "type": "side/answer", "data": SideAnswer } | { "type": "notice", "data": Notice } | { "type": "plugin/record", "data": PluginRecord });

export type EventsParams = { sessionId: SessionId, events: Array<Event>, };

export type FailureKind = "unreachable" | "transient" | "overflow" | "refused";

/**
 * How a model or its server differs from the plain dialect.
 */
export type Feature = "images" | "reasoning-always" | "signed-calls" | "max-completion-tokens" | "trims-prompts";

/**
 * Both whole texts, with keys masked. An absent one means no file.
 */
export type FileDiff = {
/**
 * Absolute.
 */
path: string, before?: string | null, after?: string | null, };

export type FindFilesParams = {
/**
 * Searches this session's folder; by default the first folder.
 */
sessionId?: SessionId | null, query: string, };

export type FindFilesResult = {
/**
 * The best match comes first.
 */
files: Array<FoundFile>, };

export type Finish = "stop" | "max-tokens" | "cancelled";

export type FoundFile = {
/**
 * Relative to the folder.
 */
path: string,
/**
 * The text that attaches the file to a message: `@path`, quoted where it must be.
 */
mention: string, };

/**
 * A file is about to change, or has changed under a command. Hashes are BLAKE3, in hex; an
 * absent one means no file.
 */
export type FsWrite = {
/**
 * Absolute, with links resolved.
 */
path: string, before?: string | null, after?: string | null,
/**
 * The permission bits, if they change or the file goes.
 */
modeBefore?: number | null,
/**
 * The permission bits, if they change.
 */
modeAfter?: number | null,
/**
 * It changed while a command ran, but perhaps by another hand.
 */
doubtful?: boolean, };

export type HookAction = "deny" | "rewrite" | "retry" | "continue" | "stop";

/**
 * A hook denied, rewrote or retried something.
 */
export type HookDecision = { hook: string, plugin: string, action: HookAction, reason: string, };

/**
 * Adjoining lines that the agent changed, and that the user has neither kept nor reverted.
 */
export type Hunk = {
/**
 * Holds while the user edits. A further change by the agent to these lines makes a new one.
 */
id: string,
/**
 * Counts from 1. Lines that were only removed stood above this one.
 */
startLine: number,
/**
 * 0 if lines were only removed.
 */
lineCount: number,
/**
 * What stood here before the agent's first change, with keys masked.
 */
oldText: string,
/**
 * What the agent said in that step, or else what the user had asked.
 */
reason: string, kind: HunkKind,
/**
 * The user has changed these lines since, so a revert leaves them.
 */
edited: boolean, sessionId: SessionId,
/**
 * The `fs/write` of the latest change, for `agent/diff`.
 */
seq: number,
/**
 * The number in the `turn/start` of the latest change.
 */
turn: number, };

export type HunkKind = "lines" | "file-created" | "file-deleted";

/**
 * Some hunks of a file (`uri`, `hunks`), all of them (`uri`), or a turn (`sessionId`, `turn`).
 */
export type HunksParams = { uri?: string | null, hunks?: Array<string> | null, sessionId?: SessionId | null, turn?: number | null,
/**
 * From the user. The model reads it after a revert.
 */
reason?: string | null, };

/**
 * A picture. The store has its bytes, once, under the hash.
 */
export type Image = { hash: string, mediaType: string, width: number, height: number, };

/**
 * Acknowledges a message: from here on it survives a crash.
 */
export type InboxAdd = { kind: InboxKind, text: string, attachments?: Array<Attachment>,
/**
 * The plugin that wrote it; absent when the user did.
 */
source?: string | null, };

export type InboxDrop = {
/**
 * The `seq` of the `inbox/add`.
 */
id: number, };

export type InboxEdit = {
/**
 * The `seq` of the `inbox/add`.
 */
id: number, text: string, };

export type InboxKind = "follow-up" | "steer" | "inject";

export type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;

export type ListCommandsResult = {
/**
 * Sorted by name.
 */
commands: Array<CommandInfo>, };

export type ListSessionsParams = {
/**
 * The URI of a workspace folder; by default the first.
 */
folder?: string | null, };

export type ListSessionsResult = {
/**
 * The most recently used comes first.
 */
sessions: Array<SessionInfo>, };

export type Location = {
/**
 * Absolute, or relative to the workspace.
 */
path: string,
/**
 * Counts from 1.
 */
line: number, };

export type MessageParams = { sessionId: SessionId, text: string, attachments?: Array<Attachment> | null, };

/**
 * A message as its model must get it back. No other model gets this, or the reasoning.
 */
export type Native = { provider: string, api: string, model: string,
/**
 * In the model's order. With none, the message is its text and then its calls.
 */
parts?: Array<Part>, };

export type NewSessionParams = { preset?: string | null,
/**
 * The URI of a workspace folder; by default the first.
 */
folder?: string | null, };

/**
 * Something for the user to read. The model does not see it.
 */
export type Notice = { plugin: string, text: string, };

export type OpenSessionResult = {
/**
 * `agent/events` carries every event after this one.
 */
lastSeq: number, };

/**
 * `data` is the provider's own, verbatim.
 */
export type Part = { "type": "reasoning", data: JsonValue, } | { "type": "text", text: string, data: JsonValue, } | { "type": "call", data: JsonValue, };

/**
 * A fact that only the named plugin understands. Clients skip it.
 */
export type PluginRecord = { plugin: string, value: JsonValue, };

export type QueuedMessage = {
/**
 * The `seq` of the `inbox/add`.
 */
id: number, kind: InboxKind, text: string,
/**
 * The plugin that wrote it; absent when the user did.
 */
source?: string | null, };

export type ReadEventsParams = { sessionId: SessionId,
/**
 * By default 0: from the first event.
 */
after?: number | null,
/**
 * Only events ahead of this one. With it, `limit` counts back from here.
 */
before?: number | null,
/**
 * By default, all events.
 */
limit?: number | null, };

export type ReadEventsResult = { events: Array<Event>, };

/**
 * An attempt failed. Its chunks stay in the log, and no message follows from them.
 */
export type RequestFailed = { kind: FailureKind, message: string, };

/**
 * Everything in a request but its messages. Logged only when it changes.
 */
export type RequestHeader = { route: Route, system: string,
/**
 * Sorted by name.
 */
tools: Array<ToolSpec>, };

/**
 * One attempt at a step's request, whose body derives from the events before this one.
 */
export type RequestStart = {
/**
 * The first 16 bytes of the body's BLAKE3 hash, in hex.
 */
hash: string, bytes: number,
/**
 * The version of the dialect's encoder.
 */
encoder: number, };

/**
 * The user accepted changes to a file.
 */
export type ReviewKeep = { path: string,
/**
 * The ids of the hunks, and of the earlier ones that they absorbed.
 */
hunks: Array<string>, reason?: string | null, };

/**
 * All of a file's hunks, from the top. None means that nothing is left to review there.
 */
export type ReviewParams = { uri: string,
/**
 * The version of the open document that the lines refer to; absent for the disk's text.
 */
version?: number | null, hunks: Array<Hunk>, };

/**
 * The user took back changes to a file. It follows the `fs/write` that did so.
 */
export type ReviewRevert = { path: string,
/**
 * The ids of the hunks, and of the earlier ones that they absorbed.
 */
hunks: Array<string>, reason?: string | null, };

/**
 * Where a request goes, and with which parameters.
 */
export type Route = { provider: string,
/**
 * The dialect that encodes the request, such as `chat`.
 */
api: string, model: string,
/**
 * More top-level fields of the request body.
 */
params?: { [key in string]: JsonValue }, features?: Array<Feature>, };

export type SaveDocumentParams = { uri: string, };

/**
 * The first event of a fork's own. It drops the user's queued messages, and starts the
 * count of tokens and cost anew.
 */
export type SessionFork = { from: SessionId,
/**
 * The last event that the two have in common.
 */
at: number,
/**
 * In place of the parent's; `default` means none.
 */
preset?: string | null, };

/**
 * The name of a session, unique in its workspace.
 */
export type SessionId = string;

export type SessionInfo = { id: SessionId,
/**
 * The one that was set, or else the start of the user's first message.
 */
title: string,
/**
 * Milliseconds since the Unix epoch.
 */
created: number, updated: number,
/**
 * `total` as one line for people; absent while no token is counted.
 */
usage?: string | null,
/**
 * A turn that still runs may be left out.
 */
total: Total,
/**
 * About how many bytes it takes in the log, without the past that it shares.
 */
size: number,
/**
 * It was idle, and is stored compressed.
 */
archived: boolean,
/**
 * The session that holds its first `shared` events.
 */
base?: SessionId | null, shared: number, };

/**
 * Makes this session a subagent. It follows `session/start` or `session/fork`.
 */
export type SessionParent = { session: SessionId,
/**
 * The parent's `tool/call`.
 */
call: number,
/**
 * 1 for a child of the user's own session.
 */
depth: number,
/**
 * Those of its ancestors, outermost first. They hold for it too.
 */
presets?: Array<string>,
/**
 * The workspace that it must not change, as it works in a copy of that.
 */
original?: string | null,
/**
 * Another process started it, so it has settings of its own and inherits none.
 */
external?: boolean,
/**
 * The cap on depth in the processes above it, which holds beside its own.
 */
max_depth?: number | null, };

export type SessionRef = { sessionId: SessionId, };

/**
 * Overrides a setting, such as `permissions.mode`, for the rest of the session.
 */
export type SessionSet = { key: string, value: string, };

export type SessionStart = { workspace: string,
/**
 * The version of belay that began the session.
 */
version: string, preset?: string | null, };

/**
 * How the `side/request` that is its parent ended. A crash leaves none.
 */
export type SideAnswer = { text: string, usage?: Usage | null, failure?: RequestFailed | null, finish: Finish,
/**
 * How many tools the model called. None of them runs.
 */
calls: number, };

/**
 * What goes ahead of a side request's text.
 */
export type SideContext = { "kind": "nothing" } | { "kind": "prefix", to: number, } | { "kind": "transcript", to: number, bytes: number, };

/**
 * Its body derives from this event and those before it. The model's view does not change.
 */
export type SideRequest = {
/**
 * Such as `summary` or `title`.
 */
purpose: string, route: Route, context: SideContext,
/**
 * The user message that ends the request.
 */
text: string, body: RequestStart, };

export type Status = { model?: string | null, mode?: string | null,
/**
 * In tokens, if it is known.
 */
contextWindow?: number | null,
/**
 * The last request and its answer, as the provider counted them.
 */
contextTokens: number,
/**
 * What to set before a message can be answered.
 */
problem?: string | null,
/**
 * A turn is under way.
 */
running: boolean,
/**
 * The messages that wait, oldest first.
 */
queued: Array<QueuedMessage>,
/**
 * The `seq` of each `approval/asked` that waits, oldest first.
 */
approvals: Array<number>, title: string,
/**
 * `totals` as one line for people; absent while no token is counted.
 */
usage?: string | null, totals: Totals, };

export type StepEnd = { status: TurnReason, usage?: Usage | null,
/**
 * From the first request to the end of the answer, retries included.
 */
latencyMs: number, };

export type StepStart = {
/**
 * Counts from 1 over the whole session.
 */
step: number, };

export type SubagentEnd = { id: number,
/**
 * Its report, or why there is none.
 */
text: string, failed: boolean, };

export type SubagentStart = {
/**
 * Counts from 1 over the parent's session.
 */
id: number,
/**
 * Absent for an external agent.
 */
session?: SessionId | null,
/**
 * It outlives its call.
 */
background: boolean,
/**
 * It works in a private copy of the workspace.
 */
copy: boolean,
/**
 * It works on another machine than its parent.
 */
apart: boolean, };

/**
 * What a subagent, with its own subagents, has spent since the last such event.
 */
export type SubagentUsage = { total: Total, };

/**
 * Swaps the messages from `from` to `to`, both included, for one that holds `text`.
 */
export type SurfaceReplace = { from: number, to: number, text: string,
/**
 * If set, the messages stay, and only long tool results among them change: each keeps
 * this many bytes of its start and end, with `text` in between.
 */
keep?: number | null, };

export type Task = { text: string, status: TaskStatus, };

export type TaskStatus = "pending" | "active" | "done";

export type ToolCall = { callId: string, name: string,
/**
 * What the call is about, in one line: a path, a pattern or a command.
 */
title: string,
/**
 * JSON. Only a call that no message of the model's holds has them here, and the model
 * never sees its result.
 */
arguments?: string | null,
/**
 * A script made it, and its parent is that script's `tool/call`.
 */
nested?: boolean, };

/**
 * Output of a call that is still running, for people. The model sees only the result.
 */
export type ToolOutput = { text: string, };

export type ToolResult = { callId: string,
/**
 * What the model reads. After a failure it begins with `code`.
 */
text: string,
/**
 * Why the call failed, such as `TOOL_DENIED`.
 */
code?: string | null, card: Card, images?: Array<Image>,
/**
 * The structured result, if a script made the call. `text` is then cut short.
 */
value?: JsonValue | null, };

export type ToolSpec = { name: string, description: string,
/**
 * A JSON Schema of the arguments.
 */
parameters: JsonValue, };

/**
 * The tool's body may have run from here on.
 */
export type ToolStart = { callId: string, };

/**
 * The sum over the answered requests of a turn or a session.
 */
export type Total = { requests: number,
/**
 * Cached tokens included.
 */
inputTokens: number, cachedTokens: number, outputTokens: number,
/**
 * The share of the input that was cached, from 0 to 1.
 */
cacheHitRate: number,
/**
 * In US dollars; absent if no request had a price.
 */
cost?: number | null,
/**
 * The requests that `cost` leaves out, as their price or their tokens are not known.
 */
unpriced: number, };

export type Totals = {
/**
 * The running turn, or else the last one.
 */
turn: Total, session: Total, };

export type TurnEnd = { reason: TurnReason,
/**
 * What went wrong, or what blocked the turn.
 */
message?: string | null,
/**
 * `totals` as one line for people; absent if the turn had no tokens counted.
 */
usage?: string | null, totals?: Totals | null, };

export type TurnReason = "completed" | "cancelled" | "interrupted" | "blocked" | "max-tokens" | "error";

export type TurnStart = { turn: number, };

export type Usage = {
/**
 * Tokens read from the cache or written to it included.
 */
inputTokens: number, cachedTokens: number, cacheWriteTokens: number, outputTokens: number,
/**
 * In US dollars, at the prices of the time; absent if they were not known.
 */
cost?: number | null, };

/**
 * A message to the model. As an event, its parent is the `inbox/add` that it was claimed from.
 */
export type UserMessage = { text: string, attachments?: Array<Attachment>,
/**
 * The plugin that wrote it; absent when the user did.
 */
source?: string | null, };
