//! The command line's grammar. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

const ENVIRONMENT: &str = "\
To reach a model, set a provider's key, such as DEEPSEEK_API_KEY (`belay models` lists them),
or BELAY_BASE_URL (it ends in /v1), BELAY_MODEL and BELAY_API_KEY.
SESSION is an id, a unique prefix of one, or `last`.";

/// A coding agent that runs as a language server
#[derive(Parser)]
#[command(name = "belay", version, after_help = ENVIRONMENT)]
pub struct Args {
    /// Run as a language server on stdin and stdout
    #[arg(long)]
    pub stdio: bool,
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Args {
    pub fn grammar() -> clap::Command {
        let command = Self::command();
        let set = command.get_arguments().find(|arg| arg.get_id() == "set");
        let set = set.expect("`Options` has a field `set`").clone();
        with_arg_below(command, &set)
    }

    /// Parses the process's arguments, or exits with a usage error.
    ///
    /// Of a global option given on both sides of a subcommand, clap keeps only the later values,
    /// which would drop a setting in silence. So each level has its own `--set`, and they are joined.
    pub fn read() -> Self {
        let matches = Self::grammar().get_matches();
        let mut args = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
        let sets = levels.filter_map(|level| level.get_many("set"));
        args.options.set = sets.flatten().cloned().collect();
        args
    }
}

fn with_arg_below(command: clap::Command, arg: &clap::Arg) -> clap::Command {
    command.mut_subcommands(|below| with_arg_below(below.arg(arg), arg))
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The workspace [default: the nearest folder with .git or .belay, else the current one]
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Override a setting, as in retry.times=0
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The preset of a new session, such as `minimal`
    #[arg(long, value_name = "NAME", global = true)]
    pub preset: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one turn: the answer goes to stdout, activity to stderr
    Run(Run),
    /// Watch a scripted model fix a sample project and survive a crash: no key, no network
    Demo,
    /// `run` with the scripted model: the process that the demo kills
    #[command(hide = true)]
    DemoAgent(Run),
    /// List this workspace's sessions, the most recently used first
    Sessions {
        /// Print JSON lines
        #[arg(long)]
        json: bool,
    },
    /// Print a session's transcript
    Log {
        session: String,
        /// Print every event as a JSON line
        #[arg(long)]
        json: bool,
        /// Go on printing as the session grows; JSON lines then have their turn's `traceId`
        #[arg(long, short)]
        follow: bool,
    },
    /// Start a session that shares another's past, and print its id; no file changes
    Fork {
        session: String,
        /// The last event to share; one inside a step goes back to before it [default: the last]
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
        /// The model that the fork goes on with
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
    },
    /// Show where two sessions part, and their messages, files, tokens and cost from there
    Diff { a: String, b: String },
    /// Delete sessions for good and free their space; their forks stay whole
    Delete {
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
    },
    /// Compress the sessions that have been idle for seven days now, not in the background
    Archive,
    /// Print the body of a step's request, rebuilt from the log byte for byte
    Request {
        session: String,
        /// Counts from 1 over the whole session
        #[arg(long, value_name = "N", required_unless_present = "side")]
        step: Option<u64>,
        /// In place of a step: the Nth request outside the steps, such as for a summary
        #[arg(long, value_name = "N", conflicts_with = "step")]
        side: Option<u64>,
    },
    /// Find the messages and tool results in this workspace's sessions that hold all of the words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// The most matches to print, best first
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u16,
        /// Print one JSON object for each match
        #[arg(long)]
        json: bool,
    },
    /// Take back what a session did to files, by its tools and its commands; your own work stays
    Revert(Revert),
    /// Write a session to one self-contained file, with known keys masked
    Export(Export),
    /// Run today's loop and policies on a recorded session, and show the first difference
    Replay(Replay),
    /// Add an exported session to this workspace, and print its new id
    Import { file: PathBuf },
    /// List the known models, with their limits and prices; contacts no server
    Models {
        /// Print JSON lines
        #[arg(long)]
        json: bool,
    },
    /// Write, install, list, remove, enable and disable plugins
    Plugin {
        #[command(subcommand)]
        action: crate::plugin::Action,
    },
    /// Serve the Agent Client Protocol on stdio, for Zed and JetBrains
    Acp,
    /// Set an editor up for belay: shows the change, then asks
    Setup(Setup),
    /// Run commands for belay, which starts this itself
    Worker,
    /// List what was allowed for always in this workspace, or take a rule back
    Rules {
        /// The rule's number in the list, or its text
        #[arg(long, value_name = "RULE")]
        remove: Option<String>,
    },
    /// Show this workspace's .belay/config.toml, and trust that exact content
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Check the config, the model's settings, the sandbox and the log
    Doctor {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Also contact the model's server, and start the MCP servers
        #[arg(long)]
        online: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
    /// Print the plugin tree, who provides each service, and where each value came from
    Config {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Print every key that a config file accepts, as Markdown
        #[arg(long, conflicts_with = "json")]
        reference: bool,
    },
}

#[derive(clap::Args)]
pub struct Run {
    /// What to ask for; `-` reads it from stdin
    pub prompt: Option<String>,
    /// Go on with a session; without a prompt, with what it left unanswered
    #[arg(long, value_name = "SESSION")]
    pub resume: Option<String>,
    /// Print the events as JSON lines
    #[arg(long)]
    pub json: bool,
    /// Answer every approval [default: ask on a terminal, else none]
    #[arg(long, value_name = "WHICH")]
    pub approve: Option<Approve>,
    /// Change nothing until a plan is accepted
    #[arg(long)]
    pub plan: bool,
    /// Keep going until a check says that this is met; it is also the default prompt
    #[arg(long, value_name = "TEXT")]
    pub goal: Option<String>,
    /// The goal is met when this command exits with 0 [default: a model judges]
    #[arg(long, value_name = "COMMAND", requires = "goal")]
    pub check: Option<String>,
}

#[derive(clap::Args)]
pub struct Revert {
    pub session: String,
    /// Only what came after this event [default: all]
    #[arg(long, value_name = "SEQ", group = "stretch")]
    pub to: Option<u64>,
    /// Only this step; counts from 1 over the whole session
    #[arg(long, value_name = "N", group = "stretch")]
    pub step: Option<u64>,
    /// Only this turn
    #[arg(long, value_name = "N", group = "stretch")]
    pub turn: Option<u64>,
    /// Undo the last revert
    #[arg(long, group = "stretch")]
    pub undo: bool,
    /// Also take back changes that may not be the agent's
    #[arg(long)]
    pub doubtful: bool,
    /// Why; the log keeps it and the model reads it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Export {
    pub session: String,
    /// Write a page to read in a browser, which cannot be imported
    #[arg(long)]
    pub html: bool,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(clap::Args)]
pub struct Replay {
    /// A session, an export, or a folder of exports named *.jsonl
    #[arg(value_name = "SESSION|FILE|FOLDER")]
    pub target: String,
    /// Keep the recorded system prompt and tool descriptions, and compare all else
    #[arg(long)]
    pub recorded_prompt: bool,
    /// Send each request to today's model too, and compare the calls that it makes
    #[arg(long)]
    pub live_model: bool,
    /// Run each call in a scratch copy of the workspace too, and compare its result
    #[arg(long)]
    pub live_tools: bool,
    /// Print JSON lines
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Setup {
    #[command(subcommand)]
    pub editor: Editor,
    /// Make the change without asking
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// Take the setup back, and keep your own edits
    #[arg(long, global = true)]
    pub undo: bool,
}

#[derive(Subcommand)]
pub enum Editor {
    /// Attach belay to your languages, beside their servers, and bind keys
    Helix {
        /// Attach it to this language too, besides the common ones and those you have set up
        #[arg(long = "language", value_name = "NAME", conflicts_with = "undo")]
        languages: Vec<String>,
    },
    /// Install the plugin where Neovim loads it by itself
    Neovim,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Approve {
    All,
    None,
}
