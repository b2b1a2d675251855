//! What the nodes of the eight grammars mean. They share most names, so one table serves all.

use std::path::Path;

use tree_sitter::{Language, Node};

#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    Rust,
    Python,
    TypeScript,
    Tsx,
    JavaScript,
    Go,
    Java,
    C,
    Cpp,
    /// C or C++, by its content.
    Header,
}

impl Grammar {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "rs" => Self::Rust,
            "py" | "pyi" | "pyw" => Self::Python,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "go" => Self::Go,
            "java" => Self::Java,
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "hh" | "hpp" | "hxx" | "h++" | "inl" | "ipp" | "tpp" => {
                Self::Cpp
            }
            "h" => Self::Header,
            _ => return None,
        })
    }

    /// Settles whether a header is C.
    pub fn for_text(self, text: &[u8]) -> Self {
        let only_cpp = |line: &[u8]| {
            let starts = ["class ", "namespace ", "template <", "template<", "public:"];
            let line = line.trim_ascii_start();
            starts.iter().any(|it| line.starts_with(it.as_bytes()))
                || memchr::memmem::find(line, b"std::").is_some()
        };
        match self {
            Self::Header if !text.split(|it| *it == b'\n').any(only_cpp) => Self::C,
            other => other,
        }
    }

    pub fn language(self) -> Language {
        Language::from(match self {
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp | Self::Header => tree_sitter_cpp::LANGUAGE,
        })
    }

    pub fn is_c(self) -> bool {
        matches!(self, Self::C | Self::Cpp | Self::Header)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Function,
    Type,
    Module,
    Macro,
    Constant,
    Variable,
    Field,
    /// A signature without a body.
    Declaration,
    /// Rust's `impl`: it gives a scope, and defines no name.
    Impl,
}

impl Kind {
    /// In the order of the variants.
    pub const ALL: [(Self, &str); 9] = [
        (Self::Function, "function"),
        (Self::Type, "type"),
        (Self::Module, "module"),
        (Self::Macro, "macro"),
        (Self::Constant, "constant"),
        (Self::Variable, "variable"),
        (Self::Field, "field"),
        (Self::Declaration, "declaration"),
        (Self::Impl, "impl"),
    ];
}

/// Comments and literal text, in which a word is no use of a name.
pub fn is_prose(kind: &str) -> bool {
    matches!(
        kind,
        "comment"
            | "line_comment"
            | "block_comment"
            | "string_content"
            | "string_fragment"
            | "multiline_string_fragment"
            | "raw_string_literal"
            | "interpreted_string_literal"
            | "escape_sequence"
            | "char_literal"
            | "regex_pattern"
            | "jsx_text"
            | "system_lib_string"
    )
}

/// Code whose variables are local.
pub fn is_body(kind: &str) -> bool {
    matches!(
        kind,
        "statement_block" | "compound_statement" | "func_literal" | "lambda_expression"
    ) || is_function_value(kind)
}

fn is_function_value(kind: &str) -> bool {
    matches!(
        kind,
        "arrow_function" | "function_expression" | "generator_function"
    )
}

