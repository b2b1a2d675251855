//! HTML to Markdown, in bounded time, memory and stack.
//!
//! Parsing and converting cost the square of a page's nesting, and cannot be interrupted. So a dry
//! run, which builds no tree, first finds how much of the page is affordable.

use std::borrow::Cow;
use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use belay_seams::CancellationToken;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Context, Element, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::{Attribute, ParseOpts, QualName, local_name, ns};

use crate::text::one_line;
use crate::thread_time::thread_time;

const MAX_DEPTH: usize = 512;
/// Room for that depth, many times over.
const STACK: usize = 64 << 20;
/// In units of about a byte that is copied.
const MAX_COST: usize = 40_000_000;
const NODE_COST: usize = 40;
/// For work that the dry run does too but cannot count, as on a tag with very many attributes.
const MAX_TIME: Duration = Duration::from_secs(1);
const STRIDE: usize = 256;
const SKIPPED: [&str; 7] = [
    "iframe", "img", "noscript", "script", "style", "svg", "template",
];

pub fn markdown(html: &str, stop: &CancellationToken) -> io::Result<String> {
    let end = affordable(html, stop).ok_or(io::ErrorKind::Interrupted)?;
    let convert = || {
        let options = Options {
            nesting_depth_limit: NestingDepthLimit::Omit(2 * MAX_DEPTH),
            bare_pre_as_code_block: true,
            bullet_list_marker: BulletListMarker::Dash,
            ul_bullet_spacing: 1,
            ol_number_spacing: 1,
            ..Options::default()
        };
        let builder = HtmlToMarkdown::builder().options(options);
        builder
            .skip_tags(SKIPPED.into())
            .add_handler(vec!["sub", "sup"], tagged)
            .add_handler(vec!["table", "thead", "tbody", "tfoot"], rows)
            .add_handler(vec!["tr"], row)
            .build()
            .convert(&html[..end])
    };
    let mut text = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK);
        let converted = thread.spawn_scoped(scope, convert)?.join();
        converted.map_err(|_| io::Error::other("The page could not be converted."))?
    })?;
    if end < html.len() {
        text += "\n\n[The rest of the page is left out: it is nested too deeply, or too complex.]";
    }
    Ok(text)
}

/// Markdown has no other way to keep `2<sup>10</sup>` from reading as 210.
fn tagged(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, element.context);
    let tag = element.tag;
    (!text.is_empty()).then(|| format!("<{tag}>{text}</{tag}>").into())
}

/// The library's own tables need a header, and drop cells where a row mixes `th` and `td`.
fn rows(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let children = element.node.children();
    let parts = children.iter().filter(|it| it.tag_name().is_some());
    let parts = parts.filter_map(|it| handlers.handle(&it, Context::BLOCK));
    let text = String::from_iter(parts.map(|it| it.content));
    Some(match element.tag {
        "table" => format!("\n\n{}\n\n", text.trim_matches('\n')).into(),
        _ => text.into(),
    })
}

fn row(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    // Such a table lays out the page, and its cells do not fit on a line.
    let blocks = ["table", "pre", "h1", "h2", "h3"];
    if (element
        .node
        .find(|it| it.tag_name().is_some_and(|it| blocks.contains(&it))))
    .is_some()
    {
        let cells = element.node.children();
        let cells = cells
            .iter()
            .map(|it| handlers.walk_children_content(&it, Context::BLOCK));
        let cells = cells.filter(|it| !it.trim().is_empty());
        let cells = cells.map(|it| format!("\n{}\n\n", it.trim_matches('\n')));
        return Some(String::from_iter(cells).into());
    }
    let (mut line, mut rule, mut is_header) = (String::new(), String::new(), true);
    for cell in element.node.children().iter() {
        if let Some(tag @ ("td" | "th")) = cell.tag_name() {
            let text = handlers.walk_children_content(&cell, Context::INLINE);
            line += &format!("| {} ", one_line(&text).replace('|', "\\|"));
            rule += "| - ";
            is_header &= tag == "th";
        }
    }
    (!line.is_empty()).then(|| match is_header {
        true => format!("{line}|\n{rule}|\n").into(),
        false => format!("{line}|\n").into(),
    })
}

