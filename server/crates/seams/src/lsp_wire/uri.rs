//! The one place where a URI becomes a path.

use std::path::{Path, PathBuf};

use gen_lsp_types::Uri;
use url::Url;

/// Nothing for a URI that names no local file, such as `untitled:` or `git:`.
pub fn to_path(uri: &str) -> Option<PathBuf> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok()
}

/// [`to_path`], and then [`resolve`].
pub fn to_resolved(uri: &str) -> Option<PathBuf> {
    to_path(uri).map(|path| resolve(&path))
}

pub fn from_path(path: &Path) -> Option<Uri> {
    Url::from_file_path(path).ok().map(|url| Uri(url.into()))
}

/// Follows links as far as the path exists, since a buffer's file may not.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|known| {
        let mut resolved = known.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(known).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or_else(|| path.into())
}

#[cfg(all(test, unix))]
#[test]
fn only_local_files_have_paths() {
    for (uri, path) in [
        ("file:///a/[id].ts", Some("/a/[id].ts")),
        ("file:///a/%5Bid%5D%20%C3%A9.ts", Some("/a/[id] é.ts")),
        ("FILE://localhost/a/", Some("/a")),
        ("file://elsewhere/a", None),
        ("untitled:/a", None),
        ("git:///a", None),
        ("/a", None),
    ] {
        assert_eq!(to_path(uri), path.map(PathBuf::from), "{uri}");
    }
}
