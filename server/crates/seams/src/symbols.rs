//! Where names are defined and used. The index lives beside the files, so a query is plain data.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::FsResult;

seam!(dyn SymbolIndex => "symbol-index");

#[async_trait]
pub trait SymbolIndex: Send + Sync {
    /// Answers for the files as they are now. Dropping the future ends the query.
    async fn find(&self, query: SymbolQuery) -> FsResult<Symbols>;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SymbolQuery {
    /// One identifier.
    pub name: String,
    /// The identifier before it, as in `Type::name` or `object.name`. May be empty.
    pub qualifier: String,
    /// A resolved folder of the workspace, or any file that is among the `overlays`.
    pub root: PathBuf,
    /// Files and folders to keep out of the index.
    pub exclude: Vec<PathBuf>,
    /// Content that stands in for the disk's.
    pub overlays: BTreeMap<PathBuf, Vec<u8>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Symbols {
    pub definitions: Sites,
    pub calls: Sites,
    /// Other uses in code, such as a type in a signature or a function passed as a value.
    pub references: Sites,
    /// Why the answer may be incomplete, or wider than the question.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sites {
    pub items: Vec<Site>,
    /// Whether a limit left some out.
    pub more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub path: PathBuf,
    /// Counts from 1.
    pub line: usize,
    /// What is defined here, or the definition around a use. May be empty.
    pub context: String,
    pub text: String,
}
