//! The places that compilers, linters and test runners name in their output.

#[derive(Debug, PartialEq)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: u32,
    pub column: Option<u32>,
    pub message: &'a str,
}

/// A longer line is data rather than a message.
const MAX_LINE: usize = 2000;

/// Whether the files exist is for the caller to find out.
pub fn places(output: &str) -> Vec<Place<'_>> {
    let lines = Vec::from_iter(output.lines().filter(|line| line.len() <= MAX_LINE));
    let (mut places, mut heading) = (Vec::<Place>::new(), "");
    // Python names the error after its frames.
    let mut frames = 0;
    for (index, &line) in lines.iter().enumerate() {
        let text = line.trim();
        if let Some(place) = python(text) {
            places.push(place);
            frames += 1;
            continue;
        }
        if !line.starts_with(char::is_whitespace) && !text.is_empty() && !text.starts_with("-->") {
            heading = text;
            places
                .iter_mut()
                .rev()
                .take(std::mem::take(&mut frames))
                .for_each(|frame| frame.message = text);
        }
        if frames == 0
            && let Some(mut place) = named(text)
        {
            if place.message.is_empty() {
                // rustc and Node put the message above, and Rust's panics below.
                let below = lines.get(index + 1).map_or(text, |line| line.trim());
                place.message = if heading == text { below } else { heading };
            }
            places.push(place);
        }
    }
    places
}

/// `File "a.py", line 3, in f`
fn python(text: &str) -> Option<Place<'_>> {
    let (file, rest) = text.strip_prefix("File \"")?.split_once("\", line ")?;
    Some(Place {
        file,
        line: number(rest)?.0,
        column: None,
        message: text,
    })
}

/// The first `file:line[:column]` or `file(line,column)`.
fn named(text: &str) -> Option<Place<'_>> {
    text.match_indices([':', '(']).find_map(|(at, mark)| {
        let (line, rest) = number(&text[at + 1..])?;
        let column = rest
            .strip_prefix(if mark == ":" { ':' } else { ',' })
            .and_then(number);
        let rest = column.map_or(rest, |(_, rest)| rest);
        let file = text[..at].strip_prefix("--> ").unwrap_or(&text[..at]);
        let named = file.contains(char::is_alphabetic) && (mark == ":" || rest.starts_with("):"));
        let message = rest.trim_start_matches([')', ':', ' ', '-']);
        named.then_some(Place {
            file,
            line,
            column: column.map(|(column, _)| column),
            message,
        })
    })
}

impl Place<'_> {
    /// What precedes the line number may be a name with spaces, or end in a name without.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let last = self.file.rsplit([' ', '\t', '(', '\'', '"', '`']).next();
        let last = last.map(|name| name.trim_start_matches("file://"));
        [self.file]
            .into_iter()
            .chain(last.filter(|&name| name != self.file && !name.is_empty()))
    }
}

fn number(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    Some((digits.parse().ok().filter(|&number| number > 0)?, rest))
}

#[cfg(test)]
#[test]
fn the_forms_of_common_tools() {
    for (output, expected) in [
        ("a.c:3:7: error: no x\r\n", "a.c 3 7 error: no x"),
        ("src/a.py:3: E1 bad", "src/a.py 3 0 E1 bad"),
        (
            "error[E1]: no x\n  --> src/a.rs:3:7\n   |",
            "src/a.rs 3 7 error[E1]: no x",
        ),
        (
            "thread 't' (12) panicked at src/a.rs:3:7:\nboom",
            "src/a.rs 3 7 boom",
        ),
        ("a.ts(3,7): error TS1: no x", "a.ts 3 7 error TS1: no x"),
        (
            "Error: boom\n    at f (file:///w/a.js:3:7)",
            "/w/a.js 3 7 Error: boom",
        ),
        (
            "Traceback:\n  File \"a.py\", line 3, in f\n    x[1:2]\nKeyError: 1",
            "a.py 3 0 KeyError: 1",
        ),
        ("12:30:01 f(1,2) a.c:0 a.c:99999999999", ""),
    ] {
        let found = places(output).into_iter().map(|place| {
            let (file, column) = (place.names().last().unwrap(), place.column.unwrap_or(0));
            format!("{file} {} {column} {}", place.line, place.message)
        });
        assert_eq!(String::from_iter(found), expected, "{output}");
    }
}
