//! Images from `read` and from mentions.

use super::*;

/// The header of a PNG file, which is all that belay looks at.
pub fn png(width: u32) -> Vec<u8> {
    let size = [width.to_be_bytes(), 2u32.to_be_bytes()].concat();
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        &size[..],
        b"\x08\x02\0\0\0",
    ]
    .concat()
}

/// How every PNG file begins in base64.
const DATA: &str = "iVBORw0KGgo";

#[test]
fn images_go_to_models_that_take_them_and_are_rebuilt_from_the_log() {
    for name in &MODELS[1..4] {
        let model = serve(reader(&["Shot.PNG", "a"]));
        let world = world_for(&model, name);
        world.write("Shot.PNG", png(3));
        world.run(&["run", "See @Shot.PNG"]).ok();
        let sent = |number| model.request(number).body.matches(DATA).count();
        assert_eq!([1, 2].map(sent), [1, 2], "{name}");
        assert_eq!(world.results()[0].text, "[image/png, 3x2]");
        assert!(!world.run(&["log", "last", "--json"]).ok().contains(DATA));

        world.write("Shot.PNG", png(4));
        assert_rebuilt(&world, 2, &model.request(2));
        resume(&world, &[&format!("/model {}", MODELS[0])]);
        resume(&world, &["And you?"]);
        assert_eq!(sent(4), 0);
        assert_eq!(model.request(4).body.matches("takes no images").count(), 3);
    }
}

#[test]
fn an_image_past_the_limits_is_refused_and_text_under_its_name_is_text() {
    let world = World::new();
    world.write("wide.png", png(8001));
    world.write("heavy.png", [png(3), vec![0; 4 << 20]].concat());
    world.write("pointer.png", "version 1\n");
    let results = world.calls(
        ["wide.png", "heavy.png", "pointer.png"].map(|path| ("read", json!({"path": path}))),
    );
    assert!(
        results[..2]
            .iter()
            .all(|it| it.text.contains("smaller copy"))
    );
    assert!(results[2].text.contains("version 1"));
    assert!(results.iter().all(|it| it.images.is_empty()));
}

#[test]
fn an_image_that_the_server_refuses_does_not_end_the_session() {
    let model = Model::respond(|request| match request.body.contains(DATA) {
        true => Reply::error(400, "Could not process image"),
        false => Said::text("Done.").reply(request),
    });
    let world = world_for(&model, MODELS[1]);
    world.write("bad.png", png(3));
    world.run(&["run", "See @bad.png"]).ok();
    resume(&world, &["Well?"]);
    assert_eq!(model.requests().len(), 3);
    assert!(model.request(3).body.contains("image is left out"));
}

#[test]
fn a_refusal_does_not_hold_back_the_images_of_a_handoff_or_of_a_fork_from_before_it() {
    for command in ["/handoff", "/fork 1"] {
        let model = Model::respond(|request| match request.number {
            2 => Reply::error(400, "Could not process image"),
            _ => Said::text("Done.").reply(request),
        });
        let world = world_for(&model, MODELS[1]);
        world.write("a.png", png(3));
        world.run(&["run", "Hello."]).ok();
        resume(&world, &["See @a.png"]);
        let old = crate::forks::sessions(&world).remove(0);
        resume(&world, &[command]);
        let mut sessions = crate::forks::sessions(&world).into_iter();
        let new = sessions.find(|it| it["id"] != old["id"]).unwrap();
        let id = new["id"].as_str().unwrap();
        world.run(&["run", "--resume", id, "See @a.png"]).ok();
        assert!(
            model.requests().pop().unwrap().body.contains(DATA),
            "{command}"
        );
    }
}
