//! `belay models`: the catalogue, and what each model needs before it can be used.

use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::View;
use belay_seams::{Listed, Model};
use serde_json::{Value, json};

use crate::render::{Screen, style};

pub fn models(view: &View, json: bool) -> Result<ExitCode> {
    let models = view.get::<dyn Model>()?.catalogue();
    let mut screen = Screen::stdout();
    if json {
        for model in &models {
            screen.json(&as_json(model));
        }
        return screen.finish();
    }
    let names = models.iter().map(|model| model.name.chars().count());
    let width = names.max().unwrap_or(0);
    let row = |[name, window, output, input, cached, answer]: [&str; 6]| {
        format!("{name:width$} {window:>8} {output:>7} {input:>6} {cached:>8} {answer:>6}  ")
    };
    let head = row(["model", "window", "output", "$ in", "$ cached", "$ out"]);
    screen.line(&[(style::BOLD, head.trim_end())]);
    for model in &models {
        let (info, prices) = (model.info, model.info.prices);
        let cells = row([
            &model.name,
            &cell(info.context_window),
            &cell(info.max_output),
            &cell(prices.map(|prices| prices.input)),
            &cell(prices.and_then(|prices| prices.cached)),
            &cell(prices.map(|prices| prices.output)),
        ]);
        let (tone, state) = match (&model.needs, model.default) {
            (Some(variable), _) => (style::DIM, format!("needs {variable}")),
            (None, true) => (style::GOOD, "default".into()),
            (None, false) => (style::PLAIN, "ready".into()),
        };
        screen.line(&[(style::PLAIN, &cells), (tone, &state)]);
    }
    screen.line(&[(style::DIM, FOOT)]);
    screen.finish()
}

const FOOT: &str = "Prices are for a million tokens. Any other model is PROVIDER/NAME, \
    also with ollama, llama.cpp or vllm.";

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

fn as_json(model: &Listed) -> Value {
    json!({
        "name": model.name,
        "contextWindow": model.info.context_window,
        "maxOutput": model.info.max_output,
        "prices": model.info.prices,
        "images": model.images,
        "default": model.default,
        "needs": model.needs,
    })
}
