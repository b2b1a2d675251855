//! TypeScript declarations of tools, from the JSON Schemas of their arguments and results.
//! A schema may come from any server, so what is not understood is `any`.

use std::fmt::Write;

use belay_seams::Toolset;
use serde_json::Value;

use crate::text::one_line;

/// How many references one schema may expand, as each can double the text.
const REFERENCES: usize = 50;

/// With `described`, the descriptions of the tools and of their arguments come along.
pub fn tools(tools: &Toolset, described: bool) -> String {
    let mut out = String::from("declare const tools: {\n");
    for (name, tool) in tools {
        let spec = tool.spec();
        if described && !spec.description.trim().is_empty() {
            out += &comment(&spec.description);
        }
        let arguments = declare(&spec.parameters, described);
        let result = tool.returns().map_or("any".into(), |it| declare(it, true));
        _ = writeln!(out, "{}(args: {arguments}): Promise<{result}>", key(name));
    }
    out + "}"
}

fn declare(root: &Value, described: bool) -> String {
    let mut printer = Printer {
        root,
        described,
        within: Vec::new(),
        references: 0,
    };
    printer.union(root).join("|")
}

struct Printer<'a> {
    root: &'a Value,
    described: bool,
    /// The references that are being expanded.
    within: Vec<&'a str>,
    references: usize,
}

impl<'a> Printer<'a> {
    /// The alternatives of a type.
    fn union(&mut self, schema: &'a Value) -> Vec<String> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.expand(reference);
        }
        let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let mut all = if let Some(value) = schema.get("const") {
            vec![value.to_string()]
        } else if let Some(values) = schema["enum"].as_array() {
            values.iter().map(Value::to_string).collect()
        } else if schema["properties"].is_object() && !schema["type"].is_array() {
            vec![self.object(schema)]
        } else if let Some(choices) = choices {
            choices.iter().flat_map(|it| self.union(it)).collect()
        } else if let Some(parts) = schema["allOf"].as_array().filter(|it| !it.is_empty()) {
            vec![Vec::from_iter(parts.iter().map(|it| self.atom(it))).join("&")]
        } else if let Some(kinds) = schema["type"].as_array() {
            kinds.iter().map(|kind| self.kind(kind, schema)).collect()
        } else {
            vec![self.kind(&schema["type"], schema)]
        };
        all.dedup();
        if all.is_empty() {
            vec!["never".into()]
        } else {
            all
        }
    }

    fn expand(&mut self, reference: &'a str) -> Vec<String> {
        self.references += 1;
        let target = reference
            .strip_prefix('#')
            .and_then(|it| self.root.pointer(it));
        match target {
            Some(target) if self.references <= REFERENCES && !self.within.contains(&reference) => {
                self.within.push(reference);
                let union = self.union(target);
                self.within.pop();
                union
            }
            _ => vec!["any".into()],
        }
    }

    /// A type that can stand before `[]` or beside `&`.
    fn atom(&mut self, schema: &'a Value) -> String {
        match self.union(schema).as_slice() {
            [one] if !one.contains('&') => one.clone(),
            several => format!("({})", several.join("|")),
        }
    }

    fn kind(&mut self, kind: &Value, schema: &'a Value) -> String {
        match kind.as_str().unwrap_or_default() {
            "integer" => "number".into(),
            plain @ ("string" | "number" | "boolean" | "null") => plain.into(),
            "array" => self.atom(&schema["items"]) + "[]",
            "object" => self.object(schema),
            _ => "any".into(),
        }
    }

    fn object(&mut self, schema: &'a Value) -> String {
        let Some(properties) = schema["properties"].as_object() else {
            let values = self.union(&schema["additionalProperties"]).join("|");
            return format!("Record<string,{values}>");
        };
        let required = schema["required"].as_array();
        let field = |(name, field): (&'a String, &'a Value)| {
            let about = field["description"].as_str().filter(|_| self.described);
            let about = about.map_or(String::new(), |it| format!("\n{}", comment(it)));
            let needed = required.is_some_and(|all| all.iter().any(|it| it == name));
            let mark = if needed { "" } else { "?" };
            format!(
                "{about}{}{mark}: {}",
                key(name),
                self.union(field).join("|")
            )
        };
        format!(
            "{{{}}}",
            Vec::from_iter(properties.iter().map(field)).join(";")
        )
    }
}

/// A block comment could not hold a glob such as `**/*.ts`.
fn comment(text: &str) -> String {
    format!("// {}\n", one_line(text))
}

fn key(name: &str) -> String {
    let plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
    if plain {
        name.into()
    } else {
        Value::from(name).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn schemas_become_types() {
        let node = json!({"properties": {"next": {"$ref": "#/$defs/Node"}}, "required": ["next"]});
        for (schema, expected) in [
            (json!(true), "any"),
            (
                json!({"type": ["integer", "number", "null"]}),
                "number|null",
            ),
            (
                json!({"type": "array", "items": {"enum": ["a", 1]}}),
                r#"("a"|1)[]"#,
            ),
            (json!({"type": "array"}), "any[]"),
            (
                json!({"oneOf": [{"const": "x"}, {"type": "boolean"}]}),
                r#""x"|boolean"#,
            ),
            (
                json!({"type": "object", "additionalProperties": {"type": "string"}}),
                "Record<string,string>",
            ),
            (
                json!({"properties": {"a-b": {"description": "One\ntwo"}}}),
                "{\n// One two\n\"a-b\"?: any}",
            ),
            (
                json!({"$ref": "#/$defs/Node", "$defs": {"Node": node}}),
                "{next: any}",
            ),
            (json!({"$ref": "other.json"}), "any"),
        ] {
            assert_eq!(declare(&schema, true), expected);
        }
    }
}
