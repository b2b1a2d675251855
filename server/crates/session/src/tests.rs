//! The folds, on logs made up at random.

use std::convert::Infallible;
use std::sync::Arc;

use belay_protocol::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

#[derive(Clone, Default)]
struct Log {
    events: Vec<Arc<Event>>,
    state: State,
}

impl Log {
    fn add(&mut self, draft: impl Into<Draft>) -> Seq {
        let (Draft { body, parent }, seq) = (draft.into(), self.state.last_seq + 1);
        self.push(Arc::new(Event {
            seq,
            time: 0,
            body,
            parent,
        }));
        seq
    }

    fn push(&mut self, event: Arc<Event>) {
        self.state.apply(&event);
        self.events.push(event);
    }

    fn queue(&mut self, kind: InboxKind, text: &str) -> Seq {
        self.add(InboxAdd {
            kind,
            message: user(text),
        })
    }

    fn act(&mut self, action: &Action) {
        let next = self.state.last_seq + 1;
        let open = self.state.calls.iter();
        let unannounced = open
            .clone()
            .find(|open| open.seq.is_none())
            .map(|open| open.call.id.clone());
        let announced = |open: &OpenCall| Some((open.seq?, open.call.id.clone()));
        let unstarted = open.clone().find(|open| !open.started).and_then(announced);
        let first = self.state.calls.front().and_then(announced);
        let idle = self.state.calls.is_empty();
        let draft: Option<Draft> = match *action {
            Action::User(size) => idle.then(|| user(&"u".repeat(size)).into()),
            Action::Answer(calls) => {
                let call = |n| Call {
                    id: format!("{next}.{n}"),
                    ..Call::default()
                };
                let text = if next.is_multiple_of(2) {
                    "answer"
                } else {
                    " "
                }
                .into();
                idle.then(|| {
                    AssistantMessage {
                        text,
                        calls: (0..calls).map(call).collect(),
                        ..Default::default()
                    }
                    .into()
                })
            }
            Action::Announce => unannounced.map(|call_id| {
                ToolCall {
                    call_id,
                    name: "t".into(),
                    ..ToolCall::default()
                }
                .into()
            }),
            Action::Ask => unstarted.map(|(seq, _)| Draft::under(seq, ApprovalAsked::default())),
            Action::Start => {
                unstarted.map(|(seq, call_id)| Draft::under(seq, ToolStart { call_id }))
            }
            Action::Settle => {
                first.map(|(seq, id)| Draft::under(seq, failure(&id, codes::FAILED, "no")))
            }
            Action::Replace(a, b) => Some(
                SurfaceReplace {
                    keep: None,
                    from: a % next,
                    to: b % next,
                    text: "summary".into(),
                }
                .into(),
            ),
            Action::Header => Some(
                RequestHeader {
                    system: next.to_string(),
                    ..Default::default()
                }
                .into(),
            ),
        };
        draft.map(|draft| self.add(draft));
    }

    /// The calls on the surface that still lack a result, if all else pairs up.
    fn owed(&self) -> Vec<String> {
        let mut owed = Vec::new();
        for entry in self.state.surface.entries() {
            match entry.message() {
                Message::Result(result) => assert_eq!(owed.remove(0), result.call_id),
                _ if !owed.is_empty() => {
                    panic!("a message stands between {owed:?} and their results")
                }
                Message::Assistant(message) => {
                    assert!(!message.calls.is_empty() || !message.text.trim().is_empty());
                    owed.extend(message.calls.iter().map(|call| call.id.clone()));
                }
                Message::User(_) => {}
            }
        }
        owed
    }
}

fn user(text: &str) -> UserMessage {
    UserMessage {
        text: text.into(),
        ..UserMessage::default()
    }
}

#[derive(Clone, Debug)]
enum Action {
    User(usize),
    Answer(usize),
    Announce,
    Ask,
    Start,
    Settle,
    Replace(Seq, Seq),
    Header,
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        // The long one fills the cache's pieces.
        3 => prop_oneof![Just(1), Just(70_000)].prop_map(Action::User),
        3 => (0..4usize).prop_map(Action::Answer),
        6 => Just(Action::Announce),
        1 => Just(Action::Ask),
        3 => Just(Action::Start),
        6 => Just(Action::Settle),
        2 => any::<(Seq, Seq)>().prop_map(|(a, b)| Action::Replace(a, b)),
        1 => Just(Action::Header),
    ];
    prop::collection::vec(action, 0..80)
}

/// Numbers its messages, so that a stale or doubled one shows.
struct Plain(String, usize);