/// What a node of this kind defines, and the field that holds its names.
pub fn defines(node: Node, kind: &str, c: bool, local: bool) -> Option<(Kind, &'static str)> {
    let field = |name| node.child_by_field_name(name);
    let holds_function = |name| field(name).is_some_and(|it| is_function_value(it.kind()));
    Some(match kind {
        // A loop macro looks like a function inside another. One at the margin follows a syntax error.
        "function_definition" if c && local && node.start_position().column > 0 => return None,
        "function_definition" if c => (Kind::Function, "declarator"),
        "function_definition"
        | "function_item"
        | "function_declaration"
        | "function_expression"
        | "generator_function"
        | "generator_function_declaration"
        | "method_definition"
        | "method_declaration"
        | "constructor_declaration" => (Kind::Function, "name"),
        "function_signature_item"
        | "function_signature"
        | "method_signature"
        | "abstract_method_signature"
        | "method_elem" => (Kind::Declaration, "name"),
        "struct_specifier" | "union_specifier" | "enum_specifier" | "class_specifier" => {
            field("body").map(|_| (Kind::Type, "name"))?
        }
        "type_definition" => (Kind::Type, "declarator"),
        "type_alias_statement" => (Kind::Type, "left"),
        "struct_item"
        | "enum_item"
        | "union_item"
        | "trait_item"
        | "type_item"
        | "associated_type"
        | "class"
        | "class_definition"
        | "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "annotation_type_declaration"
        | "type_alias_declaration"
        | "type_spec"
        | "type_alias"
        | "alias_declaration"
        | "concept_definition" => (Kind::Type, "name"),
        "impl_item" => (Kind::Impl, "type"),
        "mod_item" | "namespace_definition" | "internal_module" | "module" => {
            (Kind::Module, "name")
        }
        "macro_definition" | "preproc_def" | "preproc_function_def" => (Kind::Macro, "name"),
        "const_item" | "const_spec" | "enum_variant" | "enumerator" | "enum_constant"
        | "enum_assignment" | "enum_body" => (Kind::Constant, "name"),
        "static_item" => (Kind::Variable, "name"),
        "variable_declarator" | "public_field_definition" if holds_function("value") => {
            (Kind::Function, "name")
        }
        "field_definition" if holds_function("value") => (Kind::Function, "property"),
        "pair" if holds_function("value") => (Kind::Function, "key"),
        "assignment_expression" if holds_function("right") => (Kind::Function, "left"),
        _ if local => return None,
        "field_declaration" if c => (Kind::Field, "declarator"),
        "field_declaration" | "public_field_definition" | "property_signature" => {
            (Kind::Field, "name")
        }
        "field_definition" => (Kind::Field, "property"),
        "declaration" => (Kind::Variable, "declarator"),
        "variable_declarator" | "var_spec" => (Kind::Variable, "name"),
        "assignment" => (Kind::Variable, "left"),
        _ => return None,
    })
}

pub struct Name<'a> {
    pub word: Node<'a>,
    /// As in `Type::word` or `object.word`.
    pub owner: Option<Node<'a>>,
    /// In C, whether it has parameters and is no pointer to a function.
    pub callable: bool,
}

/// What a pattern such as `a, b` or `{a, b: [c]}` binds. Any other node stands for itself.
pub fn bound(node: Node) -> Vec<Node> {
    let (mut found, mut open) = (Vec::new(), vec![node]);
    while let Some(node) = open.pop() {
        match node.kind() {
            "pair_pattern" => open.extend(node.child_by_field_name("value")),
            "assignment_pattern" | "object_assignment_pattern" => {
                open.extend(node.child_by_field_name("left"))
            }
            "pattern_list" | "tuple_pattern" | "list_pattern" | "list_splat_pattern"
            | "object_pattern" | "array_pattern" | "rest_pattern" => {
                let start = open.len();
                open.extend(node.named_children(&mut node.walk()));
                open[start..].reverse();
            }
            _ => found.push(node),
        }
    }
    found
}

/// The identifier inside a declarator, a path or a type.
pub fn name_in(mut node: Node) -> Option<Name> {
    let (mut owner, mut callable) = (None, false);
    loop {
        let field = |name| node.child_by_field_name(name);
        let kind = node.kind();
        node = match kind {
            "qualified_identifier" | "member_expression" => {
                owner = field("scope").or_else(|| field("object"));
                field("name").or_else(|| field("property"))?
            }
            "function_declarator" | "parenthesized_declarator" => {
                callable = kind == "function_declarator";
                field("declarator").or_else(|| node.named_child(0))?
            }
            "scoped_type_identifier" | "template_type" | "template_function" => field("name")?,
            "generic_type" | "reference_type" | "parameter_declaration" => {
                field("type").or_else(|| node.named_child(0))?
            }
            "parameter_list" | "pointer_type" | "type" | "destructor_name" => {
                node.named_child(0)?
            }
            _ if kind.ends_with("_declarator") => {
                field("declarator").or_else(|| node.named_child(0))?
            }
            _ if kind.ends_with("identifier")
                || kind.ends_with("identifier_pattern")
                || kind == "primitive_type" =>
            {
                let word = Some(node).filter(|it| !it.is_missing())?;
                return Some(Name {
                    word,
                    owner,
                    callable,
                });
            }
            _ => return None,
        };
    }
}
