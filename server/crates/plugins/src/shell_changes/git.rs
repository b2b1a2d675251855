//! Reads a repository's index and objects, so that what git already has is not copied.
//!
//! A repository's config can name programs to run. So git runs in an empty repository of belay's
//! own, with no config at all, and is only pointed at the other's index and objects.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use belay_seams::MAX_FILE;

use super::Fallible;
use crate::disk::private_folder;
use crate::watch::changed_at;

/// `PATH` may name a folder that commands can write to.
const PROGRAM: &str = "/usr/bin/git";

pub struct Git {
    root: PathBuf,
    own: PathBuf,
    reader: Option<(Child, BufReader<ChildStdout>)>,
}

impl Git {
    pub fn new(root: PathBuf, own: PathBuf) -> Self {
        Self {
            root,
            own,
            reader: None,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut git = Command::new(PROGRAM);
        git.args(args)
            .env_clear()
            .current_dir(&self.own)
            .stderr(Stdio::null());
        git.env("GIT_DIR", &self.own)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.env("GIT_INDEX_FILE", self.root.join(".git/index"));
        git.env("GIT_OBJECT_DIRECTORY", self.root.join(".git/objects"));
        git
    }

    /// The objects of those `files` that are exactly as the index has them.
    pub fn clean(&self, files: &HashMap<PathBuf, Metadata>) -> Fallible<HashMap<PathBuf, String>> {
        let indexed = self.root.join(".git/index").metadata()?.modified()?;
        private_folder(&self.own.join("refs"))?;
        let mut head = tempfile::NamedTempFile::new_in(&self.own)?;
        head.write_all(b"ref: refs/heads/none\n")?;
        head.persist(self.own.join("HEAD"))?;
        let listing = self
            .command(&["ls-files", "--stage", "--debug", "-z"])
            .output()?
            .stdout;
        // Each entry is `MODE OBJECT STAGE\tPATH\0` and five lines of what git saw of the file.
        let (mut rest, mut clean) = (&listing[..], Vec::new());
        while let Some(end) = memchr::memchr(0, rest) {
            let (head, after) = (&rest[..end], &rest[end + 1..]);
            let end = memchr::memchr_iter(b'\n', after).nth(4).ok_or("cut off")?;
            let seen = str::from_utf8(&after[..end])?;
            rest = &after[end + 1..];
            let tab = memchr::memchr(b'\t', head).ok_or("no path")?;
            let path = self.root.join(OsStr::from_bytes(&head[tab + 1..]));
            let object = str::from_utf8(&head[..tab])?
                .split(' ')
                .nth(1)
                .ok_or("no object")?;
            if let Some(file) = files.get(&path)
                && changed_at(file) < indexed
                && seen.contains(&format!("ctime: {}:{}\n", file.ctime(), file.ctime_nsec()))
                && seen.contains(&format!("ino: {}\n", file.ino() as u32))
            {
                clean.push((path, object, file.len()));
            }
        }
        // Filters, such as those for line ends and large files, store other bytes, of another size.
        let mut names = tempfile::tempfile_in(&self.own)?;
        names.write_all(String::from_iter(clean.iter().flat_map(|it| [it.1, "\n"])).as_bytes())?;
        names.rewind()?;
        let sizes = self
            .command(&["cat-file", "--buffer", "--batch-check=%(objectsize)"])
            .stdin(names)
            .output()?;
        let sized = clean
            .into_iter()
            .zip(str::from_utf8(&sizes.stdout)?.lines());
        let exact = sized.filter(|(file, size)| size.parse() == Ok(file.2));
        Ok(exact
            .map(|((path, object, _), _)| (path, object.into()))
            .collect())
    }

    pub fn read(&mut self, object: &[u8]) -> Fallible<Vec<u8>> {
        if self.reader.is_none() {
            let mut git = self.command(&["cat-file", "--batch=%(objectsize)"]);
            let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            self.reader = child
                .stdout
                .take()
                .map(|output| (child, BufReader::new(output)));
        }
        self.ask(object).inspect_err(|_| self.rest())
    }

    fn ask(&mut self, object: &[u8]) -> Fallible<Vec<u8>> {
        let (child, output) = self.reader.as_mut().ok_or("no output")?;
        child
            .stdin
            .as_ref()
            .ok_or("no input")?
            .write_all(&[object, b"\n"].concat())?;
        let mut line = String::new();
        output.read_line(&mut line)?;
        let size = line
            .trim()
            .parse()
            .ok()
            .filter(|&size: &u64| size <= MAX_FILE);
        let mut bytes = vec![0; size.ok_or("no such object")? as usize + 1];
        output.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(bytes)
    }

    /// Ends the process that [`Self::read`] started.
    pub fn rest(&mut self) {
        if let Some((mut child, output)) = self.reader.take() {
            drop(output);
            _ = child.wait();
        }
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        self.rest();
    }
}
