//! `belay export --html`. `editors/vscode/test/page.ts` reads the page in Chromium.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use belay_protocol::InboxKind::FollowUp;
use belay_protocol::{ApprovalDecided, Attachment, Body, Decision, SurfaceReplace, UserMessage};
use serde_json::{Value, json};

use crate::support::rig::{Rig, say, soon};
use crate::support::{Model, Reply, World};
use crate::vscode::{MARKUP, extension, run};

fn export(world: &World) -> String {
    world
        .run(&["export", "last", "--html", "-o", "page.html"])
        .ok();
    world.read("page.html")
}

/// What the page's script reads.
fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="session">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_scrubs_through_a_session_and_sees_what_the_model_saw() {
    let Some(extension) = extension() else {
        return;
    };
    let edit = json!({"path": "notes.txt", "old_string": "one", "new_string": "<b>un</b>"});
    let model = Model::script([
        Reply::reasoning("Let me think.")
            .and_text(MARKUP)
            .and_call("read", json!({"path": "notes.txt"})),
        Reply::call("edit", edit),
        Reply::call("bash", json!({"command": "echo published"})),
        Reply::text("So far."),
        Reply::text("Shortened."),
        Reply::text("All done."),
    ]);
    let mut rig = Rig::on_disk(&model, |_| {});
    rig.configure(["permissions.mode=ask".into()]);
    let long = "</script><!-- <script> \u{2028} é\n".repeat(20);
    rig.world.write("notes.txt", format!("one\n{long}"));
    let agent = rig.agents().create(None).await.unwrap();
    let (session, mut events) = (agent.session(), agent.session().subscribe().1);
    let message = UserMessage {
        text: "Mind </script><script>alert(4)</script> and {{session}}.".into(),
        attachments: vec![Attachment {
            text: Some("Attached text.".into()),
            ..Attachment::default()
        }],
        source: None,
    };
    agent.send(FollowUp, message).unwrap();
    let mut third_step = 0;
    loop {
        let event = soon(events.recv()).await.unwrap();
        match &event.body {
            Body::ApprovalAsked(asked) => {
                let reject = asked.tool == "bash";
                let decided = ApprovalDecided {
                    id: event.seq,
                    decision: [Decision::Once, Decision::Reject][usize::from(reject)],
                    message: reject.then(|| "Use make.".into()),
                };
                session.decide(decided).unwrap();
            }
            Body::StepStart(start) if start.step == 3 => third_step = event.seq,
            Body::TurnEnd(_) => break,
            _ => {}
        }
    }
    for (keep, text) in [(Some(100), "[cut]"), (None, "What went before.")] {
        rig.finish(&agent).await;
        let replace = SurfaceReplace {
            from: 1,
            to: third_step - 1,
            text: text.into(),
            keep,
        };
        session.append(replace).unwrap();
        say(&agent, FollowUp, "Go on.");
    }
    rig.finish(&agent).await;
    assert!(model.request(5).texts("tool")[0].contains("[cut]"));
    assert_eq!(model.request(6).texts("user")[0], "What went before.");

    let world = &rig.world;
    export(world);
    let requests = model.requests();
    let messages: Vec<_> = requests.iter().map(|it| it.messages()).collect();
    world.write("requests.json", json!(messages).to_string());
    run(world
        .program("node")
        .arg(extension.join("test/page.ts"))
        .args(["page.html", "requests.json"]));
}

#[test]
fn the_page_is_private_and_masks_a_key_that_became_known_later() {
    const KEY: &str = "sk-test-0123456789abcdefghij";
    let pause = Duration::from_millis(100);
    let reply = [&KEY[..10], &KEY[10..20], &KEY[20..]]
        .into_iter()
        .fold(Reply::text("It is "), |reply, piece| {
            reply.and_text(piece).and_pause(pause)
        });
    let model = Model::script([reply]);
    let world = World::new().with_model(&model);
    world.run(&["run", &format!("Say {KEY}")]).ok();
    // A file that is replaced must not keep its wider permissions.
    world.write("page.html", "old");

    let world = world.with_env("OPENAI_API_KEY", KEY);
    let page = export(&world);
    assert!(!page.contains(&KEY[10..20]));
    let data = data(&page);
    let streamed: String = (data["events"].as_array().unwrap().iter())
        .filter(|event| event["type"] == "assistant/chunk")
        .map(|event| event["data"]["text"].as_str().unwrap())
        .collect();
    assert!(streamed.starts_with("It is [masked-key:"), "{streamed}");
    let mode = world.path("page.html").metadata().unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);
}

#[test]
fn each_message_is_listed_once_however_many_requests_hold_it() {
    let world = World::new();
    world.write("a", "a line\n".repeat(30));
    world.calls((1..=30).map(|line| ("read", json!({"path": "a", "offset": line}))));
    let kinds = ["user/message", "assistant/message", "tool/result"];
    let events = world.events();
    let messages = events.iter().filter(|it| kinds.contains(&it.body.kind()));
    let expected: Vec<_> = messages
        .map(|it| json!({"at": it.seq, "seq": it.seq, "since": it.seq}))
        .collect();
    assert!(expected.len() > 60);
    assert_eq!(data(&export(&world))["seen"], json!(expected));
}

#[test]
fn a_write_that_no_result_shows_gets_a_diff_unless_it_holds_a_key() {
    const KEY: &str = "sk-test-0123456789abcdefghij";
    let world = World::new().with_env("OPENAI_API_KEY", KEY);
    world.write("a", "one\n");
    world.write("b", format!("one\n{KEY}\n"));
    let edit = |path| json!({"path": path, "old_string": "one", "new_string": "two"});
    world.calls([("edit", edit("a")), ("edit", edit("b"))]);
    world.run(&["revert", "last"]).ok();

    let page = export(&world);
    assert!(!page.contains(KEY));
    let diffs = data(&page)["diffs"].take();
    let mut diffs: Vec<_> = diffs.as_object().unwrap().values().collect();
    diffs.sort_by_key(|diff| diff.as_str());
    assert_eq!(diffs.len(), 2, "{diffs:?}");
    assert!(diffs[0].as_str().unwrap().ends_with("-two\n+one\n"));
    assert!(diffs[1].as_str().unwrap().starts_with("No diff"));
}
