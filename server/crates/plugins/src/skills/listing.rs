//! The list of skills that the model reads, in a bounded size.

use std::cmp::Reverse;

use belay_seams::Skill;
use belay_session::display::shorten;

use crate::text::one_line;

const MAX_BYTES: usize = 6 << 10;
/// How many characters of each description to keep, tried in turn.
const LENGTHS: [usize; 5] = [1024, 500, 250, 120, 60];
const NEAREST: usize = 10;

fn line(skill: &Skill, length: usize) -> String {
    let description = shorten(&one_line(&skill.description), length);
    format!("\n- {}: {description}", skill.name)
}

pub fn text(skills: &[Skill]) -> String {
    if skills.is_empty() {
        return "There are no skills any more.".into();
    }
    let mut text = String::from("These are the skills that the tool `skill` loads:");
    for length in LENGTHS {
        let lines = String::from_iter(skills.iter().map(|skill| line(skill, length)));
        if lines.len() <= MAX_BYTES {
            return text + &lines;
        }
    }
    // The first skills keep a description in half of the room, and the next ones their names.
    let mut rest = skills.iter().peekable();
    while let Some(skill) = rest.next_if(|_| text.len() < MAX_BYTES / 2) {
        text += &line(skill, 120);
    }
    text += "\nAlso:";
    while let Some(skill) = rest.next_if(|_| text.len() < MAX_BYTES) {
        text += &format!(" {}", skill.name);
    }
    let total = skills.len();
    text + &format!("\nThere are {total} in all. To search them, give `skill` keywords for a name.")
}

/// The skills that have most of the words in `wanted`, and then those with the most similar names.
pub fn nearest(skills: &[Skill], wanted: &str) -> String {
    let wanted = &wanted[..wanted.floor_char_boundary(200)];
    let words = wanted.split(|c: char| !c.is_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let mut ranked = Vec::from_iter(skills);
    ranked.sort_by_cached_key(|skill| {
        let text = format!("{} {}", skill.name, skill.description.to_lowercase());
        let found = words.iter().filter(|word| text.contains(**word)).count();
        (Reverse(found), strsim::levenshtein(wanted, &skill.name))
    });
    match String::from_iter(ranked.iter().take(NEAREST).map(|it| line(it, 250))) {
        lines if lines.is_empty() => "None is installed.".into(),
        lines => format!("The nearest are:{lines}"),
    }
}
