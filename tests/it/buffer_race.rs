//! Random typing against the agent's edits, with an editor that delays and drops them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::editor::{Editor, Next, Scene, edit};

const LINES: u32 = 12;

/// Every anchor, keystroke and edit is one character that occurs nowhere else.
fn nth(first: char, n: u32) -> char {
    char::from_u32(first as u32 + n).unwrap()
}

struct User {
    editor: Editor,
    rng: Rng,
    typed: Vec<char>,
    /// The file as the editor last read or wrote it.
    loaded: String,
    delayed: Vec<Value>,
}

impl User {
    fn maybe_type(&mut self, one_in: u8) {
        if self.rng.u8(..one_in) == 0 {
            let first = self.rng.choice(['内', '\u{20000}']).unwrap();
            let key = nth(first, self.typed.len() as u32);
            let at = self.rng.choice(self.editor.places()).unwrap();
            self.editor.splice(at..at, &key.to_string());
            self.typed.push(key);
        }
    }

    fn race(&mut self) -> String {
        loop {
            match self.editor.next() {
                Next::Done(result) => return result,
                Next::Other => self.maybe_type(8),
                Next::Request(request) => {
                    self.maybe_type(4);
                    match self.rng.u8(..8) {
                        0 => self.delayed.push(request),
                        1 => self.editor.answer(&request),
                        _ => {
                            self.editor.apply(&request);
                            self.maybe_type(2);
                            self.editor.answer(&request);
                        }
                    }
                    self.editor.report();
                }
            }
            if self.rng.u8(..3) == 0
                && let Some(request) = self.delayed.pop()
            {
                self.editor.obey(&request);
            }
            if self.rng.bool() {
                self.editor.report();
            }
        }
    }

    /// Like a real editor, it neither saves over a newer file nor reloads over unsaved text.
    fn settle(&mut self, disk: String) {
        self.editor.report();
        if disk == self.loaded {
            self.editor.save();
            self.loaded = self.editor.text.clone();
        } else if self.editor.text == self.loaded {
            self.editor.set_text(&disk);
            self.loaded = disk;
        } else {
            if self.editor.merge_command().is_some() {
                self.editor.merge();
            }
            self.loaded = disk;
        }
    }
}

#[test]
fn no_typed_character_and_no_confirmed_edit_is_lost() {
    let seeds = std::env::var("BELAY_RACE_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    let (mut confirmed, mut unconfirmed) = (0, 0);
    for seed in 0..seeds {
        let scene = Scene::new();
        scene.world.config("[documents]\nconfirm_ms = 150");
        let ending = ["\n", "\r\n"][seed % 2];
        let text: String = (0..LINES)
            .map(|n| format!("😀 {} x{ending}", nth('A', n)))
            .collect();
        scene.world.write("a.txt", &text);
        let mut editor = scene.editor(["utf-8", "utf-16", "utf-32"][seed % 3], json!({}));
        editor.open(&scene.world.path("a.txt"), &text);
        let rng = Rng::with_seed(seed as u64);
        let mut user = User {
            editor,
            rng,
            typed: Vec::new(),
            loaded: text,
            delayed: Vec::new(),
        };
        let (mut made, mut refused) = (Vec::new(), Vec::new());

        for round in 0..20 {
            let (anchor, mark) = (nth('A', user.rng.u32(..LINES)).to_string(), nth('α', round));
            let more = ["", "\nnew"][user.rng.usize(..2)];
            user.editor
                .start("edit", edit(&anchor, &format!("{anchor}{mark}{more}")));
            match user.race() {
                result if result.starts_with("Changed") => made.push(mark),
                result if result.contains("did not confirm") => unconfirmed += 1,
                _ => refused.push(mark),
            }
            if user.rng.u8(..3) == 0 {
                user.settle(scene.world.read("a.txt"));
            }
        }

        // The first may only merge; the second then saves.
        (0..2).for_each(|_| user.settle(scene.world.read("a.txt")));
        let text = scene.world.read("a.txt");
        assert_eq!(text, user.editor.text, "seed {seed}");
        for kept in user.typed.iter().chain(&made) {
            assert!(text.contains(*kept), "seed {seed} lost {kept}:\n{text}");
        }
        for mark in refused {
            assert!(
                !text.contains(mark),
                "seed {seed} made {mark} and denied it:\n{text}"
            );
        }
        assert_eq!(
            text.matches('\n').count(),
            text.matches(ending).count(),
            "seed {seed}"
        );
        confirmed += made.len();
    }
    assert!(
        confirmed > 0 && unconfirmed > 0,
        "{confirmed} and {unconfirmed}"
    );
}
