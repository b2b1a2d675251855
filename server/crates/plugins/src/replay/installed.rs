//! Installed plugins as the recording has them: their prompts, and their hooks' answers.

use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Spec, View};
use belay_seams::*;

use super::player::Player;
use super::score::Role;
use crate::installed::Installed;
use crate::installed::policy::{Answer, Judge, Question};
use crate::installed::roster::{Pin, Record};

pub fn mount(cx: &mut Mount, outer: &View, player: &Arc<Player>) {
    if outer.named::<dyn SessionPlugins>(Installed::ID).is_none() {
        return;
    }
    let spec = |pin: &Pin| pin.spec(Arc::new(Recorded(player.clone(), pin.id())), None);
    let events = player.score.events.iter().enumerate();
    let all = events.filter_map(|(at, event)| match Record::of(&event.body) {
        Some(Record::Roster(pins)) => Some((at, pins.iter().filter_map(spec).collect())),
        _ => None,
    });
    let rosters = Rosters(player.clone(), all.collect());
    cx.add::<dyn SessionPlugins>(Installed::ID, Arc::new(rosters));
}

/// By their place in the recording.
struct Rosters(Arc<Player>, Vec<(usize, Vec<Spec>)>);

impl SessionPlugins for Rosters {
    fn plugins(&self, _: &Session) -> Vec<Spec> {
        let next = self.0.expected();
        let logged = &self.1[..self.1.partition_point(|(at, _)| *at < next)];
        logged.last().map(|it| it.1.clone()).unwrap_or_default()
    }
}

/// The plugin with this id.
struct Recorded(Arc<Player>, String);

#[async_trait]
impl Judge for Recorded {
    /// An answer is logged between the last event that the loop made and its next.
    async fn answer(&self, question: Question<'_>) -> Option<Answer> {
        let score = &self.0.score;
        let since = (0..self.0.expected()).rev();
        let since = since.take_while(|&at| score.roles[at] != Role::Made);
        let events = since.map(|at| &score.events[at]);
        let mut events = events.filter(|event| event.parent == question.parent());
        events.find_map(|event| match Record::of(&event.body)? {
            Record::Answer(id, answer) if id == self.1 => Some(answer),
            _ => None,
        })
    }
}
