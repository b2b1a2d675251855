//! Gives each loop a place in stack traces. QuickJS records none for the head of a loop, so one that
//! is interrupted there would be blamed on some earlier line. A thrown value that is no `Error` has no
//! trace at all, so each `throw` tells `prelude.js` its line.

use tree_sitter::Node;

use crate::syntax;

/// A statement that does nothing, and whose place is recorded.
const MARK: &str = ";NaN;";
const MAX_BYTES: usize = 64 << 10;

/// The same program on the same lines. One that does not parse is left for QuickJS to refuse.
pub fn marked(mut program: String) -> String {
    for (at, mark) in marks(&program).unwrap_or_default().into_iter().rev() {
        program.insert_str(at, &mark);
    }
    program
}

/// What to insert where, in order.
fn marks(program: &str) -> Option<Vec<(usize, String)>> {
    let words = ["for", "while", "throw"];
    if program.len() > MAX_BYTES || !words.iter().any(|it| program.contains(it)) {
        return None;
    }
    let tree = syntax::parse(&tree_sitter_javascript::LANGUAGE.into(), program.as_bytes());
    let tree = tree.ok().filter(|it| !it.root_node().has_error())?;
    let (mut marks, mut nodes, mut cursor) = (Vec::new(), vec![tree.root_node()], tree.walk());
    while let Some(node) = nodes.pop() {
        // Elsewhere, as after `else`, there is room for one statement only.
        let is_list = ["statement_block", "switch_case", "switch_default"].contains(&node.kind());
        for child in node.named_children(&mut cursor) {
            if is_list && is_loop(child) {
                marks.push((child.start_byte(), MARK.to_owned()));
            } else if node.kind() == "throw_statement" && !child.is_extra() {
                let line = child.start_position().row + 1;
                marks.push((child.start_byte(), format!(" __throwing({line}, (")));
                marks.push((child.end_byte(), "))".into()));
            }
            nodes.push(child);
        }
    }
    marks.sort_unstable();
    Some(marks)
}

fn is_loop(node: Node<'_>) -> bool {
    let kinds = [
        "for_statement",
        "for_in_statement",
        "while_statement",
        "do_statement",
        "labeled_statement",
    ];
    kinds.contains(&node.kind())
}
