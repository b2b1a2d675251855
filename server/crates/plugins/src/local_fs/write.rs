//! Changes to the disk, each made only if the file is as expected.
//!
//! New content goes to a synced temporary file that then takes the name, so a crash leaves one whole
//! version. Where that would split hard links or change the owner, the file is written in place.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use belay_seams::{FsError, FsResult, MAX_FILE, hash};
use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, XattrFlags};
use rustix::io::Errno;

use crate::disk::path::{self, Entry};
use crate::disk::{at, read_all};

/// Held from a comparison to its change, so that two sessions cannot both pass the comparison.
/// It is let go before a folder is synced, as every session's writes wait for it.
static COMPARING: Mutex<()> = Mutex::new(());

pub fn write(path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<()> {
    let entry = Entry::find(path, expected.is_none()).map_err(at(path))?;
    let Some(expected) = expected else {
        let temp = Temp::new(&entry, None, bytes).map_err(at(path))?;
        let comparing = COMPARING.lock();
        rename_to_free(&entry, temp.name.as_ref(), &entry, path)?;
        drop(comparing);
        entry.sync_folder();
        return Ok(());
    };
    // Opening it for writing also respects a read-only file, which a rename would not.
    let old = open_expected(&entry, path, OFlags::RDWR, expected)?;
    let temp = match old.metadata().map_err(at(path))?.nlink() {
        1 => match Temp::new(&entry, Some(&old), bytes) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            temp => Some(temp.map_err(at(path))?),
        },
        _ => None,
    };
    let comparing = COMPARING.lock();
    let old = open_expected(&entry, path, OFlags::RDWR, expected)?;
    let Some(temp) = temp else {
        return overwrite(&old, bytes).map_err(at(path));
    };
    fs::renameat(&entry.folder, &temp.name, &entry.folder, entry.name).map_err(at(path))?;
    drop(comparing);
    entry.sync_folder();
    Ok(())
}

pub fn remove(path: &Path, expected: &str) -> FsResult<()> {
    let entry = Entry::find(path, false).map_err(at(path))?;
    let comparing = COMPARING.lock();
    open_expected(&entry, path, OFlags::RDONLY, expected)?;
    fs::unlinkat(&entry.folder, entry.name, AtFlags::empty()).map_err(at(path))?;
    drop(comparing);
    entry.sync_folder();
    Ok(())
}

/// It looks at the whole tree first, so one that holds a file stays as it is.
pub fn remove_empty(folder: &Path) -> io::Result<()> {
    let mut folders = vec![folder.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next).cloned() {
        folders.extend(path::list(&folder)?.iter().map(|name| folder.join(name)));
        next += 1;
    }
    for folder in folders.iter().rev() {
        let entry = Entry::find(folder, false)?;
        fs::unlinkat(&entry.folder, entry.name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

pub fn rename(from: &Path, to: &Path, expected: &str) -> FsResult<()> {
    let source = Entry::find(from, false).map_err(at(from))?;
    let comparing = COMPARING.lock();
    open_expected(&source, from, OFlags::RDONLY, expected)?;
    let target = Entry::find(to, true).map_err(at(to))?;
    rename_to_free(&source, source.name, &target, to)?;
    drop(comparing);
    target.sync_folder();
    source.sync_folder();
    Ok(())
}

/// Removes the temporary files of `path` that a crash left.
pub fn tidy(path: &Path) -> io::Result<()> {
    let entry = Entry::find(path, false)?;
    let prefix = temp_prefix(&entry);
    for sibling in path.parent().unwrap_or(path).read_dir()? {
        let name = sibling?.file_name();
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            fs::unlinkat(&entry.folder, &name, AtFlags::empty())?;
        }
    }
    Ok(())
}

/// It tells whose a temporary file is, whatever the length of that file's name.
fn temp_prefix(entry: &Entry) -> String {
    format!(".belay-{}-", &hash(entry.name.as_encoded_bytes())[..12])
}

fn open_expected(entry: &Entry, path: &Path, access: OFlags, expected: &str) -> FsResult<File> {
    let (file, size) = match entry.open(access).map_err(at(path)) {
        Err(FsError::NotFound(path)) => return Err(FsError::Changed(path)),
        opened => opened?,
    };
    let same = hash(&read_all(&file, size, MAX_FILE).map_err(at(path))?) == expected;
    same.then_some(file)
        .ok_or_else(|| FsError::Changed(path.into()))
}

/// Gives the file `name`, in the folder of `beside`, the name `to` unless that is taken.
fn rename_to_free(beside: &Entry, name: &std::ffi::OsStr, to: &Entry, path: &Path) -> FsResult<()> {
    let folder = &beside.folder;
    let renamed = match fs::renameat_with(folder, name, &to.folder, to.name, RenameFlags::NOREPLACE)
    {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            match fs::statat(&to.folder, to.name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(_) => Err(Errno::EXIST),
                Err(_) => fs::renameat(folder, name, &to.folder, to.name),
            }
        }
        renamed => renamed,
    };
    match renamed {
        Err(Errno::EXIST) => Err(FsError::Changed(path.into())),
        renamed => renamed.map_err(at(path)),
    }
}

fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    // The part that makes the file grow goes first, so a full disk fails before old text is touched.
    let size = file.metadata()?.len();
    let (head, tail) = bytes.split_at(bytes.len().min(size as usize));
    file.write_all_at(tail, size)
        .inspect_err(|_| _ = file.set_len(size))?;
    file.write_all_at(head, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()
}

/// A synced file beside an entry. It is removed unless it has been renamed.
struct Temp<'a> {
    beside: &'a Entry<'a>,
    name: String,
}

impl<'a> Temp<'a> {
    fn new(beside: &'a Entry<'a>, like: Option<&File>, bytes: &[u8]) -> io::Result<Self> {
        let name = format!("{}{:08x}.tmp", temp_prefix(beside), fastrand::u32(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(fs::openat(&beside.folder, &name, flags, mode)?);
        let temp = Self { beside, name };
        file.write_all(bytes)?;
        if let Some(like) = like {
            copy_attributes(like, &file)?;
        }
        file.sync_all()?;
        Ok(temp)
    }
}

impl Drop for Temp<'_> {
    fn drop(&mut self) {
        _ = fs::unlinkat(&self.beside.folder, &self.name, AtFlags::empty());
    }
}

/// The owner goes first, because a change of owner clears some bits of the mode.
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        fchown(to, Some(old.uid()), Some(old.gid()))?;
    }
    // On Linux these hold access control lists, and neither names nor a value can pass this size.
    let (mut names, mut value) = (vec![0u8; 64 << 10], vec![0u8; 64 << 10]);
    let length = fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0) {
        if let Ok(length) = fs::fgetxattr(from, name, &mut value[..]) {
            _ = fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
    to.set_permissions(old.permissions())
}
