//! What the seam promises beyond what a tool call can show.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn disk() -> (tempfile::TempDir, Disk) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    (folder, Disk { root })
}

fn everything(root: &Path) -> FileQuery {
    FileQuery {
        root: root.into(),
        limit: 10,
        ..FileQuery::default()
    }
}

#[tokio::test]
async fn a_link_that_appears_after_resolving_is_not_followed() {
    let (_folder, disk) = disk();
    let (real, old) = (disk.root.join("real"), hash(b"old"));
    fs::create_dir(&real).unwrap();
    fs::write(real.join("a"), "old").unwrap();
    let in_folder = disk.resolve("folder/a".as_ref()).await.unwrap();
    let direct = disk.resolve("file".as_ref()).await.unwrap();
    symlink(&real, disk.root.join("folder")).unwrap();
    symlink(real.join("a"), &direct).unwrap();
    for path in [&in_folder, &direct] {
        assert!(disk.read(path, 10).await.is_err());
        assert!(disk.write(path, Some(&old), b"new").await.is_err());
        assert!(
            disk.write(&path.with_file_name("file"), None, b"new")
                .await
                .is_err()
        );
        assert!(disk.remove(path, &old).await.is_err());
        assert!(disk.rename(path, &disk.root.join("b"), &old).await.is_err());
        assert!(disk.glob(everything(path)).await.is_err());
    }
    assert_eq!(fs::read_dir(&real).unwrap().count(), 1);
    assert_eq!(fs::read(real.join("a")).unwrap(), b"old");
}

#[tokio::test]
async fn of_writers_that_expect_the_same_content_one_wins() {
    let (_folder, disk) = disk();
    let path = disk.root.join("a");
    let mut expected = None;
    for round in 0..5 {
        let texts: Vec<_> = (0..8).map(|n| [round, n]).collect();
        let writes = texts
            .iter()
            .map(|text| disk.write(&path, expected.as_deref(), text));
        let written = futures::future::join_all(writes).await;
        let won: Vec<_> = texts
            .iter()
            .zip(written)
            .filter_map(|(text, it)| it.ok().and(Some(text)))
            .collect();
        assert_eq!(won, [&fs::read(&path).unwrap()[..]]);
        expected = Some(hash(won[0]));
    }
    assert_eq!(fs::read_dir(&disk.root).unwrap().count(), 1);
}

#[tokio::test]
async fn a_search_sees_overlays_and_not_what_is_excluded() {
    let (_folder, disk) = disk();
    let [open, secret] = ["open", "secret"].map(|name| disk.root.join(name));
    for path in [&open, &secret.join("key")] {
        disk.write(path, None, b"on disk").await.unwrap();
    }
    let query = |root| GrepQuery {
        files: FileQuery {
            exclude: vec![secret.clone()],
            ..everything(root)
        },
        pattern: "disk|buffer".into(),
        overlays: [(open.clone(), "\nin a buffer".into())].into(),
        ..GrepQuery::default()
    };
    let (path, text) = (open.clone(), "in a buffer".into());
    let found = disk.grep(query(&disk.root)).await.unwrap();
    assert_eq!(
        found.items,
        [Match {
            path,
            line: 2,
            text
        }]
    );
}
