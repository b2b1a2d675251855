//! Which parts of a setting are secrets, told by its name and its form.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
const SIGNS: [&str; 8] = [
    "key",
    "token",
    "secret",
    "pass",
    "pwd",
    "auth",
    "cookie",
    "credential",
];

/// A path only says where a secret is.
fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let named = SIGNS.iter().any(|sign| name.contains(sign)) || name.ends_with("_pat");
    (named && !is_path(value)) || value.starts_with("Bearer ")
}

/// A key in base64 may begin with a slash too, but no folder has the name that follows.
fn is_path(value: &str) -> bool {
    let top = || PathBuf::from_iter(Path::new(value).components().take(2));
    value.starts_with("~/") || (value.starts_with('/') && top().exists())
}

/// Those of the settings inside one text, such as JSON or a connection string.
fn in_pairs(text: &str) -> impl Iterator<Item = &str> {
    static LEAD: LazyLock<Regex> = LazyLock::new(|| {
        let lead = r#"(?-u)([/@?&])?([\w.-]+)["']?\s*([:=])\s*|Bearer +"#;
        Regex::new(lead).expect("the pattern is valid")
    });
    // The parts of an address are for `in_url`.
    let leads = LEAD.captures_iter(text).filter(|it| it.get(1).is_none());
    leads.filter_map(move |lead| {
        let rest = &text[lead.get(0)?.end()..];
        let value = match (
            rest.strip_prefix(['"', '\'']),
            lead.get(3).map(|it| it.as_str()),
        ) {
            (Some(quoted), _) => quoted.split(&rest[..1]).next(),
            (None, Some(":")) => rest.split([';', '"', '\n']).next(),
            (None, _) => rest.split([';', '"', '\n', ' ']).next(),
        };
        let name = lead.get(2).map_or("token", |it| it.as_str());
        value.filter(|it| !it.is_empty() && is_secret(name, it))
    })
}

/// `user:password`, or a token in the place of both. As it is written, since that is how a server would repeat it.
fn login(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split(['/', '?']).next()?;
    Some(authority.rsplit_once('@')?.0)
}

fn query(url: &str) -> Option<&str> {
    Some(url.split_once("://")?.1.split_once('?')?.1)
}

pub fn in_url(url: &str) -> Vec<&str> {
    let pairs = query(url).into_iter().flat_map(|it| it.split('&'));
    let pairs = pairs.filter_map(|it| it.split_once('='));
    let values = pairs.filter(|(name, value)| is_secret(name, value));
    let password = login(url).map(|it| it.split_once(':').map_or(it, |it| it.1));
    values.map(|it| it.1).chain(password).collect()
}

/// Those of a variable or a header. The token of `Bearer TOKEN` also turns up alone.
pub fn in_value<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut secrets = in_url(value);
    if is_secret(name, value) || login(value).is_some_and(|it| it.contains(':')) {
        secrets.extend(value.split_whitespace().last().into_iter().chain([value]));
    }
    secrets.extend(in_pairs(value));
    secrets
}

/// Those of each argument: `--token X`, `--token=X`, `TOKEN=X`, `Authorization: Bearer X`, or an address's.
pub fn in_args(args: &[String]) -> Vec<Vec<&str>> {
    let mut all = Vec::new();
    for (at, arg) in args.iter().enumerate() {
        let name = match args[..at].last().map(String::as_str) {
            Some("Bearer") => "token",
            Some(it) if it.starts_with('-') && !it.contains('=') && !arg.starts_with('-') => it,
            _ => "",
        };
        let secret = (arg.split_once(['=', ':']).into_iter())
            .chain([(name, arg.as_str())])
            .filter(|(name, value)| is_secret(name, value.trim()))
            .filter_map(|it| it.1.split_whitespace().last());
        all.push(secret.chain(in_url(arg)).chain(in_pairs(arg)).collect());
    }
    all
}

