//! What is new in a checker's output, although lines have moved and timings differ.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

/// Positions, the margins of quoted source, durations, addresses and thread numbers.
static UNSTEADY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m):\d+|\bline \d+|\(\d+(,\d+)?\) ?:|' \(\d+\)|^\s*\d*\s*\||\b(\d+m )?\d+(\.\d+)? ?(ms|s|sec|seconds)\b|0x[0-9a-f]{6,}";
    Regex::new(pattern).expect("the pattern is valid")
});

/// An indented line that names a place and says something about it, as pyright and ESLint print them.
static PLACED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s+\S*\w:\d+(:\d+)?[: ]+\S*\s*[[:alpha:]]").expect("the pattern is valid")
});

/// What stays the same of a finding while it is the same finding.
pub fn essence(text: &str) -> String {
    crate::text::one_line(&UNSTEADY.replace_all(text, ""))
}

/// Cuts output into findings: each is a line, and the indented or quoted lines below it.
pub fn findings(output: &str) -> Vec<String> {
    let (mut findings, mut open) = (Vec::<String>::new(), false);
    for line in output.lines().map(str::trim_end) {
        let quoted = line
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .starts_with(" |");
        let indented = line.starts_with(char::is_whitespace) && !PLACED.is_match(line);
        match findings.last_mut() {
            _ if line.is_empty() => {}
            Some(last) if open && (quoted || indented || line.starts_with("...")) => {
                last.extend(["\n", line])
            }
            _ => findings.push(line.into()),
        }
        open = !line.is_empty();
    }
    findings
}

/// The items of `now` that `before` does not account for. Of several that are alike, those that
/// are exactly as before are taken to be the old ones.
pub fn fresh<'a, T>(before: &[T], now: &'a [T], text: impl Fn(&T) -> String) -> Vec<&'a T> {
    let (mut old, mut new) = (Vec::from_iter(before), Vec::from_iter(now));
    for exact in [true, false] {
        let key = |it: &T| if exact { text(it) } else { essence(&text(it)) };
        let mut unmatched = HashMap::<_, Vec<_>>::new();
        for item in old {
            unmatched.entry(key(item)).or_default().push(item);
        }
        new.retain(|it| unmatched.get_mut(&key(it)).and_then(Vec::pop).is_none());
        old = unmatched.into_values().flatten().collect();
    }
    new
}

/// The lines as the model is shown them.
pub fn cut_lines(text: &str) -> impl Iterator<Item = &str> {
    const MAX_LINE: usize = 500;
    text.lines()
        .map(|line| &line[..line.floor_char_boundary(MAX_LINE)])
}

/// At most about `limit` bytes of whole lines: mostly the first, as compilers put the cause there,
/// and the last, as test runners sum up there. `rest` says how to see the others.
pub fn bounded(text: &str, limit: usize, rest: &str) -> String {
    let lines = Vec::from_iter(cut_lines(text));
    let fitting = |lines: &mut dyn Iterator<Item = &&str>, mut room: usize| {
        lines
            .take_while(|line| {
                room.checked_sub(line.len() + 1)
                    .map(|left| room = left)
                    .is_some()
            })
            .count()
    };
    let head = fitting(&mut lines.iter(), limit * 3 / 4);
    let tail = lines.len() - fitting(&mut lines[head..].iter().rev(), limit / 4);
    let gap = (head < tail).then(|| format!("[{} more lines; {rest}]", tail - head));
    [&lines[..head], gap.as_deref().as_slice(), &lines[tail..]]
        .concat()
        .join("\n")
}

#[cfg(test)]
#[test]
fn only_what_was_not_there_is_fresh() {
    let rustc = |line: u32, name: &str| {
        let margin = " ".repeat(line.to_string().len());
        format!(
            "error: no `{name}`\n{margin}--> a.rs:{line}:5\n{margin} |\n{line} |     {name}\n{margin} |     ^\n\n"
        )
    };
    for (before, now, new) in [
        (rustc(9, "a"), rustc(10, "a"), ""),
        (
            rustc(9, "a"),
            rustc(10, "a") + &rustc(12, "b"),
            rustc(12, "b").trim(),
        ),
        (
            rustc(9, "a"),
            rustc(2, "a") + &rustc(9, "a"),
            rustc(2, "a").trim(),
        ),
        ("got Some(1)".into(), "got Some(2)".into(), "got Some(2)"),
        ("1 failed in 0.12s".into(), "1 failed in 3.40s".into(), ""),
        (
            "E assert 1 == 2".into(),
            "E assert 3 == 2".into(),
            "E assert 3 == 2",
        ),
        (
            "a.ts(1,2): error X".into(),
            "a.ts(7,2): error X\r\n".into(),
            "",
        ),
        (
            "a.py\n  a.py:1:1 - error: x".into(),
            "a.py\n  a.py:2:1 - error: x\n  a.py:3:1 - error: y\n    why".into(),
            "  a.py:3:1 - error: y\n    why",
        ),
    ] {
        let (before, now) = (findings(&before), findings(&now));
        let found = Vec::from_iter(fresh(&before, &now, String::clone).into_iter().cloned());
        assert_eq!(found.join("\n"), new);
    }
}