impl Encoder for Plain {
    fn version(&self) -> u32 {
        1
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.as_bytes());
    }

    fn message(&mut self, message: Message<'_>, _: Extras<'_>, out: &mut Vec<u8>) {
        self.1 += 1;
        out.extend(self.1.to_string().as_bytes());
        out.extend_from_slice(match &message {
            Message::User(text) => text.as_bytes(),
            Message::Assistant(message) => message.text.as_bytes(),
            Message::Result(result) => result.call_id.as_bytes(),
        });
    }

    fn tail(&self, out: &mut Vec<u8>) {
        out.extend(self.1.to_string().as_bytes());
    }
}

fn body(cache: &mut RequestCache, state: &State) -> (Vec<u8>, RequestStart) {
    let encoder = |header: &RequestHeader| {
        Ok::<Box<dyn Encoder>, Infallible>(Box::new(Plain(header.system.clone(), 0)))
    };
    let body = cache.body(state, encoder).unwrap().unwrap();
    (body.to_vec(), body.start)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_cache_equals_the_derivation_from_scratch(actions in actions()) {
        let (mut log, mut cache) = (Log::default(), RequestCache::default());
        log.act(&Action::Header);
        for some in actions.chunks(5) {
            some.iter().for_each(|action| log.act(action));
            let cached = body(&mut cache, &log.state);
            assert!(cached == body(&mut RequestCache::default(), &log.state));
        }
        let (bytes, start) = body(&mut cache, &log.state);
        assert_eq!(start.hash, blake3::hash(&bytes).to_hex()[..32]);
        assert_eq!(start.bytes, bytes.len() as u64);
    }

    #[test]
    fn no_replace_parts_a_call_from_its_result(actions in actions()) {
        let mut log = Log::default();
        for action in &actions {
            log.act(action);
            let open: Vec<_> = log.state.calls.iter().map(|open| open.call.id.clone()).collect();
            assert_eq!(log.owed(), open);
        }
    }

    #[test]
    fn repair_closes_everything_even_if_it_is_itself_cut_short(actions in actions(), kept in 0..8usize) {
        let mut log = Log::default();
        log.add(TurnStart { turn: 1 });
        log.add(StepStart { step: 1 });
        actions.iter().for_each(|action| log.act(action));
        let (open, crash) = (log.state.calls.clone(), log.events.len());
        for limit in [kept, usize::MAX] {
            for draft in repair(&log.state, |_| None).into_iter().take(limit) {
                log.add(draft);
            }
        }
        assert!(log.owed().is_empty() && log.state.approvals.is_empty());
        assert_eq!((log.state.turn, log.state.step), (None, None));
        assert!(repair(&log.state, |_| None).is_empty());

        let mut open = open.iter();
        for event in &log.events[crash..] {
            let Body::ToolResult(result) = &event.body else { continue };
            let call = open.next().unwrap();
            let code = if call.started { codes::OUTCOME_UNKNOWN } else { codes::NOT_STARTED };
            assert!(result.call_id == call.call.id && result.text.starts_with(code));
            let parent = &log.events[event.parent.unwrap() as usize - 1].body;
            assert!(matches!(parent, Body::ToolCall(parent) if parent.call_id == result.call_id));
        }
        assert!(open.next().is_none());
    }
}

#[test]
fn a_first_step_claims_all_steers_and_injects_and_then_one_follow_up() {
    let mut log = Log::default();
    let inject = log.queue(InboxKind::Inject, "inject");
    assert!(!log.state.wants_turn());
    let first = log.queue(InboxKind::FollowUp, "first");
    let second = log.queue(InboxKind::FollowUp, "second");
    log.queue(InboxKind::Steer, "steer");
    let claim = |log: &Log, first_step| -> Vec<_> {
        log.state
            .claim(first_step)
            .into_iter()
            .map(|queued| queued.message.text)
            .collect()
    };
    assert_eq!(claim(&log, true), ["inject", "steer", "first"]);
    assert_eq!(claim(&log, false), ["inject", "steer"]);

    log.add(Draft::under(inject, user("inject")));
    log.add(InboxDrop { id: first });
    log.add(InboxEdit {
        id: second,
        text: "edited".into(),
    });
    assert_eq!(claim(&log, true), ["steer", "edited"]);
}

#[test]
fn an_attachment_cannot_close_its_own_fence() {
    let attachment = Attachment {
        path: Some("a.md".into()),
        start_line: Some(2),
        end_line: None,
        text: Some("```\ncode\n".into()),
        image: None,
    };
    let message = UserMessage {
        attachments: vec![attachment],
        ..user("Look.")
    };
    assert_eq!(
        user_text(&message),
        "Look.\n\nAttached: a.md, lines 2-2\n````\n```\ncode\n````"
    );
}
