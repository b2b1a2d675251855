//! Answers approvals: by `--approve`, or by asking at the terminal, one at a time. Only a person
//! answers a question.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::AsFd;

use belay_protocol::{ApprovalAsked, ApprovalDecided, Decision, Seq};
use belay_seams::Session;
use belay_session::display;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::oneshot;

use crate::args::{Approve, Run};
use crate::render::{Screen, style};

const UNATTENDED: &str = "Nobody is here to approve this: the run has no `--approve all`.";
const UNASKED: &str = "Nobody is here to ask: the run has no terminal.";
const UNREAD: &str = "Nobody is here to accept it. It is printed for later, so end your turn.";

pub struct Approver {
    given: Option<Approve>,
    /// A plan goes to stdout like an answer, which the user may not be looking at.
    repeats_plan: bool,
    /// The first is the one on the screen.
    waiting: VecDeque<(Seq, ApprovalAsked)>,
    reply: Option<oneshot::Receiver<String>>,
}

impl Approver {
    pub fn new(args: &Run) -> Self {
        Self {
            given: args.approve,
            repeats_plan: args.json || !io::stdout().is_terminal(),
            waiting: VecDeque::new(),
            reply: None,
        }
    }

    pub fn is_asking(&self) -> bool {
        self.reply.is_some()
    }

    pub fn ask(&mut self, id: Seq, asked: &ApprovalAsked, session: &Session, screen: &mut Screen) {
        self.waiting.push_back((id, asked.clone()));
        if !self.is_asking() {
            self.next(session, screen);
        }
    }

    /// The line that the user types, or `None` at the end of input. With no question it never ends.
    pub async fn reply(&mut self) -> Option<String> {
        match &mut self.reply {
            Some(reply) => reply.await.ok(),
            None => std::future::pending().await,
        }
    }

    pub fn take_reply(&mut self, reply: Option<String>, session: &Session, screen: &mut Screen) {
        self.reply = None;
        let Some((_, asked)) = self.waiting.front() else {
            return;
        };
        let answer = match reply {
            Some(reply) => match &asked.choices {
                Some(_) if reply.trim().is_empty() => None,
                Some(choices) => Some((Decision::Once, Some(display::chosen(choices, &reply)))),
                None => parse(&reply, !asked.rules.is_empty()),
            },
            None => {
                screen.line(&[]);
                Some((Decision::Reject, None))
            }
        };
        match answer {
            Some((decision, message)) => self.decide(session, decision, message),
            None if self.listen(screen).is_some() => return,
            None => {}
        }
        self.next(session, screen);
    }

    /// Stops asking. The cancelled turn withdraws the approvals themselves.
    pub fn withdraw(&mut self, screen: &mut Screen) {
        self.waiting.clear();
        if self.reply.take().is_some() {
            screen.line(&[]);
        }
    }

    fn next(&mut self, session: &Session, screen: &mut Screen) {
        while let Some((_, asked)) = self.waiting.front() {
            let (question, plan) = (asked.choices.is_some(), asked.plan.is_some());
            if (question || self.given.is_none()) && terminal().is_some() {
                let unseen = asked.plan.iter().filter(|_| self.repeats_plan);
                for line in unseen.flat_map(|plan| plan.lines()) {
                    screen.line(&[(style::PLAIN, line)]);
                }
                describe(asked, screen);
                if self.listen(screen).is_some() {
                    return;
                }
            }
            match self.given {
                _ if question => self.decide(session, Decision::Reject, Some(UNASKED.into())),
                Some(Approve::None) | None if plan => {
                    let hint = format!(
                        "To carry the plan out: belay run --resume {} --approve all \"Go ahead.\"",
                        session.id()
                    );
                    screen.line(&[(style::DIM, &hint)]);
                    self.decide(session, Decision::Reject, Some(UNREAD.into()))
                }
                Some(Approve::All) => self.decide(session, Decision::Once, None),
                _ => self.decide(session, Decision::Reject, Some(UNATTENDED.into())),
            }
        }
    }

