//! Review of the agent's changes, and diagnostics from the editor.

use crate::{Seq, SessionId};

wire! {
    /// Adjoining lines that the agent changed, and that the user has neither kept nor reverted.
    #[serde(rename_all = "camelCase")]
    pub struct Hunk {
        /// Holds while the user edits. A further change by the agent to these lines makes a new one.
        pub id: String,
        /// Counts from 1. Lines that were only removed stood above this one.
        pub start_line: u32,
        /// 0 if lines were only removed.
        pub line_count: u32,
        /// What stood here before the agent's first change, with keys masked.
        pub old_text: String,
        /// What the agent said in that step, or else what the user had asked.
        pub reason: String,
        pub kind: HunkKind,
        /// The user has changed these lines since, so a revert leaves them.
        pub edited: bool,
        pub session_id: SessionId,
        /// The `fs/write` of the latest change, for `agent/diff`.
        pub seq: Seq,
        /// The number in the `turn/start` of the latest change.
        pub turn: u64,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum HunkKind { Lines, FileCreated, FileDeleted }

    /// All of a file's hunks, from the top. None means that nothing is left to review there.
    pub struct ReviewParams {
        pub uri: String,
        /// The version of the open document that the lines refer to; absent for the disk's text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub version: Option<i32>,
        pub hunks: Vec<Hunk>,
    }

    /// Some hunks of a file (`uri`, `hunks`), all of them (`uri`), or a turn (`sessionId`, `turn`).
    #[derive(Default)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    pub struct HunksParams {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub uri: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub hunks: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub session_id: Option<SessionId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub turn: Option<u64>,
        /// From the user. The model reads it after a revert.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    /// The user accepted changes to a file.
    pub struct ReviewKeep {
        pub path: String,
        /// The ids of the hunks, and of the earlier ones that they absorbed.
        pub hunks: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    /// The user took back changes to a file. It follows the `fs/write` that did so.
    pub struct ReviewRevert {
        pub path: String,
        /// The ids of the hunks, and of the earlier ones that they absorbed.
        pub hunks: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct CallRef {
        pub session_id: SessionId,
        /// The `seq` of a `tool/call`, or of its `approval/asked`, `fs/write` or `tool/result`.
        pub id: Seq,
    }

    pub struct DiffResult {
        pub files: Vec<FileDiff>,
    }

    /// Both whole texts, with keys masked. An absent one means no file.
    pub struct FileDiff {
        /// Absolute.
        pub path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub before: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub after: Option<String>,
    }

    pub struct DocumentResult {
        pub uri: String,
    }

    /// All that other language servers now say about a file.
    pub struct DiagnosticsParams {
        pub uri: String,
        pub diagnostics: Vec<EditorDiagnostic>,
    }

    /// The part of LSP's `Diagnostic` that belay reads.
    pub struct EditorDiagnostic {
        pub range: EditorRange,
        /// From 1, an error and the default, to 4, a hint.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub severity: Option<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
        pub message: String,
    }

    pub struct EditorRange {
        pub start: EditorPosition,
        pub end: EditorPosition,
    }

    /// Both count from 0.
    pub struct EditorPosition {
        pub line: u32,
        pub character: u32,
    }
}
