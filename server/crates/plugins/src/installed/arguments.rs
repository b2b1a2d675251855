//! Holds a call's arguments to the top level of its tool's schema: `required`, and each property's
//! `type` and `enum`. What lies deeper is the plugin's to check.

use serde_json::Value;

/// Models write `null` for an optional argument, so one that the schema does not allow is left out.
pub fn checked(schema: &Value, arguments: &Value) -> Result<Value, String> {
    let mut kept = serde_json::Map::new();
    for (name, value) in arguments.as_object().into_iter().flatten() {
        match expected(&schema["properties"][name], value) {
            None => _ = kept.insert(name.clone(), value.clone()),
            Some(_) if value.is_null() => {}
            Some(expected) => return Err(format!("`{name}` must be {expected}")),
        }
    }
    let required = schema["required"].as_array().into_iter().flatten();
    let mut required = required.filter_map(Value::as_str);
    match required.find(|name| !kept.contains_key(*name)) {
        Some(name) => Err(format!("missing field `{name}`")),
        None => Ok(kept.into()),
    }
}

/// What `value` should have been, unless it is.
fn expected(property: &Value, value: &Value) -> Option<String> {
    let (kinds, choices) = (&property["type"], &property["enum"]);
    let fits = match kinds {
        Value::Array(kinds) => kinds.iter().any(|kind| is_of(kind, value)),
        kind => is_of(kind, value),
    };
    if !fits {
        return Some(format!("of type {kinds}"));
    }
    // To JSON Schema, 1 and 1.0 are one number.
    let same = |it: &Value| it == value || (it.is_number() && it.as_f64() == value.as_f64());
    (!choices.as_array()?.iter().any(same)).then(|| format!("one of {choices}"))
}

fn is_of(kind: &Value, value: &Value) -> bool {
    match kind.as_str() {
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("number") => value.is_number(),
        Some("integer") => value.as_f64().is_some_and(|it| it.fract() == 0.0),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("null") => value.is_null(),
        _ => true,
    }
}
