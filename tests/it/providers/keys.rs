//! Which server a name leads to, and which key goes there. A hosted provider's own address is only
//! ever looked at with `belay models` and `belay doctor`, which send nothing.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::*;

const KEY: &str = "sk-hosted-0123456789abcdef";

fn models(world: &World) -> Vec<Value> {
    let lines = world.run(&["models", "--json"]).ok();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn store(world: &World, keys: &str) {
    let file = world.belay_home.join("credentials.toml");
    world.write(&file, keys);
    set_permissions(file, Permissions::from_mode(0o600)).unwrap();
}

#[test]
fn a_key_alone_picks_its_provider() {
    assert!(
        models(&World::new())
            .iter()
            .all(|it| it["default"] == false && it["needs"].is_string())
    );
    for (provider, place) in [
        ("deepseek", "https://api.deepseek.com (chat)"),
        ("anthropic", "https://api.anthropic.com (messages)"),
        ("openai", "https://api.openai.com (responses)"),
        ("gemini", "https://generativelanguage.googleapis.com (chat)"),
        ("openrouter", "https://openrouter.ai (chat)"),
    ] {
        let by_variable =
            World::new().with_env(&format!("{}_API_KEY", provider.to_uppercase()), KEY);
        let by_file = World::new();
        store(&by_file, &format!("{provider} = '{KEY}'"));
        for world in [by_variable, by_file] {
            let first = &models(&world)[0];
            assert!(
                first["default"] == true && first["name"].as_str().unwrap().starts_with(provider)
            );
            let report = world.run(&["doctor"]).stdout;
            assert!(
                report.contains(place) && report.contains("a key is found"),
                "{report}"
            );
        }
    }
}

#[test]
fn a_key_for_a_gateway_is_not_taken_for_the_provider() {
    let model = Model::script([]);
    let world = World::new()
        .with_env("OPENAI_API_KEY", KEY)
        .with_env("OPENAI_BASE_URL", model.url());
    assert!(models(&world).iter().all(|it| it["needs"].is_string()));
}

#[test]
fn a_key_goes_to_its_own_server_only() {
    let (configured, other) = (
        serve(|_| Said::text("Done.")),
        serve(|_| Said::text("Done.")),
    );
    let world = world_for(&other, "openai/gpt-oss")
        .with_env("BELAY_BASE_URL", configured.url())
        .with_env("OPENAI_API_KEY", KEY)
        .with_env("LAB_KEY", "lab-key");
    store(&world, &format!("openai = '{KEY}'\nvllm = 'vllm-key'"));
    let mut settings = moved_to(&other);
    settings.push(format!("model.providers.vllm.base_url='{}'", other.url()));
    settings.push(format!(
        "model.providers.lab={{base_url='{}',api='messages',key_variable='LAB_KEY'}}",
        other.url()
    ));
    world.config(&settings.join("\n"));
    let sent = |request: Request| {
        ["authorization", "x-api-key"]
            .map(|name| request.headers.get(name).cloned().unwrap_or_default())
            .concat()
    };

    world.run(&["run", "Go."]).ok();
    assert_eq!(configured.request(1).json["model"], "openai/gpt-oss");
    assert_eq!(sent(configured.request(1)), "");

    let world = world.with_env("BELAY_API_KEY", "configured-key");
    for (number, (name, key)) in (1..).zip([
        ("openai/gpt-x", ""),
        ("vllm/x", "Bearer vllm-key"),
        ("lab/x", "lab-key"),
    ]) {
        resume(&world, &[&format!("/model {name}")]);
        resume(&world, &["Go."]);
        assert_eq!(sent(other.request(number)), key);
    }
    resume(&world, &["/model 127.0.0.1/vllm/x"]);
    resume(&world, &["Go."]);
    assert_eq!(sent(configured.request(2)), "Bearer configured-key");
}

#[test]
fn the_catalogue_is_overridden_field_by_field() {
    let world = World::new();
    world.config(
        "[model.catalogue]\n'openai/gpt-6.1-sol'.context_window = 5\n\
         'llama.cpp/mine' = { images = true, prices = { input = 1, output = 2 } }",
    );
    let models = models(&world);
    let find = |name: &str| models.iter().find(|it| it["name"] == name).unwrap();
    let (changed, added) = (find("openai/gpt-6.1-sol"), find("llama.cpp/mine"));
    assert!(changed["contextWindow"] == 5 && changed["maxOutput"].is_u64());
    assert!(
        added["contextWindow"].is_null() && added["needs"].is_null() && added["images"] == true
    );
    assert_eq!(added["prices"]["output"], 2.0);
}
