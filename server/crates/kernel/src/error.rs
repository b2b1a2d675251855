//! What can go wrong while a tree is configured and mounted.

use crate::Origin;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{origin}: {message}")]
    Config { origin: Origin, message: String },
    #[error("plugin `{plugin}` needs the service `{service}`, and no enabled plugin provides it")]
    Unmet {
        plugin: String,
        service: &'static str,
    },
    #[error("no enabled plugin provides the service `{0}`")]
    Missing(&'static str),
    #[error("plugins `{0}` and `{1}` both provide the service `{2}`; disable one")]
    Duplicate(String, String, &'static str),
    #[error("these plugins need each other in a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error("plugin `{plugin}` failed: {reason}")]
    Failed { plugin: String, reason: String },
}

/// "did you mean" for `name`, or nothing when there are no candidates.
pub(crate) fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    candidates
        .min_by_key(|candidate| strsim::damerau_levenshtein(&name, candidate))
        .map_or_else(String::new, |best| format!("; did you mean `{best}`?"))
}
