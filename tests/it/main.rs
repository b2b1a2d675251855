//! belay as its users meet it, a module per topic. One binary, so that it links once.

mod cli;
mod config;
mod demo;
mod files;
mod hazards;
mod neovim;
mod protocol;
mod sandbox;
mod search;
mod shell;
mod support;
