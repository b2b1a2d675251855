//! A plugin's files: copied from a folder or an archive into a folder of belay's own, and hashed.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use tar::EntryType;
use tempfile::TempDir;

use super::manifest;
use super::store::Release;

const MAX_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 20_000;
/// Left out wherever they stand, so that trying a plugin or packing it on macOS keeps its hash.
const LITTER: [&str; 3] = [".git", "__pycache__", ".DS_Store"];
const ARCHIVES: [&str; 3] = [".tar.gz", ".tgz", ".tar.zst"];

/// A checked copy, which nobody else can change between its hashing and its install.
pub struct Package {
    pub release: Release,
    pub(super) root: PathBuf,
    /// With the lock that keeps it from being swept.
    _stage: (TempDir, File),
}

fn is_archive(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    ARCHIVES.iter().any(|ending| name.ends_with(ending))
}

impl Package {
    pub(super) fn fetch(source: &Path, stage: (TempDir, File)) -> Result<Self, String> {
        let mut copy = Copier {
            root: stage.0.path().canonicalize().map_err(|it| it.to_string())?,
            room: MAX_BYTES,
            entries: 0,
            links: Vec::new(),
        };
        let copied = match source.is_dir() {
            // Before anything is copied, as the folder may be any large one.
            true => manifest::read(source).map(|_| copy.folder(source))?,
            false => copy.archive(source),
        };
        let root = copied.and_then(|()| copy.finish());
        let root = root.map_err(|error| error.to_string())?;
        let release = Release {
            manifest: manifest::read(&root)?,
            hash: hash(&root).map_err(|error| error.to_string())?,
        };
        Ok(Self {
            release,
            root,
            _stage: stage,
        })
    }
}

struct Copier {
    root: PathBuf,
    room: u64,
    entries: usize,
    /// Made last, so that nothing is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

fn refuse(path: &Path, why: &str) -> io::Error {
    io::Error::other(format!("`{}` {why}", path.display()))
}

fn is_litter(name: &OsStr) -> bool {
    LITTER.iter().any(|it| name == *it) || name.as_encoded_bytes().starts_with(b"._")
}

impl Copier {
    fn folder(&mut self, source: &Path) -> io::Result<()> {
        for path in files(source, is_litter)? {
            let from = source.join(&path);
            let about = from.symlink_metadata()?;
            match about.file_type() {
                kind if kind.is_symlink() => self.link(&path, from.read_link()?)?,
                kind if kind.is_file() => {
                    let file = File::open(from).map_err(|why| refuse(&path, &why.to_string()))?;
                    self.file(&path, about.permissions().mode(), about.len(), file)?;
                }
                _ => return Err(refuse(&path, "is not a file, a folder or a link")),
            }
        }
        Ok(())
    }

    fn archive(&mut self, source: &Path) -> io::Result<()> {
        let file = File::open(source)?;
        if !is_archive(source) {
            return Err(io::Error::other(
                "it is not a folder, a .tar.gz or a .tar.zst",
            ));
        }
        let is_zstd = (source.extension()).is_some_and(|it| it.eq_ignore_ascii_case("zst"));
        let stream: Box<dyn Read> = match is_zstd {
            true => Box::new(zstd::Decoder::new(file)?),
            false => Box::new(flate2::read::MultiGzDecoder::new(file)),
        };
        // Names and skipped entries unpack too, and count towards no other limit.
        let mut archive = tar::Archive::new(stream.take(2 * MAX_BYTES));
        for entry in archive.entries()? {
            let entry = entry?;
            let (path, header) = (entry.path()?.into_owned(), entry.header());
            match header.entry_type() {
                _ if path.iter().any(is_litter) => {}
                EntryType::Directory | EntryType::XGlobalHeader => {}
                EntryType::Regular => self.file(&path, header.mode()?, entry.size(), entry)?,
                EntryType::Symlink => {
                    self.link(&path, entry.link_name()?.unwrap_or_default().into())?
                }
                _ => {
                    let why = "is not a file, a folder or a symbolic link";
                    return Err(refuse(&path, why));
                }
            }
        }
        // The checksum comes after the last entry.
        let mut rest = archive.into_inner();
        io::copy(&mut rest, &mut io::sink())?;
        match rest.limit() {
            0 => Err(too_large()),
            _ => Ok(()),
        }
    }

