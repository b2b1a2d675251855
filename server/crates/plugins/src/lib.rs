//! The built-in plugins, one folder or file each. They meet through `belay_seams`, and may use
//! what is in `shared`. A test lists the few that are built on another.

pub mod documents;
pub mod export;
pub mod goals;
pub mod installed;
pub mod local_fs;
pub mod memory_store;
pub mod permissions;
pub mod remote;
pub mod replay;
pub mod scripted;
pub mod subprocess;
pub mod web;
pub mod workflows;

mod acp_agents;
mod agent_loop;
mod agents;
mod approvals;
mod archiver;
mod ask_user;
mod bash;
mod budget;
mod changes;
mod checks;
mod code_mode;
mod command_hooks;
mod commands;
mod context;
mod cost;
mod credentials;
mod deadlines;
mod diagnostics;
mod dialects;
mod fallback;
mod file_finder;
mod file_tools;
mod forks;
mod history;
mod instructions;
mod jobs;
mod language_servers;
pub mod mcp;
mod memory;
mod model;
mod plain_retry;
mod plan;
mod presets;
mod prompt;
mod repeat_guard;
mod request_cap;
mod retry;
mod review;
mod sandbox;
mod search_tools;
mod shared;
mod shell_changes;
mod skills;
mod sqlite;
mod subagents;
mod symbols;
mod titles;
mod todo;
mod tools;
mod workspace;

use belay_kernel::Spec;
use belay_seams::{ForeignConfig, Workspace};

use shared::*;
pub use shared::{disk::read_now, secrets, text};

// For the fuzz targets.
#[doc(hidden)]
pub use {
    dialects::{Chat, Messages, Responses},
    model::http::decode as decode_stream,
};

/// Other programs' files in a workspace that the bundle's plugins take settings from.
pub const FOREIGN_CONFIGS: &[ForeignConfig] = &[
    mcp::MCP_JSON,
    command_hooks::SETTINGS,
    command_hooks::LOCAL_SETTINGS,
];

/// The base bundle: what every profile starts from.
pub fn bundle(workspace: Workspace) -> Vec<Spec> {
    vec![
        workspace::LocalWorkspace(workspace).into(),
        sqlite::SqliteStore.into(),
        agents::AgentsPlugin.into(),
        agent_loop::AgentLoop.into(),
        prompt::Prompt.into(),
        instructions::Instructions.into(),
        skills::Skills.into(),
        skills::SkillFolders.into(),
        web::Web.into(),
        mcp::Mcp.into(),
        command_hooks::HookAnswers.into(),
        command_hooks::CommandHooks.into(),
        acp_agents::AcpAgents.into(),
        presets::Presets.into(),
        installed::Installed.into(),
        commands::Commands.into(),
        forks::Forks.into(),
        archiver::Archiver.into(),
        titles::Titles.into(),
        context::Context.into(),
        file_finder::Finder.into(),
        credentials::CredentialsPlugin.into(),
        model::HttpModel.into(),
        Chat.into(),
        Responses.into(),
        Messages.into(),
        plain_retry::PlainRetry.into(),
        retry::Retry.into(),
        fallback::Fallback.into(),
        deadlines::Deadlines.into(),
        request_cap::RequestCap.into(),
        cost::Cost.into(),
        budget::Budget.into(),
        memory::Summaries.into(),
        memory::Compaction.into(),
        memory::Handoff.into(),
        history::HistoryPlugin.into(),
        repeat_guard::RepeatGuard.into(),
        tools::ToolsPlugin.into(),
        code_mode::QuickJs.into(),
        code_mode::CodeMode.into(),
        workflows::Workflows.into(),
        approvals::Approvals.into(),
        ask_user::AskUser.into(),
        todo::Todo.into(),
        plan::PlanMode.into(),
        goals::Goals.into(),
        permissions::Permissions.into(),
        sandbox::Sandboxes.into(),
        subprocess::Subprocesses.into(),
        bash::Bash.into(),
        jobs::JobsPlugin.into(),
        subagents::Subagents.into(),
        local_fs::LocalFs.into(),
        remote::Remote.into(),
        changes::LoggedChanges.into(),
        review::ReviewPlugin.into(),
        shell_changes::ShellChanges.into(),
        diagnostics::DiagnosticsPlugin.into(),
        language_servers::LanguageServers.into(),
        checks::Checks.into(),
        file_tools::FileTools.into(),
        search_tools::SearchTools.into(),
        symbols::LocalIndex.into(),
        symbols::SymbolsTool.into(),
    ]
}