/// The length of the longest start of `html` that stays within the limits, unless it is stopped.
fn affordable(html: &str, stop: &CancellationToken) -> Option<usize> {
    let (meter, began) = (Meter::default(), thread_time());
    let sink = DryRun(&meter, Node::nameless());
    let mut parser = html5ever::parse_document(sink, ParseOpts::default());
    // Where the last node was made. What follows is not worth a second parse if time runs out.
    let (mut end, mut fruitful) = (0, 0);
    while end < html.len() && !stop.is_cancelled() {
        if thread_time() - began > MAX_TIME {
            return Some(fruitful);
        }
        let (next, cost) = (html.floor_char_boundary(end + STRIDE), meter.cost.get());
        parser.process(html[end..next].into());
        if meter.is_over() {
            break;
        }
        end = next;
        if meter.cost.get() > cost {
            fruitful = end;
        }
    }
    (!stop.is_cancelled()).then_some(end)
}

#[derive(Default)]
struct Meter {
    cost: Cell<usize>,
    deepest: Cell<usize>,
    /// The attributes that repeated `<html>` and `<body>` tags have added.
    merged: Cell<usize>,
}

impl Meter {
    fn is_over(&self) -> bool {
        self.deepest.get() > MAX_DEPTH || self.cost.get() > MAX_COST
    }
}

struct Node {
    name: QualName,
    depth: Cell<usize>,
    children: Cell<usize>,
    /// Its place among its siblings, which a real tree must search for.
    place: Cell<usize>,
}

impl Node {
    fn new(name: QualName) -> Rc<Self> {
        let (depth, children, place) = Default::default();
        Rc::new(Self {
            name,
            depth,
            children,
            place,
        })
    }

    fn nameless() -> Rc<Self> {
        Self::new(QualName::new(None, ns!(), local_name!("")))
    }
}

/// With the document's node.
struct DryRun<'a>(&'a Meter, Rc<Node>);

impl TreeSink for DryRun<'_> {
    type Handle = Rc<Node>;
    type Output = ();
    type ElemName<'a>
        = &'a QualName
    where
        Self: 'a;

    fn append(&self, parent: &Rc<Node>, child: NodeOrText<Rc<Node>>) {
        let (meter, depth) = (self.0, parent.depth.get() + 1);
        // Each level above a line may indent it, and then copies it with that indent.
        let line = depth + depth * depth / 16;
        let cost = match child {
            NodeOrText::AppendNode(node) => {
                node.depth.set(depth);
                node.place.set(parent.children.get());
                parent.children.update(|it| it + 1);
                NODE_COST + line
            }
            NodeOrText::AppendText(text) => line * text.matches('\n').count(),
        };
        meter.cost.update(|it| it + cost);
        meter.deepest.update(|it| it.max(depth));
    }

    /// The parser copies a formatting element, with its attributes, each time that it reopens it.
    fn create_element(
        &self,
        name: QualName,
        attributes: Vec<Attribute>,
        _: ElementFlags,
    ) -> Rc<Node> {
        let size: usize = attributes
            .iter()
            .map(|it| NODE_COST / 2 + it.value.len())
            .sum();
        self.0.cost.update(|it| it + size);
        Node::new(name)
    }

    fn append_based_on_parent_node(
        &self,
        element: &Rc<Node>,
        _: &Rc<Node>,
        child: NodeOrText<Rc<Node>>,
    ) {
        self.append_before_sibling(element, child);
    }

    fn append_before_sibling(&self, sibling: &Rc<Node>, child: NodeOrText<Rc<Node>>) {
        sibling.place.update(|it| it + 1);
        self.0.cost.update(|it| it + sibling.place.get());
        self.append(sibling, child);
    }

    fn remove_from_parent(&self, node: &Rc<Node>) {
        self.0.cost.update(|it| it + node.place.get());
    }

    /// A real tree goes through all earlier ones each time.
    fn add_attrs_if_missing(&self, _: &Rc<Node>, attributes: Vec<Attribute>) {
        let Meter { merged, cost, .. } = self.0;
        merged.update(|it| it + attributes.len());
        cost.update(|it| it + merged.get() * 10 * NODE_COST);
    }

    fn elem_name<'a>(&'a self, node: &'a Rc<Node>) -> &'a QualName {
        &node.name
    }

    fn get_document(&self) -> Rc<Node> {
        self.1.clone()
    }

    fn get_template_contents(&self, template: &Rc<Node>) -> Rc<Node> {
        template.clone()
    }

    fn same_node(&self, one: &Rc<Node>, other: &Rc<Node>) -> bool {
        Rc::ptr_eq(one, other)
    }

    fn create_comment(&self, _: StrTendril) -> Rc<Node> {
        Node::nameless()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Rc<Node> {
        Node::nameless()
    }

    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn reparent_children(&self, _: &Rc<Node>, _: &Rc<Node>) {}
}
