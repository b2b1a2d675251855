//! Every key that a plugin's config accepts, read off its schema, for references and editors.

use serde_json::Value;

use crate::Spec;

/// Stands in a path for a name of the user's choice.
pub const ANY_NAME: &str = "NAME";

#[derive(Clone, Debug, Default)]
pub struct Key {
    /// Starts with the plugin's id.
    pub path: Vec<String>,
    /// Such as `table`, `integer` or `list of string`.
    pub kind: String,
    pub description: String,
    pub default: Option<Value>,
    /// Its values, if they are few.
    pub values: Vec<Value>,
}

impl Key {
    pub fn is_table(&self) -> bool {
        self.kind == "table"
    }

    /// As Markdown. A table's default is that of its keys, so it has none here.
    pub fn default_text(&self) -> Option<String> {
        let default = self.default.as_ref().filter(|it| !it.is_object());
        default.map(|it| format!("`{it}`"))
    }

    /// As Markdown, if it takes one of a few words.
    pub fn values_text(&self) -> Option<String> {
        let quoted = self.values.iter().map(|it| format!("`{it}`"));
        (self.values.first()?.is_string()).then(|| Vec::from_iter(quoted).join(", "))
    }

    /// Whether `path`, with the user's own names in it, begins this key's.
    pub fn is_under(&self, path: &[&str]) -> bool {
        let mut own = self.path.iter();
        (path.iter()).all(|part| own.next().is_some_and(|it| it == part || it == ANY_NAME))
    }
}

impl Spec {
    /// The plugin's table, then `enabled`, then each key ahead of those under it.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        gather(vec![self.id.into()], (self.schema)().as_value(), &mut keys);
        let enabled = Key {
            path: vec![self.id.into(), "enabled".into()],
            kind: "boolean".into(),
            description: "`false` removes the plugin.".into(),
            default: Some(true.into()),
            values: vec![true.into(), false.into()],
        };
        keys.insert(1, enabled);
        keys
    }
}

fn gather(path: Vec<String>, schema: &Value, keys: &mut Vec<Key>) {
    let forms = forms(schema);
    let values = forms.iter().flat_map(|form| match kind(form).as_deref() {
        Some("boolean") => vec![true.into(), false.into()],
        _ => Vec::from_iter(list(&form["enum"]).iter().chain(form.get("const")).cloned()),
    });
    let mut kinds = Vec::from_iter(forms.iter().filter_map(|form| kind(form)));
    kinds.dedup();
    let description = schema["description"].as_str().unwrap_or_default();
    keys.push(Key {
        path: path.clone(),
        kind: kinds.join(" or "),
        description: description.replace('\n', " "),
        default: schema.get("default").filter(|it| !it.is_null()).cloned(),
        values: values.filter(|it| !it.is_null()).collect(),
    });
    for form in forms {
        let named = form["properties"].as_object().into_iter().flatten();
        let any = form.get("additionalProperties").filter(|it| it.is_object());
        let inner = named.map(|(name, it)| (name.as_str(), it));
        for (name, inner) in inner.chain(any.map(|it| (ANY_NAME, it))) {
            gather([&path[..], &[name.into()]].concat(), inner, keys);
        }
    }
}

/// The alternatives of a schema, or the schema itself.
fn forms(schema: &Value) -> Vec<&Value> {
    match schema.get("anyOf").or(schema.get("oneOf")) {
        Some(alternatives) => list(alternatives).iter().flat_map(forms).collect(),
        None => vec![schema],
    }
}

fn kind(form: &Value) -> Option<String> {
    let name = form["type"].as_str().or(form["type"][0].as_str());
    match name? {
        "null" => None,
        "object" => Some("table".into()),
        "array" => Some(kind(&form["items"]).map_or("list".into(), |it| format!("list of {it}"))),
        name => Some(name.into()),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
