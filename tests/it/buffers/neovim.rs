//! Edits to an unsaved buffer of a real Neovim, which has its own ways with a file's end.

use super::*;
use crate::support::{Model, Reply, Running, World, repository, tool};

#[test]
fn neovim_takes_edits_that_race_with_typing() {
    let Some(nvim) = tool("editors/bin/nvim") else {
        return;
    };
    // On saving, Neovim adds a missing final newline.
    for (bom, ending, last) in [
        ("", "\n", "\n"),
        ("\u{feff}", "\r\n", "\r\n"),
        ("", "\n", ""),
    ] {
        let edits = [
            ("内 two", "内 2\nnew"),
            ("last", "last\nmore\nmost"),
            ("\nmost", ""),
            ("more", "end"),
            ("raced\n", "top\nraced\n"),
        ];
        let calls = edits.map(|(old, new)| Reply::call("edit", edit(old, new)));
        let model = Model::script(calls.into_iter().chain([Reply::text("Done.")]));
        let world = World::new().with_model(&model);
        let file = |text: &str| format!("{bom}{}", text.replace('\n', ending));
        world.write("a.txt", file("one\n\n😀内 two\n\nlast") + last);

        let mut command = world.program(&nvim);
        command.args(["--headless", "--clean", "-l"]);
        command.arg(repository().join("tests/it/buffers/neovim.lua"));
        Running::start(command.arg(env!("CARGO_BIN_EXE_belay")))
            .wait()
            .ok();

        world
            .results()
            .iter()
            .for_each(|result| has(&result.text, "Changed"));
        let wanted = file("top\nraced\ntyped one\n\n😀内 2\nnew\n\nlast\nend\n");
        assert_eq!(world.read("a.txt"), wanted);
    }
}
