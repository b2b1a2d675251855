//! Derives the files in `generated/` from the wire types, and checks that they are fresh.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use ts_rs::{TS, TypeVisitor};

const REWRITE: &str = "BELAY_GENERATE";

#[derive(Default)]
pub(crate) struct Generator {
    schemas: SchemaGenerator,
    declarations: BTreeMap<String, String>,
    groups: Vec<(&'static str, Vec<Method>)>,
}

struct Method {
    name: &'static str,
    /// `params` or `result`, its TypeScript name, and its schema.
    parts: Vec<(&'static str, String, Value)>,
}

/// No number in the protocol comes near 2^53.
fn config() -> ts_rs::Config {
    ts_rs::Config::new().with_large_int("number")
}

impl TypeVisitor for Generator {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only types of our own have an output path, and a declaration.
        if T::output_path().is_some() {
            let docs = T::docs().unwrap_or_default();
            let text = format!("{docs}export {}\n", T::decl(&config()));
            if self
                .declarations
                .insert(T::ident(&config()), text)
                .is_none()
            {
                T::visit_dependencies(self);
            }
        }
    }
}

impl Generator {
    pub fn group(&mut self, name: &'static str) {
        self.groups.push((name, Vec::new()));
    }

    pub fn method(&mut self, name: &'static str) {
        let parts = Vec::new();
        self.groups
            .last_mut()
            .unwrap()
            .1
            .push(Method { name, parts });
    }

    pub fn part<T: TS + JsonSchema + 'static>(&mut self, role: &'static str) {
        self.visit::<T>();
        let schema = self.schemas.subschema_for::<T>().to_value();
        let method = self.groups.last_mut().unwrap().1.last_mut().unwrap();
        method.parts.push((role, T::name(&config()), schema));
    }

    fn typescript(&self) -> String {
        let mut out = format!(
            "// Generated from the Rust types of protocol-ext. To rewrite it, run the tests with {REWRITE}=1.\n\n\
             export const PROTOCOL_VERSION = {};\n",
            crate::PROTOCOL_VERSION
        );
        for (group, methods) in &self.groups {
            out += &format!("\nexport interface {group} {{\n");
            for Method { name, parts } in methods {
                let parts = parts.iter().map(|(role, ty, _)| format!("{role}: {ty}"));
                out += &format!("  {name:?}: {{ {} }};\n", Vec::from_iter(parts).join("; "));
            }
            out += "}\n";
        }
        for line in self
            .declarations
            .values()
            .flat_map(|text| text.lines().chain([""]))
        {
            out += "\n";
            out += line.trim_end();
        }
        out
    }

    fn schema(&self) -> String {
        let mut root = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "belay's agent protocol",
            "description": "As a schema, this describes one event. `methods` points to each method's types.",
            "$ref": "#/$defs/Event",
        });
        for method in self.groups.iter().flat_map(|(_, methods)| methods) {
            for (role, _, schema) in &method.parts {
                root["methods"][method.name][role] = schema.clone();
            }
        }
        root["$defs"] = self.schemas.definitions().clone().into();
        format!("{root:#}\n")
    }
}

fn generator() -> Generator {
    let mut generator = Generator::default();
    crate::methods::describe(&mut generator);
    generator.visit::<crate::ApprovalRef>();
    generator.schemas.subschema_for::<crate::ApprovalRef>();
    generator
}

fn read(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.replace("\r\n", "\n")
}

#[test]
fn generated_files_are_fresh() {
    let generator = generator();
    let typescript = generator.typescript();
    assert!(typescript.contains("seq: number") && !typescript.contains("bigint"));
    assert!(typescript.contains("parent?: number") && typescript.contains("calls?: "));
    for (name, text) in [
        ("protocol.ts", typescript),
        ("schema.json", generator.schema()),
        (
            "plugin.schema.json",
            format!("{:#}\n", crate::plugin::schema()),
        ),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("generated")
            .join(name);
        if std::env::var_os(REWRITE).is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            read(&path) == text,
            "generated/{name} is stale; run this test with {REWRITE}=1"
        );
    }
}

#[test]
fn the_manual_names_every_method_and_event() {
    let manual = read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/protocol.md"));
    let generator = generator();
    let events = generator.schemas.definitions()["Event"]["oneOf"]
        .as_array()
        .unwrap();
    let events = events
        .iter()
        .map(|event| event["properties"]["type"]["const"].as_str().unwrap());
    let methods = generator.groups.iter().flat_map(|(_, methods)| methods);
    for name in methods.map(|method| method.name).chain(events) {
        assert!(
            manual.contains(&format!("`{name}`")),
            "docs/protocol.md lacks `{name}`"
        );
    }
}
