//! Makes a tool's schema one that every provider takes, since a single bad one fails the whole
//! request. The result may allow more than the original: the server still checks each call.

use serde_json::{Map, Value, json};

const MAX_BYTES: usize = 32 << 10;
/// Branches and references that are followed, which may form a cycle.
const MAX_PARTS: usize = 256;

/// The schema and what was changed in it, or why there is none.
pub fn adapt(given: &Value) -> Result<(Value, Vec<&'static str>), &'static str> {
    if given.to_string().len() > MAX_BYTES {
        return Err("its schema is over 32 KB");
    }
    let (mut root, mut changes) = (given.as_object().cloned().unwrap_or_default(), Vec::new());
    match &given["type"] {
        Value::String(kind) if kind == "object" => {}
        Value::Array(kinds) if kinds.contains(&"object".into()) => changes.push("one type"),
        Value::Null => changes.push("a type added"),
        _ => return Err("its arguments are not an object"),
    }
    root.shift_remove("$schema");
    let refused = ["anyOf", "oneOf", "allOf", "$ref", "not", "enum", "const"];
    let before = root.len();
    root.retain(|key, _| !refused.contains(&key.as_str()));
    if root.len() < before {
        changes.push("the alternatives at its root merged");
    }
    let (mut properties, mut required) = flatten(given);
    let is_plain = |name: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        (1..=64).contains(&name.len()) && name.chars().all(plain)
    };
    if !required.iter().all(|name| is_plain(name)) {
        return Err("it requires an argument whose name providers refuse");
    }
    let before = properties.len();
    properties.retain(|name, _| is_plain(name));
    if properties.len() < before {
        changes.push("arguments with odd names left out");
    }
    required.retain(|name| properties.contains_key(*name));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    root.shift_remove("required");
    if !required.is_empty() {
        root.insert("required".into(), json!(required));
    }
    let mut schema = Value::Object(root);
    if give_items(&mut schema) {
        changes.push("`items` added to a list");
    }
    Ok((schema, changes))
}

/// The properties of the root and of all its branches, and those that every call needs.
fn flatten(root: &Value) -> (Map<String, Value>, Vec<&str>) {
    let (mut forms, mut required) = (Vec::<(&String, Vec<&Value>)>::new(), Vec::new());
    let (mut parts, mut next) = (vec![(root, true)], 0);
    while let Some(&(part, always)) = parts.get(next).filter(|_| next < MAX_PARTS) {
        next += 1;
        for (name, form) in part["properties"].as_object().into_iter().flatten() {
            match forms.iter_mut().find(|it| it.0 == name) {
                Some((_, known)) if known.contains(&form) => {}
                Some((_, known)) => known.push(form),
                None => forms.push((name, vec![form])),
            }
        }
        for name in super::catalog::list(&part["required"])
            .iter()
            .filter_map(Value::as_str)
        {
            if always && !required.contains(&name) {
                required.push(name);
            }
        }
        let pointer = part["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        parts.extend(
            pointer
                .and_then(|it| root.pointer(it))
                .map(|it| (it, always)),
        );
        for key in ["allOf", "anyOf", "oneOf"] {
            let branches = super::catalog::list(&part[key]).iter();
            parts.extend(branches.map(|it| (it, always && key == "allOf")));
        }
    }
    let merged = forms.into_iter().map(|(name, forms)| match forms[..] {
        [form] => (name.clone(), form.clone()),
        _ => (name.clone(), json!({"anyOf": forms})),
    });
    (merged.collect(), required)
}

/// Whether any list lacked them.
fn give_items(schema: &mut Value) -> bool {
    let mut changed = schema["type"] == "array" && schema["items"].is_null();
    if changed {
        schema["items"] = json!({});
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(|it| changed |= give_items(it)),
        Value::Array(items) => items.iter_mut().for_each(|it| changed |= give_items(it)),
        _ => {}
    }
    changed
}
