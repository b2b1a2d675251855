//! The one place where a URI becomes a path.

use std::path::PathBuf;

use url::Url;

/// Nothing for a URI that names no local file, such as `untitled:` or `git:`.
pub fn to_path(uri: &str) -> Option<PathBuf> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok()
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
