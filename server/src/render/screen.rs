//! The one way to stdout and stderr. It makes text safe, batches writes, and keeps the answer, the
//! activity lines and the spinner from running into each other.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{style, text};

const BATCH: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Out,
    Err,
}

pub struct Screen {
    /// Where lines go. The answer and JSON always go to stdout.
    activity: Stream,
    terminal: bool,
    colour: bool,
    /// Text for one stream at a time, so that the order holds when both are the same terminal.
    pending: String,
    pending_for: Stream,
    /// Whether the answer has stopped in the middle of a line.
    mid_line: bool,
    spinner: Option<ProgressBar>,
    /// Why stdout takes no more.
    failure: Option<io::Error>,
}

impl Screen {
    /// Everything goes to stdout.
    pub fn stdout() -> Self {
        Self::new(Stream::Out, io::stdout().is_terminal())
    }

    /// Lines go to stderr, which leaves stdout to the answer.
    pub fn split() -> Self {
        Self::new(Stream::Err, io::stderr().is_terminal())
    }

    fn new(activity: Stream, terminal: bool) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let terminal = terminal && variable("TERM") != "dumb";
        Self {
            activity,
            terminal,
            colour: terminal && variable("NO_COLOR").is_empty(),
            pending: String::new(),
            pending_for: Stream::Out,
            mid_line: false,
            spinner: None,
            failure: None,
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Without a terminal the answer is no.
    pub fn agreed(&mut self, question: &str) -> io::Result<bool> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Ok(false);
        }
        self.prompt(&[(style::BOLD, &format!("{question} [y/N] "))]);
        self.flush();
        let mut reply = String::new();
        io::stdin().read_line(&mut reply)?;
        Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn answer(&mut self, text: &str) {
        let text = text::prose(text);
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
            self.buffer(Stream::Out).push_str(&text);
        }
    }

    pub fn end_line(&mut self) {
        if self.mid_line {
            self.answer("\n");
        }
    }

    pub fn json(&mut self, value: &impl Serialize) {
        let json = serde_json::to_string(value).expect("wire types have string keys");
        let _ = writeln!(self.buffer(Stream::Out), "{}", text::json(&json));
    }

    pub fn line(&mut self, parts: &[(Style, &str)]) {
        self.prompt(parts);
        self.pending.push('\n');
    }

    /// The start of a line that the user's reply will end.
    pub fn prompt(&mut self, parts: &[(Style, &str)]) {
        self.end_line();
        let colour = self.colour;
        let buffer = self.buffer(self.activity);
        for (style, text) in parts.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if colour { *style } else { style::PLAIN };
            let _ = write!(buffer, "{style}{}{style:#}", text::line(text));
        }
    }

    /// Up to `limit` lines of a unified diff.
    pub fn diff(&mut self, diff: &str, limit: usize) {
        let mut in_hunk = false;
        for line in diff.lines().take(limit) {
            in_hunk |= line.starts_with("@@");
            let style = match line.as_bytes().first() {
                Some(b'@') => style::ACCENT,
                Some(b'+') if in_hunk => style::GOOD,
                Some(b'-') if in_hunk => style::BAD,
                _ => style::DIM,
            };
            self.line(&[(style::PLAIN, "    "), (style, line)]);
        }
        let more = diff.lines().skip(limit).count();
        if more > 0 {
            let more = format!("    … {more} more lines; `belay log` has them all");
            self.line(&[(style::DIM, &more)]);
        }
    }

    /// Draws the spinner's next frame, unless it would overwrite a line of the answer.
    pub fn spin(&mut self, status: &str) {
        if self.mid_line {
            return;
        }
        self.flush();
        let spinner = self.spinner.get_or_insert_with(|| {
            let look = ProgressStyle::with_template("{spinner:.cyan} {wide_msg:.dim}");
            ProgressBar::new_spinner().with_style(look.expect("the template is valid"))
        });
        spinner.set_message(text::line(status).into_owned());
        spinner.tick();
    }

    /// Erases what a killed process has left of its spinner.
    pub fn erase_line(&mut self) {
        if self.terminal {
            self.buffer(self.activity).push_str("\r\x1b[2K");
        }
    }

    pub fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        self.hide_spinner();
        let bytes = self.pending.as_bytes();
        match self.pending_for {
            // The work can go on without its activity lines.
            Stream::Err => _ = io::stderr().write_all(bytes),
            Stream::Out if self.failure.is_none() => {
                let mut stdout = io::stdout().lock();
                self.failure = stdout.write_all(bytes).and_then(|()| stdout.flush()).err();
            }
            Stream::Out => {}
        }
        self.pending.clear();
    }

    /// Writes what is left, and fails if any of stdout was lost to anything but a reader that left.
    pub fn finish(&mut self) -> anyhow::Result<ExitCode> {
        self.end_line();
        self.flush();
        self.hide_spinner();
        match self
            .failure
            .take()
            .filter(|it| !crate::exit::reader_left(it))
        {
            Some(error) => anyhow::bail!("cannot write to stdout: {error}"),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    fn hide_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn buffer(&mut self, stream: Stream) -> &mut String {
        if stream != self.pending_for || self.pending.len() >= BATCH {
            self.flush();
            self.pending_for = stream;
        }
        &mut self.pending
    }
}
