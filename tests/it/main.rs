//! belay as its users meet it, a module per topic. One binary, so that it links once.

mod adapter;
mod cli;
mod config;
mod demo;
mod doctor;
mod files;
mod hazards;
mod hooks;
mod invariants;
mod layers;
mod neovim;
mod permissions;
mod protocol;
mod real_model;
mod sandbox;
mod scheduler;
mod search;
mod secrets;
mod shell;
mod store;
mod subprocess;
mod support;
mod swaps;
mod torture;
mod trust;
mod turns;