    fn listen(&mut self, screen: &mut Screen) -> Option<()> {
        let (_, asked) = self.waiting.front()?;
        let terminal = terminal()?;
        // What was typed before the question appeared is no answer to it.
        tcflush(&terminal, QueueSelector::IFlush).ok()?;
        let choices = match asked.choices.as_deref() {
            Some([]) => "  Your answer: ",
            Some(_) => "  Your choice, or another answer: ",
            None if asked.plan.is_some() => "  [y]es or [n]o [what to change]: ",
            None if !asked.rules.is_empty() => {
                "  [y]es, for this [s]ession, [a]lways, or [n]o [why]: "
            }
            None => "  [y]es or [n]o [why]: ",
        };
        screen.prompt(&[(style::BOLD, choices)]);
        let (sender, reply) = oneshot::channel();
        // A read from a terminal cannot be cancelled, so it gets a thread that nobody waits for.
        std::thread::spawn(move || {
            let mut line = Vec::new();
            if let Ok(1..) = BufReader::new(terminal).read_until(b'\n', &mut line) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        self.reply = Some(reply);
        Some(())
    }

    fn decide(&mut self, session: &Session, decision: Decision, message: Option<String>) {
        if let Some((id, _)) = self.waiting.pop_front() {
            // It fails if the approval was withdrawn or the log has failed, and the turn's end tells of both.
            let _ = session.decide(ApprovalDecided {
                id,
                decision,
                message,
            });
        }
    }
}

/// The user's keyboard, if they can see the question. stdin may have carried the prompt.
fn terminal() -> Option<File> {
    match (io::stderr().is_terminal(), io::stdin().is_terminal()) {
        (false, _) => None,
        (true, true) => Some(io::stdin().as_fd().try_clone_to_owned().ok()?.into()),
        (true, false) => File::open("/dev/tty").ok(),
    }
}

/// Nothing is shortened here: the user must see all that they allow.
fn describe(asked: &ApprovalAsked, screen: &mut Screen) {
    if asked.choices.is_some() || asked.plan.is_some() {
        for line in asked.reason.lines() {
            screen.line(&[(style::WARN, "? "), (style::BOLD, line)]);
        }
        for line in display::choices(asked.choices.as_deref().unwrap_or_default()) {
            screen.line(&[(style::PLAIN, "    "), (style::PLAIN, &line)]);
        }
        return;
    }
    let title = match asked.command {
        Some(_) => String::new(),
        None => format!(" {}", asked.title),
    };
    screen.line(&[
        (style::WARN, "? "),
        (style::BOLD, &asked.tool),
        (style::PLAIN, &title),
        (style::DIM, &format!(" · {}", asked.reason)),
    ]);
    for line in asked.command.iter().flat_map(|command| command.split('\n')) {
        screen.line(&[(style::DIM, "    $ "), (style::PLAIN, line)]);
    }
    if let Some(diff) = &asked.diff {
        screen.diff(diff, usize::MAX);
    }
    if !asked.rules.is_empty() {
        let rules = format!("  Session or always allows: {}", asked.rules.join(", "));
        screen.line(&[(style::DIM, &rules)]);
    }
}

/// Only a bare word allows, so that a sentence such as "a smaller change, please" does not.
fn parse(reply: &str, has_rules: bool) -> Option<(Decision, Option<String>)> {
    let reply = reply.trim();
    let (word, why) = reply.split_once([' ', ',', ':']).unwrap_or((reply, ""));
    let why = Some(why.trim().to_owned()).filter(|why| !why.is_empty());
    let decision = match (word.to_lowercase().as_str(), &why) {
        ("n" | "no", _) => Decision::Reject,
        ("y" | "yes", None) => Decision::Once,
        ("s" | "session", None) if has_rules => Decision::Session,
        ("a" | "always", None) if has_rules => Decision::Always,
        _ => return None,
    };
    Some((decision, why))
}

#[cfg(test)]
mod tests {
    use super::{Decision::*, parse};

    #[test]
    fn only_an_offered_word_decides() {
        for (reply, has_rules, expected) in [
            ("Y\n", false, Some((Once, None))),
            ("s\n", true, Some((Session, None))),
            ("always\n", true, Some((Always, None))),
            ("no, use make\n", true, Some((Reject, Some("use make")))),
            ("a\n", false, None),
            ("a smaller change\n", true, None),
            ("yes but not that\n", true, None),
            ("\n", true, None),
        ] {
            let expected = expected.map(|(decision, why)| (decision, why.map(String::from)));
            assert_eq!(parse(reply, has_rules), expected, "{reply:?}");
        }
    }
}