    /// Where `path` goes, with the folders on its way made.
    fn place(&mut self, path: &Path) -> io::Result<PathBuf> {
        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !path.components().all(plain) {
            return Err(refuse(path, "leads out of the plugin's folder"));
        }
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(too_large());
        }
        let place = self.root.join(path);
        fs::create_dir_all(place.parent().unwrap_or(&self.root))?;
        Ok(place)
    }

    fn file(&mut self, path: &Path, mode: u32, size: u64, content: impl Read) -> io::Result<()> {
        self.room = self.room.checked_sub(size).ok_or_else(too_large)?;
        let mode = if is_program(mode) { 0o755 } else { 0o644 };
        let (place, mut options) = (self.place(path)?, OpenOptions::new());
        let file = options.write(true).create_new(true).mode(mode).open(place);
        let mut file = file.map_err(|why| refuse(path, &format!("cannot be unpacked: {why}")))?;
        match io::copy(&mut content.take(size), &mut file)? == size {
            true => Ok(()),
            false => Err(refuse(path, "is cut short")),
        }
    }

    fn link(&mut self, path: &Path, target: PathBuf) -> io::Result<()> {
        self.place(path)?;
        self.links.push((path.into(), target));
        Ok(())
    }

    /// The folder with the manifest, which an archive may have wrapped in one more.
    fn finish(self) -> io::Result<PathBuf> {
        let outside = |path| refuse(path, "is a link to no place inside the plugin's folder");
        for (path, target) in &self.links {
            symlink(target, self.root.join(path)).map_err(|_| outside(path))?;
        }
        let top = self.root.read_dir()?.collect::<io::Result<Vec<_>>>()?;
        let root = match &top[..] {
            [only] if only.file_type()?.is_dir() => only.path(),
            _ => self.root.clone(),
        };
        for (path, target) in &self.links {
            let real = self.root.join(path).canonicalize();
            if target.is_absolute() || !real.is_ok_and(|it| it.starts_with(&root)) {
                return Err(outside(path));
            }
        }
        Ok(root)
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "a plugin may have at most {MAX_ENTRIES} files and {} MB",
        MAX_BYTES >> 20
    ))
}

fn is_program(mode: u32) -> bool {
    mode & 0o100 != 0
}

/// All below `root` but folders, relative and sorted. Links are not followed.
fn files(root: &Path, skip: fn(&OsStr) -> bool) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in root.join(&folder).read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            match entry.file_type()?.is_dir() {
                _ if skip(&name) => {}
                true => folders.push(folder.join(name)),
                false => found.push(folder.join(name)),
            }
            if found.len() > MAX_ENTRIES {
                return Err(too_large());
            }
        }
    }
    found.sort();
    Ok(found)
}

/// BLAKE3 over each file's path, kind and content, so a folder and its archives have the same one.
pub(super) fn hash(root: &Path) -> io::Result<String> {
    let mut all = blake3::Hasher::new();
    for path in files(root, |_| false)? {
        let (full, mut content) = (root.join(&path), blake3::Hasher::new());
        let about = full.symlink_metadata()?;
        let kind = if about.is_file() {
            content.update_reader(File::open(full)?)?;
            u8::from(is_program(about.permissions().mode()))
        } else {
            content.update(full.read_link()?.as_os_str().as_encoded_bytes());
            2
        };
        all.update(path.as_os_str().as_encoded_bytes());
        all.update(&[0, kind]).update(content.finalize().as_bytes());
    }
    Ok(all.finalize().to_hex().to_string())
}
