//! Keeps a command's output within bounds while it is read: a head and a tail in memory, and the
//! beginning in a spill file. Keys are masked before anything is cut, so no cut can leave half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_seams::{CallContext, Redactor};

const HEAD: usize = 10_000;
/// A script filters what it gets, and the model reads none of it.
const SCRIPT_HEAD: usize = 1 << 20;
const TAIL: usize = 20_000;
const MAX_SPILL: usize = 16 << 20;
/// Spill files that a workspace keeps.
const KEPT: usize = 16;

/// Turns a stream of bytes into text without keys, however it is split.
pub struct Masker {
    decoder: encoding_rs::Decoder,
    redactor: Option<Arc<dyn Redactor>>,
    /// What may be the start of a key.
    held: String,
}

impl Masker {
    pub fn new(redactor: Option<Arc<dyn Redactor>>) -> Self {
        Self {
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
            redactor,
            held: String::new(),
        }
    }

    /// Returns the text that these bytes add.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes, false)
    }

    pub fn finish(mut self) -> String {
        self.decode(&[], true)
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let mut text = std::mem::take(&mut self.held);
        text.reserve(
            self.decoder
                .max_utf8_buffer_length(bytes.len())
                .unwrap_or_default(),
        );
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        let Some(redactor) = &self.redactor else {
            return text;
        };
        let mut text = redactor.mask(text);
        if !last {
            self.held =
                text.split_off(text.floor_char_boundary(text.len() - redactor.unfinished(&text)));
        }
        text
    }
}

pub struct Capture {
    /// Empty until the output is too long; until then `tail` has all of it.
    head: String,
    max_head: usize,
    tail: String,
    total: usize,
    path: PathBuf,
    spill: Option<io::Result<File>>,
}

impl Capture {
    pub fn new(spill: PathBuf) -> Self {
        Self {
            head: String::new(),
            max_head: HEAD,
            tail: String::new(),
            total: 0,
            path: spill,
            spill: None,
        }
    }

    pub fn for_call(cx: &CallContext, spill: PathBuf) -> Self {
        Self {
            max_head: if cx.is_sub_call() { SCRIPT_HEAD } else { HEAD },
            ..Self::new(spill)
        }
    }

    /// The head and the tail so far.
    pub fn kept(&self) -> [&str; 2] {
        [&self.head, &self.tail]
    }

    pub fn finish(self) -> String {
        let path = self.path.display();
        let rest = match self.spill {
            None => return self.tail,
            Some(Ok(_)) if self.total <= MAX_SPILL => format!("the whole output is in {path}"),
            Some(Ok(_)) => format!("the first {} MB are in {path}", MAX_SPILL >> 20),
            Some(Err(error)) => format!("they could not be saved to {path}: {error}"),
        };
        let omitted = self.total - self.head.len() - self.tail.len();
        format!(
            "{}\n[{omitted} bytes omitted; {rest}]\n{}",
            self.head, self.tail
        )
    }

    /// `text` comes from a [`Masker`].
    pub fn push(&mut self, text: &str) {
        self.tail += text;
        let mut unsaved = text;
        self.total += text.len();
        if self.total <= self.max_head + TAIL {
            return;
        }
        if self.spill.is_none() {
            self.head = self.tail[..self.tail.floor_char_boundary(self.max_head)].into();
            self.spill = Some(create(&self.path));
            unsaved = &self.tail;
        }
        let room = MAX_SPILL.saturating_sub(self.total - unsaved.len());
        if let Some(Ok(file)) = &mut self.spill
            && let Err(error) =
                file.write_all(&unsaved.as_bytes()[..unsaved.floor_char_boundary(room)])
        {
            self.spill = Some(Err(error));
        }
        keep_last(&mut self.tail, TAIL);
    }
}

/// Cuts `text` to at most its last `size` bytes, and says whether that lost any.
pub fn keep_last(text: &mut String, size: usize) -> bool {
    let start = text.ceil_char_boundary(text.len().saturating_sub(size));
    text.drain(..start);
    start > 0
}

/// Makes a spill file, and room for it by removing the oldest.
fn create(path: &Path) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    crate::disk::private_folder(folder)?;
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut files: Vec<_> = folder.read_dir()?.flatten().filter_map(dated).collect();
    files.sort();
    for (_, old) in files.iter().rev().skip(KEPT - 1) {
        fs::remove_file(old).ok();
    }
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "sk-0123456789abcdefs";

    struct OneKey;

    impl Redactor for OneKey {
        fn mask(&self, text: String) -> String {
            text.replace(KEY, "[key]")
        }

        fn restore(&self, text: &str, _: &str) -> Result<String, belay_seams::ToolError> {
            Ok(text.into())
        }

        fn redact(&self, _: &mut belay_protocol::Body) {}

        fn unfinished(&self, text: &str) -> usize {
            (0..KEY.len())
                .rfind(|&size| text.ends_with(&KEY[..size]))
                .unwrap()
        }
    }

    #[test]
    fn no_split_or_cut_breaks_a_character_or_shows_part_of_a_key() {
        let folder = tempfile::tempdir().unwrap();
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let pieces =
                (0..random.usize(..20_000)).map(|_| random.choice([KEY, "内", "s", "\n"]).unwrap());
            let output: String = pieces.collect();
            let masked = output.replace(KEY, "[key]");
            let path = folder.path().join(seed.to_string());
            let mut masker = Masker::new(Some(Arc::new(OneKey)));
            let mut capture = Capture::new(path.clone());
            for chunk in output.as_bytes().chunks(random.usize(1..300)) {
                let text = masker.push(chunk);
                assert!(!text.contains(['0', 'f']), "seed {seed}");
                capture.push(&text);
            }
            capture.push(&masker.finish());
            let text = capture.finish();
            if masked.len() <= HEAD + TAIL {
                assert_eq!(text, masked, "seed {seed}");
                continue;
            }
            let (head, rest) = text.split_once(" bytes omitted; ").unwrap();
            let (head, omitted) = head.rsplit_once("\n[").unwrap();
            let tail = rest.split_once("]\n").unwrap().1;
            assert!(
                masked.starts_with(head) && masked.ends_with(tail),
                "seed {seed}"
            );
            assert_eq!(omitted.parse(), Ok(masked.len() - head.len() - tail.len()));
            assert_eq!(fs::read_to_string(path).unwrap(), masked, "seed {seed}");
        }
        assert!(folder.path().read_dir().unwrap().count() <= KEPT);
    }
}
