//! A fake editor with one buffer, and a model that makes the calls that a test hands it.
//!
//! Like Neovim, it drops an edit for an old version, says `applied: true` whatever it did, and may
//! hold its reports back. Its positions owe nothing to the server's code.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::lsp::{Lsp, events_in, frame, uri};
use super::{Model, Reply, World};

pub struct Editor {
    pub lsp: Lsp,
    pub session: String,
    pub uri: String,
    pub text: String,
    encoding: &'static str,
    version: i64,
    unsent: Vec<Value>,
    /// How many of the messages heard have been dealt with.
    handled: usize,
    calls: Calls,
}

#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<VecDeque<Reply>>>);

pub struct Scene {
    pub world: World,
    pub model: Model,
    calls: Calls,
}

/// What happens next in a turn.
pub enum Next {
    Request(Value),
    /// The turn has ended; this is the text of its call's result.
    Done(String),
    Other,
}

impl Scene {
    pub fn new() -> Self {
        let calls = Calls::default();
        let queue = calls.clone();
        let model =
            Model::respond(move |_| queue.0.lock().pop_front().unwrap_or(Reply::text("Done.")));
        let world = World::new().with_model(&model);
        Self {
            world,
            model,
            calls,
        }
    }

    /// `initialize` adds to, or replaces, the keys of a plain client's parameters.
    pub fn editor(&self, encoding: &'static str, initialize: Value) -> Editor {
        let mut editor = Editor::connect(&self.world, encoding, initialize);
        (editor.session, editor.calls) = (editor.lsp.new_session(), self.calls.clone());
        editor
    }

    /// A plain client with `a.txt` open and clean.
    pub fn with_file(&self, text: &str, initialize: Value) -> Editor {
        self.world.write("a.txt", text);
        let mut editor = self.editor("utf-16", initialize);
        editor.open(&self.world.path("a.txt"), text);
        editor
    }

    /// All that the model has been told in the user's role.
    pub fn told(&self) -> String {
        self.model
            .requests()
            .last()
            .unwrap()
            .texts("user")
            .join("\n")
    }
}

impl Editor {
    /// A client that has no session yet.
    pub fn connect(world: &World, encoding: &'static str, initialize: Value) -> Self {
        let mut params = json!({"rootUri": uri(&world.workspace), "capabilities": {}});
        for (key, value) in initialize.as_object().into_iter().flatten() {
            params[key] = value.clone();
        }
        params["capabilities"]["general"] = json!({"positionEncodings": [encoding]});
        let mut lsp = Lsp::spawn(world);
        let answer = lsp.request("initialize", params);
        assert_eq!(answer["capabilities"]["positionEncoding"], encoding);
        lsp.notify("initialized", json!({}));
        Editor {
            session: String::new(),
            lsp,
            uri: String::new(),
            text: String::new(),
            encoding,
            version: 0,
            unsent: Vec::new(),
            handled: 0,
            calls: Calls::default(),
        }
    }

    pub fn open(&mut self, path: &Path, text: &str) {
        (self.uri, self.text, self.version) = (uri(path), text.into(), 1);
        let item = json!({"uri": self.uri, "languageId": "text", "version": 1, "text": text});
        self.lsp
            .notify("textDocument/didOpen", json!({"textDocument": item}));
        // The server compares the buffer with the disk, which a test may change next.
        self.merge_command();
    }

    pub fn position(&self, byte: usize) -> Value {
        let line = self.text[..byte].rsplit('\n').next().unwrap();
        let character = match self.encoding {
            "utf-8" => line.len(),
            "utf-16" => line.encode_utf16().count(),
            _ => line.chars().count(),
        };
        json!({"line": self.text[..byte].matches('\n').count(), "character": character})
    }

    /// The bytes at which a cursor can be.
    pub fn places(&self) -> Vec<usize> {
        let text = &self.text;
        let inside_ending = |at: usize| text[..at].ends_with('\r') && text[at..].starts_with('\n');
        Vec::from_iter(
            (0..=text.len()).filter(|&at| text.is_char_boundary(at) && !inside_ending(at)),
        )
    }

    fn byte(&self, position: &Value) -> usize {
        let found = self
            .places()
            .into_iter()
            .find(|&at| self.position(at) == *position);
        found.unwrap_or_else(|| panic!("{position} is no place in {:?}", self.text))
    }

    /// Changes the buffer, and does not report it yet.
    pub fn splice(&mut self, bytes: Range<usize>, text: &str) {
        let range = json!({"start": self.position(bytes.start), "end": self.position(bytes.end)});
        self.unsent.push(json!({"range": range, "text": text}));
        self.text.replace_range(bytes, text);
        self.version += 1;
    }

