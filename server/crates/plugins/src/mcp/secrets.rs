//! Which parts of a server's table are secrets, and how the table is shown without them.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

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

pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let named = SIGNS.iter().any(|sign| name.contains(sign)) || name.ends_with("_pat");
    (named && !value.starts_with('/')) || value.starts_with("Bearer ") || password(value).is_some()
}

/// As it is written, since that is how a server would repeat it.
fn password(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split(['/', '?']).next()?;
    let password = authority.rsplit_once('@')?.0.split_once(':')?.1;
    Some(password).filter(|it| !it.is_empty())
}

pub fn in_url(url: &str) -> Vec<&str> {
    let query = url.split_once('?').filter(|it| it.0.contains("://"));
    let pairs = query.into_iter().flat_map(|it| it.1.split('&'));
    let pairs = pairs.filter_map(|it| it.split_once('='));
    let values = pairs.filter(|(name, value)| is_secret(name, value));
    values.map(|it| it.1).chain(password(url)).collect()
}

/// Those of each argument: `--token X`, `--token=X`, `TOKEN=X`, `Authorization: Bearer X`, or an address's.
pub fn in_args(args: &[String]) -> Vec<Vec<&str>> {
    let mut all = Vec::new();
    for (at, arg) in args.iter().enumerate() {
        let option = args[..at]
            .last()
            .filter(|it| it.starts_with('-') && !it.contains('='));
        let value = option
            .filter(|_| !arg.starts_with('-'))
            .map(|it| (it.as_str(), arg.as_str()));
        let secret = (arg.split_once(['=', ':']).into_iter().chain(value))
            .filter(|(name, value)| is_secret(name, value.trim()))
            .filter_map(|it| it.1.split_whitespace().last());
        all.push(secret.chain(in_url(arg)).collect());
    }
    all
}

fn hide(text: &str, secrets: Vec<&str>) -> String {
    let secrets = secrets.into_iter().filter(|it| !it.is_empty());
    secrets.fold(text.into(), |text, secret| text.replace(secret, HIDDEN))
}

pub fn hide_args<S: Serializer>(args: &[String], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(
        args.iter()
            .zip(in_args(args))
            .map(|(arg, secrets)| hide(arg, secrets)),
    )
}

pub fn hide_values<S: Serializer>(
    map: &BTreeMap<String, String>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(
        map.iter()
            .map(|(name, value)| match is_secret(name, value) {
                true => (name, HIDDEN),
                false => (name, value.as_str()),
            }),
    )
}

/// All of the query, whatever its names.
pub fn hide_url<S: Serializer>(url: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
    let shown = |url: &str| match url.split_once('?') {
        Some((start, _)) => format!("{}?{HIDDEN}", hide(start, in_url(start))),
        None => hide(url, in_url(url)),
    };
    url.as_deref().map(shown).serialize(to)
}
