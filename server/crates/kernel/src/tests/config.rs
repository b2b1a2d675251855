//! Layers, the origin of each value, and what a bad file is told.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    name: String,
    size: u32,
    tags: Vec<String>,
    env: BTreeMap<String, String>,
    verbose: bool,
}

struct Disk;

impl Plugin for Disk {
    const ID: &str = "disk";
    const PROVIDES: &[&str] = seams![Db];
    type Config = Settings;

    fn mount(&self, cx: &mut Mount, settings: Settings) -> Result<()> {
        cx.provide(Arc::new(Db(settings.name)));
        Ok(())
    }
}

fn file(text: &str) -> Result<Config> {
    let mut config = Config::default();
    config.merge_toml("user", Path::new("user.toml"), text)?;
    Ok(config)
}

#[tokio::test]
async fn layers_merge_key_by_key_and_each_value_knows_its_origin() {
    let mut config =
        file("[disk]\nname = 'a'\nsize = 1\ntags = ['x', 'y']\nenv.A = '1'\n").unwrap();
    let workspace = "[disk]\ntags = ['z']\n[disk.env]\nB = '2'\n";
    config
        .merge_toml("workspace", Path::new("work.toml"), workspace)
        .unwrap();
    config
        .merge_toml("workspace", Path::new("empty.toml"), "[disk]\n")
        .unwrap();
    config.assign("--set", "disk.name=not toml=at all").unwrap();
    let scope = Scope::default();
    scope.apply(vec![Disk.into()], config).unwrap().await;

    let settings = scope.report().unwrap().remove(0).config;
    let lines: Vec<_> = settings
        .iter()
        .map(|s| format!("{} = {} from {}", s.key, s.value, s.origin))
        .collect();
    let expected = [
        r#"disk.name = "not toml=at all" from --set"#,
        r#"disk.size = 1 from user.toml:3"#,
        r#"disk.tags = ["z"] from work.toml:2"#,
        r#"disk.env.A = "1" from user.toml:5"#,
        r#"disk.env.B = "2" from work.toml:4"#,
        r#"disk.verbose = false from base"#,
    ];
    assert_eq!(lines, expected);
    assert_eq!(db(&scope), "not toml=at all");
}

#[test]
fn a_bad_file_is_told_its_line_and_key_however_it_was_saved() {
    for (text, start, end) in [
        (
            "[disk]\n\nnmae = 'a'",
            "user.toml:3: `disk.nmae`",
            "did you mean `name`?",
        ),
        (
            "[disk]\nEnabled = false",
            "user.toml:2: `disk.Enabled`",
            "did you mean `enabled`?",
        ),
        (
            "[dsik]\nsize = 1",
            "user.toml:2: `dsik.size`",
            "did you mean `disk`?",
        ),
        (
            "[disk]\nsize = 'big'",
            "user.toml:2: `disk.size`",
            "expected u32",
        ),
        (
            "[disk]\ntags = ['a', 1]",
            "user.toml:2: `disk.tags",
            "expected a string",
        ),
        (
            "[disk]\nenabled = 'no'",
            "user.toml:2: `disk.enabled`",
            "true or false",
        ),
        ("disk = 1", "user.toml:1: `disk`", "as in [disk]"),
        ("[disk]\nname = hunter2", "user.toml:2: `name`", ""),
    ] {
        for text in [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let applied =
                file(&text).and_then(|config| Scope::default().apply(vec![Disk.into()], config));
            let error = applied.err().expect(&text).to_string();
            assert!(
                error.starts_with(start) && error.ends_with(end),
                "{text:?}: {error}"
            );
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_changed_value_reloads_its_plugin_and_a_disabled_plugin_is_gone() {
    let (t, scope) = (Trace::default(), Scope::default());
    let specs = vec![Disk.into(), t.cache()];
    for (text, trace, name) in [
        ("disk.name = 'a'", "+lru", "a"),
        ("\n[disk]\nname = 'a'", "", "a"),
        ("disk.name = 'b'", "+lru -lru", "b"),
        ("disk.name = 'b'\nlru.enabled = false", "-lru", "b"),
    ] {
        scope
            .apply(specs.clone(), file(text).unwrap())
            .unwrap()
            .await;
        assert_eq!(
            (t.take(), db(&scope)),
            (trace.into(), name.into()),
            "{text}"
        );
    }
    assert_eq!(scope.report().unwrap()[1].state, State::Disabled);
}