/// Makes a setting fit for a bug report, and so hides more than is masked: every variable and header,
/// and all of an address's login and query. `key` is dotted.
pub fn hide(key: &str, value: &mut Value) {
    let in_table = (key.split('.').skip(1)).any(|it| it == "env" || it == "headers");
    let name = (key.rsplit('.').next()).filter(|it| !it.ends_with("_variable"));
    match value {
        Value::String(text) if text.is_empty() => {}
        Value::String(text) if in_table || name.is_some_and(|it| is_secret(it, text)) => {
            *text = HIDDEN.into()
        }
        Value::String(text) => {
            *text = hide_args(&Vec::from_iter(text.split(' ').map(String::from))).join(" ")
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|it| hide(key, it));
            if let Ok(args) = serde_json::from_value::<Vec<String>>(value.clone()) {
                *value = hide_args(&args).into();
            }
        }
        Value::Object(table) => {
            for (name, inner) in table {
                hide(&format!("{key}.{name}"), inner);
            }
        }
        _ => {}
    }
}

fn hide_args(args: &[String]) -> Vec<String> {
    let hide = |(arg, secrets): (&String, Vec<&str>)| {
        // By place, since a short secret's text may also stand elsewhere in the argument.
        let mut parts = Vec::from_iter(login(arg).into_iter().chain(query(arg)).chain(secrets));
        parts.sort_by_key(|it| it.as_ptr());
        let (mut shown, mut done) = (String::new(), 0);
        for part in parts.into_iter().filter(|it| !it.is_empty()) {
            let start = part.as_ptr().addr() - arg.as_ptr().addr();
            if start >= done {
                shown.extend([&arg[done..start], HIDDEN]);
            }
            done = done.max(start + part.len());
        }
        shown + &arg[done..]
    };
    args.iter().zip(in_args(args)).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_variable_is_a_secret_by_its_name_or_its_form() {
        for (name, value, expected) in [
            ("SECRET_KEY_BASE", "abc", Some("abc")),
            ("GITHUB_PAT", "abc", Some("abc")),
            ("X-Mine", "Bearer abc", Some("abc")),
            ("DATABASE_URL", "db://me:abc@db/x", Some("abc")),
            ("SERVER", "https://a.invalid/?v=1&api_key=abc", Some("abc")),
            ("X_SECRET_ACCESS_KEY", "/Jalr9/Utn", Some("/Jalr9/Utn")),
            (
                "X",
                r#"{"Authorization": "Bearer abc", "v": "1"}"#,
                Some("Bearer abc"),
            ),
            ("X", r#"{"a":{"apiKey":"a;b c"}}"#, Some("a;b c")),
            ("X", "-H Bearer abc -v", Some("abc")),
            ("DATABASE", "Server=h;Password=a&b;", Some("a&b")),
            ("DATABASE", "host=h pwd=abc port=1", Some("abc")),
            ("DATABASE", "Server=h;KeyFile=/etc/key", None),
            ("SERVER", "http://keycloak:8080/realms", None),
            ("KEY_FILE", "/etc/key", None),
            ("SERVER", "https://a.invalid/?v=1", None),
            ("PATH", "bin", None),
        ] {
            assert_eq!(in_value(name, value).first().copied(), expected, "{name}");
        }
    }

    #[test]
    fn a_setting_keeps_all_but_its_secrets() {
        for (key, mut value, expected) in [
            ("a.key_variable", json!("MY_KEY"), json!("MY_KEY")),
            ("a.secret", json!(["~/.vault"]), json!(["~/.vault"])),
            (
                "a.args",
                json!(["A=1;Password=2;B=3"]),
                json!(["A=1;Password=(hidden);B=3"]),
            ),
            ("a.env", json!({"A": "1"}), json!({"A": "(hidden)"})),
            ("a.b", json!({"apiKey": "1"}), json!({"apiKey": "(hidden)"})),
            (
                "a.url",
                json!("ssh://git@git.invalid/a?b"),
                json!("ssh://(hidden)@git.invalid/a?(hidden)"),
            ),
            (
                "a.command",
                json!("TOKEN=1 get -H Bearer 2 --pass 3 x"),
                json!("TOKEN=(hidden) get -H Bearer (hidden) --pass (hidden) x"),
            ),
            (
                "a.args",
                json!(["--token", "1", "--name", "2"]),
                json!(["--token", "(hidden)", "--name", "2"]),
            ),
        ] {
            hide(key, &mut value);
            assert_eq!(value, expected);
        }
    }
}
