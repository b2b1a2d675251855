//! Going back from the chat: a step's request, and a rewind from a message.

use super::{WIDE, bare_world, normal, start};
use crate::forks::{sessions, two_turns};

#[test]
fn a_request_opens_from_the_draft_and_a_message_rewinds() {
    let Some(world) = bare_world() else { return };
    two_turns(&world);
    let nvim = start(&world, WIDE);
    nvim.enter(":Belay resume");
    nvim.shows("Second.");
    nvim.enter(":Belay chat");
    nvim.shows("i-mode");
    nvim.write("/request 1");
    nvim.press(&["C-s"]);
    nvim.shows("\"model\": \"scripted\"");
    nvim.write("q");
    nvim.shows("The request of step 1");
    normal(&nvim);
    nvim.press(&["C-w", "k"]);
    nvim.enter("?Second");
    nvim.write("gb");
    nvim.shows("Rewind the conversation and the files");
    nvim.enter("3");
    nvim.shows("Took back the changes to b.txt.");
    assert!(world.exists("a.txt") && !world.exists("b.txt"));
    assert_eq!(sessions(&world).len(), 2);
}
