//! belay as its users meet it, a module per topic. One binary, so that it links once.

mod hazards;
mod neovim;
mod protocol;
mod support;
mod sandbox;
mod shell;
