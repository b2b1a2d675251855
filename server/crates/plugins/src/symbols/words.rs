//! The names in a file, and the part that each plays.
//!
//! Definitions come from the syntax tree. A use is any other word outside comments and strings, and
//! the text around it tells whether it is a call. So uses are found where a tree has no structure
//! too: in macros, after syntax errors, and in files that are not parsed.

use std::ops::Range;

use super::grammar::Kind;
use super::source::{Definition, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Definition,
    /// A field, or a signature without a body.
    Lesser,
    /// A call that names a type, as `Type::name()` does.
    TypedCall,
    Call,
    Reference,
}

pub struct Mention<'a> {
    pub role: Role,
    pub name: Range<usize>,
    /// A definition's owner, or the word before `::`, `.` or `->` in a call. May be empty.
    pub qualifier: &'a [u8],
    pub definition: Option<&'a Definition>,
}

/// What the index files a mention under. Two names may share a key, which only costs a read.
pub fn key(role: Role, qualifier: &[u8], name: &[u8]) -> u64 {
    let bytes = [role as u8].into_iter().chain(qualifier.iter().copied());
    let bytes = bytes.chain(*b" ").chain(name.iter().copied());
    let fnv = |sum: u64, byte: u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325, fnv);
    (hash ^ (hash >> 24)) & ((1 << 40) - 1)
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Where `name` stands as a whole word.
pub fn places<'a>(text: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let outside = |at: usize| text.get(at).is_none_or(|it| !is_word(*it));
    memchr::memmem::find_iter(text, name)
        .filter(move |at| outside(at.wrapping_sub(1)) && outside(at + name.len()))
}

/// Where the line with this byte begins.
pub fn line_start(text: &[u8], at: usize) -> usize {
    memchr::memrchr(b'\n', &text[..at]).map_or(0, |it| it + 1)
}

impl Source {
    /// The keys of all mentions, each once.
    pub fn keys(&self) -> Vec<u64> {
        let mut at = 0;
        let words = self.text.split(|it| !is_word(*it)).filter_map(|word| {
            let name = at..at + word.len();
            at = name.end + 1;
            word.first().filter(|it| !it.is_ascii_digit())?;
            self.used(name)
        });
        let mut keys = rustc_hash::FxHashSet::default();
        for mention in self.defined().chain(words) {
            let name = self.bytes(&mention.name);
            keys.insert(key(mention.role, b"", name));
            if !mention.qualifier.is_empty() {
                keys.insert(key(mention.role, mention.qualifier, name));
            }
        }
        keys.into_iter().collect()
    }

    /// Definitions, and then uses.
    pub fn mentions<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = Mention<'a>> {
        let uses = places(&self.text, name).filter_map(|at| self.used(at..at + name.len()));
        let named = move |it: &Mention| self.bytes(&it.name) == name;
        self.defined().filter(named).chain(uses)
    }

    fn defined(&self) -> impl Iterator<Item = Mention<'_>> {
        self.parsed.definitions.iter().filter_map(|it| {
            let role = match it.kind {
                Kind::Impl => return None,
                Kind::Field | Kind::Declaration => Role::Lesser,
                _ => Role::Definition,
            };
            // JavaScript's `#name` and Rust's `r#name` have a character that is in no word.
            let mark = memchr::memchr(b'#', self.bytes(&it.name)).map_or(0, |at| at + 1);
            Some(Mention {
                role,
                name: it.name.start + mark..it.name.end,
                qualifier: self.bytes(&it.owner),
                definition: Some(it),
            })
        })
    }

    fn used(&self, name: Range<usize>) -> Option<Mention<'_>> {
        let silent = &self.parsed.silent;
        let begun = silent.partition_point(|it| it.start <= name.start);
        if silent[..begun].last().is_some_and(|it| name.start < it.end) {
            return None;
        }
        let (role, qualifier) = match is_called(&self.text[name.end..]) {
            false => (Role::Reference, &b""[..]),
            true => self.caller(name.start),
        };
        Some(Mention {
            role,
            name,
            qualifier,
            definition: None,
        })
    }

    fn caller(&self, at: usize) -> (Role, &[u8]) {
        let before = &self.text[..at];
        let joints = ["::", ".", "->"].into_iter();
        let mut joined = joints.filter_map(|joint| before.strip_suffix(joint.as_bytes()));
        let word = (joined.next()).and_then(|it| it.rsplit(|it| !is_word(*it)).next());
        match word.unwrap_or_default() {
            word @ (b"self" | b"this" | b"Self") => {
                let owner = self.around(at).find(|it| !it.owner.is_empty());
                // The method may be inherited, so the owner does not rule other types out.
                (Role::Call, owner.map_or(word, |it| self.bytes(&it.owner)))
            }
            // A word in capitals alone is a constant.
            word @ [b'A'..=b'Z', ..] if word.iter().any(u8::is_ascii_lowercase) => {
                (Role::TypedCall, word)
            }
            word => (Role::Call, word),
        }
    }
}

/// Whether arguments follow, perhaps after type arguments or a macro's `!`.
fn is_called(after: &[u8]) -> bool {
    let after = &after[..after.len().min(200)];
    match after {
        [b'!', b'(' | b'[' | b'{', ..] | [b'!', b' ', b'{', ..] | [b'?', b'.', b'(', ..] => true,
        [b'<', rest @ ..] | [b':', b':', b'<', rest @ ..] => {
            let mut depth = 1;
            let end = rest.iter().position(|byte| {
                depth += i32::from(*byte == b'<') - i32::from(*byte == b'>');
                depth == 0 || matches!(byte, b';' | b'\n')
            });
            end.is_some_and(|end| rest[end..].starts_with(b">("))
        }
        _ => after.iter().find(|it| !matches!(it, b' ' | b'\t')) == Some(&b'('),
    }
}
