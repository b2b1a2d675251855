//! Which parts of a setting are secrets, told by its name and its form.

use serde_json::Value;

const HIDDEN: &str = "(hidden)";
const SIGNS: [&str; 7] = [
    "key",
    "token",
    "secret",
    "pass",
    "auth",
    "cookie",
    "credential",
];

/// A path only says where a secret is.
fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let named = SIGNS.iter().any(|sign| name.contains(sign)) || name.ends_with("_pat");
    let is_path = value.starts_with('/') || value.starts_with("~/");
    (named && !is_path) || value.starts_with("Bearer ")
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
        all.push(secret.chain(in_url(arg)).collect());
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
