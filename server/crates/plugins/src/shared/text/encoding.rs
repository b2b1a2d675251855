//! Byte order marks. A file without one is taken as UTF-8, and its other bytes are left alone.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Plain,
    Utf8Bom,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub fn of(file: &[u8]) -> Self {
        [Self::Utf8Bom, Self::Utf16Le, Self::Utf16Be]
            .into_iter()
            .find(|encoding| file.starts_with(encoding.bom()))
            .unwrap_or(Self::Plain)
    }

    pub fn bom(self) -> &'static [u8] {
        match self {
            Self::Plain => b"",
            Self::Utf8Bom => b"\xef\xbb\xbf",
            Self::Utf16Le => b"\xff\xfe",
            Self::Utf16Be => b"\xfe\xff",
        }
    }

    /// The content after the mark, with UTF-16 turned into UTF-8. Broken UTF-16 decodes with loss.
    pub fn decode(file: &[u8]) -> Cow<'_, [u8]> {
        let encoding = Self::of(file);
        let body = &file[encoding.bom().len()..];
        let utf16 = match encoding {
            Self::Plain | Self::Utf8Bom => return body.into(),
            Self::Utf16Le => encoding_rs::UTF_16LE,
            Self::Utf16Be => encoding_rs::UTF_16BE,
        };
        let (text, _) = utf16.decode_without_bom_handling(body);
        text.into_owned().into_bytes().into()
    }

    /// As [`Self::decode`], but only if [`Self::encode`] gives the same file back.
    pub fn decode_exact(file: &[u8]) -> Option<Cow<'_, [u8]>> {
        let body = Self::decode(file);
        (matches!(body, Cow::Borrowed(_)) || Self::of(file).encode(&body) == file).then_some(body)
    }

    pub fn encode(self, body: &[u8]) -> Vec<u8> {
        let unit = match self {
            Self::Plain | Self::Utf8Bom => return [self.bom(), body].concat(),
            Self::Utf16Le => u16::to_le_bytes,
            Self::Utf16Be => u16::to_be_bytes,
        };
        let mut file = self.bom().to_vec();
        file.extend(String::from_utf8_lossy(body).encode_utf16().flat_map(unit));
        file
    }
}

/// Whether decoded content has a NUL byte near its start.
pub fn is_binary(body: &[u8]) -> bool {
    body[..body.len().min(8192)].contains(&0)
}

/// The text of a file of settings. An error is the cause, and goes after the file's name.
pub fn of_config(file: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    // `decode` follows a byte order mark, such as that of PowerShell's UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
    match malformed || text.contains('\0') {
        true => Err("is not UTF-8; save it as UTF-8"),
        false => Ok(text),
    }
}