    pub fn report(&mut self) {
        if !self.unsent.is_empty() {
            let document = json!({"uri": self.uri, "version": self.version});
            let changes = std::mem::take(&mut self.unsent);
            let params = json!({"textDocument": document, "contentChanges": changes});
            self.lsp.notify("textDocument/didChange", params);
        }
    }

    pub fn type_after(&mut self, anchor: &str, text: &str) {
        let at = self.text.find(anchor).unwrap() + anchor.len();
        self.splice(at..at, text);
        self.report();
    }

    pub fn set_text(&mut self, text: &str) {
        self.splice(0..self.text.len(), text);
        self.report();
    }

    pub fn save(&mut self) {
        std::fs::write(self.uri.strip_prefix("file://").unwrap(), &self.text).unwrap();
        self.report();
        let params = json!({"textDocument": {"uri": self.uri}});
        self.lsp.notify("textDocument/didSave", params);
    }

    /// Applies a `workspace/applyEdit` if it is for this version.
    pub fn apply(&mut self, request: &Value) {
        let change = &request["params"]["edit"]["documentChanges"][0];
        assert_eq!(change["textDocument"]["uri"], self.uri);
        if change["textDocument"]["version"]
            .as_i64()
            .is_none_or(|version| version == self.version)
        {
            for edit in change["edits"].as_array().unwrap().iter().rev() {
                let [start, end] = ["start", "end"].map(|side| self.byte(&edit["range"][side]));
                self.splice(start..end, edit["newText"].as_str().unwrap());
            }
        }
    }

    pub fn answer(&mut self, request: &Value) {
        let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": {"applied": true}});
        self.lsp.write(&frame(answer.to_string()));
    }

    /// Does what a request asks.
    pub fn obey(&mut self, request: &Value) {
        match request["method"].as_str().unwrap() {
            "agent/saveDocument" => self.save(),
            _ => self.apply(request),
        }
        self.answer(request);
        self.report();
    }

    /// Starts a turn that makes one call.
    pub fn start(&mut self, tool: &str, arguments: Value) {
        self.calls.0.lock().push_back(Reply::call(tool, arguments));
        self.lsp.say("followUp", &self.session, "Go.");
    }

    pub fn hear(&mut self) -> Value {
        self.handled += 1;
        self.lsp.nth(self.handled - 1)
    }

    pub fn next(&mut self) -> Next {
        let message = self.hear();
        if let Some("workspace/applyEdit" | "agent/saveDocument") = message["method"].as_str() {
            return Next::Request(message);
        }
        if !events_in(&message, &self.session)
            .iter()
            .any(|event| event["type"] == "turn/end")
        {
            return Next::Other;
        }
        let events = self.lsp.events(&self.session);
        let result = events.iter().rfind(|event| event["type"] == "tool/result");
        Next::Done(result.unwrap()["data"]["text"].as_str().unwrap().into())
    }

    /// Waits for a request, and leaves it to the test.
    pub fn request(&mut self) -> Value {
        loop {
            match self.next() {
                Next::Request(request) => return request,
                Next::Done(result) => panic!("no request came, only {result}"),
                Next::Other => {}
            }
        }
    }

    /// Obeys until the turn ends.
    pub fn finish(&mut self) -> String {
        loop {
            match self.next() {
                Next::Request(request) => self.obey(&request),
                Next::Done(result) => return result,
                Next::Other => {}
            }
        }
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.start(tool, arguments);
        self.finish()
    }

    /// The merging action's command, if it is on offer.
    pub fn merge_command(&mut self) -> Option<Value> {
        let range = json!({"start": self.position(0), "end": self.position(0)});
        let params = json!({"textDocument": {"uri": self.uri}, "range": range, "context": {"diagnostics": []}});
        let actions = self.lsp.request("textDocument/codeAction", params);
        let mut commands = actions
            .as_array()
            .unwrap()
            .iter()
            .map(|action| &action["command"]);
        commands
            .find(|command| command["command"] == "belay.mergeFromDisk")
            .cloned()
    }

    pub fn merge(&mut self) {
        let command = self.merge_command().expect("a merge is on offer");
        self.lsp.request("workspace/executeCommand", command);
        let request = self.request();
        self.obey(&request);
    }

    /// The message of the buffer's stale diagnostic, once the server has caught up.
    pub fn stale(&mut self) -> Option<String> {
        self.merge_command();
        let published = self.lsp.heard.iter().rfind(|message| {
            message["method"] == "textDocument/publishDiagnostics"
                && message["params"]["uri"] == self.uri
        })?;
        let diagnostics = published["params"]["diagnostics"].as_array()?;
        let stale = diagnostics.iter().find(|it| it["code"] == "stale")?;
        stale["message"].as_str().map(String::from)
    }
}

pub fn edit(old: &str, new: &str) -> Value {
    json!({"path": "a.txt", "old_string": old, "new_string": new})
}
