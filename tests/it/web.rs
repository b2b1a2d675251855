//! `web_fetch` and `web_search`, against the test's own servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use belay_plugins::web::{Endpoint, is_public};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Host, Url};

use crate::instructions::turn;
use crate::support::lsp::{Lsp, events_in};
use crate::support::{Model, Reply, World};

struct Site {
    port: u16,
    /// The head of each request.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `answer` gets the path. With an empty answer the server waits for the client to hang up.
    fn start(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, heard) = (
            listener.local_addr().unwrap().port(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let site = Self {
            port,
            heard: heard.clone(),
        };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let answer = answer(head.split(' ').nth(1).unwrap_or_default());
                heard.lock().push(head);
                match answer.is_empty() {
                    true => _ = stream.read(&mut [0]),
                    false => _ = stream.write_all(&answer),
                }
            }
        });
        site
    }

    fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn fetch(&self, path: &str) -> (&'static str, Value) {
        fetch(format!("http://{}{path}", self.host()))
    }
}

fn fetch(url: String) -> (&'static str, Value) {
    ("web_fetch", json!({"url": url}))
}

fn ok(kind: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.0 200 OK\r\ncontent-type: {kind}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

fn moved(to: &str) -> Vec<u8> {
    format!("HTTP/1.0 302 Found\r\nlocation: {to}\r\n\r\n").into()
}

fn world(allowed: &[String], more: &str) -> World {
    let world = World::new();
    world.config(&format!(
        "[web]\nfetch = true\nallow_private = {allowed:?}\n{more}"
    ));
    world
}

/// Makes the calls in one step, and looks for a text in each result.
#[track_caller]
fn check(world: &World, cases: &[((&str, Value), &str)]) {
    let calls = Reply::calls(cases.iter().map(|case| case.0.clone()));
    let results = world.turn(&["--approve", "all"], [calls]);
    assert_eq!(results.len(), cases.len());
    for (result, (call, expected)) in results.iter().zip(cases) {
        assert!(
            result.text.contains(expected),
            "{call:?}: {:.500}",
            result.text
        );
    }
}

/// Nothing is connected to here.
#[test]
fn the_address_rule() {
    let private = "0.0.0.0 0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.1 2130706433 0x7f.1 \
        0177.0.0.1 0x7F000001 127.0.0.1. %31%32%37.0.0.1 １２７.０.０.１ 169.254.1.1 172.16.0.1 172.31.255.255 \
        192.0.0.8 192.0.2.1 192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::10.0.0.1] \
        [::ffff:127.0.0.1] [::ffff:a00:1] [::ffff:0:a00:1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [100::1] \
        [2001::1] [2001:db8::1] [2002:a00:1::1] [2600::5efe:10.0.0.1] [3fff::1] [fc00::1] [fd00::1] \
        [fe80::1] [fec0::1] [ff02::1]";
    let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
        223.255.255.255 0x8080808 [::ffff:8.8.8.8] [64:ff9b::8.8.8.8] [2001:200::1] [2606:4700::1]";
    for (hosts, expected) in [(private, false), (public, true)] {
        for host in hosts.split(' ') {
            let address = match Url::parse(&format!("http://{host}/")).unwrap().host() {
                Some(Host::Ipv4(address)) => address.into(),
                Some(Host::Ipv6(address)) => address.into(),
                other => panic!("{host} is {other:?}"),
            };
            assert_eq!(is_public(address), expected, "{host}");
        }
    }
    let listed = |text: &str| Endpoint::try_from(text.to_owned()).ok();
    let of = |url| Some(Endpoint::of(&Url::parse(url).unwrap()));
    assert_eq!(listed("LocalHost:80"), of("http://localhost/a"));
    assert_eq!(listed("[0::1]:443"), of("https://[::1]"));
    assert_eq!(
        ["localhost", "http://a:1", "*:1", "[::1]"].map(listed),
        [None, None, None, None]
    );
}

#[test]
fn the_web_is_off_by_default() {
    let (site, world) = (Site::start(|_| ok("text/plain", "x")), World::new());
    world.config(&format!("web.allow_private = [{:?}]", site.host()));
    let calls = Reply::calls([site.fetch("/"), ("web_search", json!({"query": "x"}))]);
    let (requests, _) = turn(&world, &["Go.", "--approve", "all"], [calls]);
    assert!(!requests[0].body.contains("web_"));
    assert!(
        world
            .results()
            .iter()
            .all(|it| it.text.starts_with("TOOL_NOT_FOUND"))
    );
    assert!(site.heard.lock().is_empty());
}

#[test]
fn pages_become_text_within_limits() {
    let many = |before: &str, after: &str| {
        String::from_iter((0..300_000).map(|n| format!("{before}{n}{after}")))
    };
    let site = Site::start(move |path| match path {
        "/page" => ok(
            "text/html",
            "<style>a{}</style><h1>Top</h1><script>x()</script><p>A <a href=/b>link</a>",
        ),
        "/table" => ok(
            "text/html",
            "<table>\n<tr><td>a|b</td> <td>2<sup>10</sup>\n<tr><td><p>1<td>2</table>\
             <table><thead><tr><th>k<th>v<tbody><tr><th>x<td>y</table>\
             <table><tr><td><h1>Top</h1><table><tr><td>c<td>d</table></table>",
        ),
        "/gzip" => ok("text/html\r\ncontent-encoding: gzip", b"\x1f\x8b\x08\0"),
        "/latin" => ok("Text/Plain; charset=\"ISO-8859-1\"", b"caf\xe9 <b>"),
        "/json" => ok("application/json", r#"{"a": "<b>"}"#),
        "/image" => ok("image/png", b"\x89PNG\0\0"),
        "/huge" => ok("text/plain", vec![b'a'; 6 << 20]),
        "/deep" => ok(
            "text/html",
            format!("<p>Start</p>{}", "<div><b>".repeat(500_000)),
        ),
        "/lists" => ok(
            "text/html",
            format!("<p>Start</p>{}", "<ul><li>a".repeat(100_000)),
        ),
        "/attributes" => ok(
            "text/html",
            format!("<p>Start</p><p {}>End", many("a", " ")),
        ),
        "/bodies" => ok(
            "text/html",
            format!("<p>Start</p>{}End", many("<body a", ">")),
        ),
        "/nested" => ok("text/html", format!("{}Inside", "<div>".repeat(400))),
        "/old" => moved("json"),
        "/loop" => moved("/loop"),
        "/file" => moved("file:///nothing"),
        _ => b"HTTP/1.0 404 Not Found\r\n\r\n".into(),
    });
    let slow = Site::start(|_| Vec::new());
    check(
        &world(&[slow.host()], "timeout_ms = 50"),
        &[(slow.fetch("/"), "TOOL_TIMEOUT")],
    );
    let cases = [
        (site.fetch("/page"), "/page\n\n# Top\n\nA [link](/b)"),
        (
            site.fetch("/table"),
            "| a\\|b | 2<sup>10</sup> |\n| 1 | 2 |\n\n| k | v |\n| - | - |\n| x | y |\n\n# Top\n\n| c | d |",
        ),
        (site.fetch("/gzip"), "content encoding: gzip"),
        (site.fetch("/latin"), "café <b>"),
        (site.fetch("/old"), "/json\n\n{\"a\": \"<b>\"}"),
        (site.fetch("/image"), "not text (content type: image/png)"),
        (site.fetch("/huge"), "over the limit of 5 MiB"),
        (
            site.fetch("/deep"),
            "Start\n\n[The rest of the page is left out",
        ),
        (site.fetch("/lists"), "Start\n\n- a"),
        (site.fetch("/attributes"), "Start\n\n[The rest of the page"),
        (site.fetch("/bodies"), "Start\n\n[The rest of the page"),
        (site.fetch("/nested"), "Inside"),
        (site.fetch("/loop"), "more than 5 times"),
        (site.fetch("/file"), "Only http and https"),
        (site.fetch("/gone"), "404 Not Found"),
        (fetch(format!("http://a@{}/", site.host())), "user name"),
        (fetch("no url".into()), "Give a whole URL"),
    ];
    check(&world(&[site.host()], ""), &cases);
}

#[test]
fn the_parts_of_a_long_page_join_up() {
    let page = String::from_iter((0..5000).map(|n| format!("line {n} 内容\n")));
    let served = page.clone();
    let site = Site::start(move |_| ok("text/plain", &served));
    let url = format!("http://{}/", site.host());
    let model = Model::respond(move |request| {
        let offset = match request
            .texts("tool")
            .last()
            .map(|it| it.rsplit_once("offset "))
        {
            None => 0,
            Some(Some((_, rest))) => rest.split(',').next().unwrap().parse().unwrap(),
            Some(None) => return Reply::text("Done."),
        };
        Reply::call("web_fetch", json!({"url": url, "offset": offset}))
    });
    let world = world(&[site.host()], "").with_model(&model);
    world.run(&["run", "Go.", "--approve", "all"]).ok();
    let results = world.results();
    let parts = results
        .iter()
        .map(|it| it.text.split_once("\n\n").unwrap().1);
    let joined = String::from_iter(parts.map(|it| it.split("\n[Go on").next().unwrap()));
    assert!(results.len() > 2 && joined == page);
    assert_eq!(site.heard.lock().len(), 1);
}

#[test]
fn a_private_address_is_reached_only_if_it_is_listed() {
    let closed = Site::start(|_| ok("text/plain", "closed"));
    let (port, target) = (closed.port, format!("http://{}/", closed.host()));
    let open = Site::start(move |path| match path {
        "/away" => moved(&target),
        _ => ok("text/plain", "open"),
    });
    let by_name = format!("localhost:{}", open.port);
    let world = world(
        &[open.host(), by_name.clone()],
        "[permissions]\nmode = 'full'",
    );
    // A proxy would make a lookup of its own.
    let world = world.with_env("HTTP_PROXY", format!("http://{}", closed.host()));
    let refused = "has a private address";
    let cases = [
        (closed.fetch("/"), refused),
        (fetch(format!("http://localhost:{port}/")), refused),
        (open.fetch("/away"), refused),
        (fetch(format!("http://{by_name}/")), "\n\nopen"),
    ];
    check(&world, &cases);
    assert!(closed.heard.lock().is_empty());
}

#[test]
fn each_host_needs_its_own_approval() {
    let other = Site::start(|_| ok("text/plain", "other"));
    let target = format!("http://{}/", other.host());
    let site = Site::start(move |_| moved(&target));
    let calls = [
        site.fetch("/1"),
        site.fetch("/2"),
        site.fetch("/3"),
        other.fetch("/"),
        other.fetch("/"),
    ];
    let model = Model::script([Reply::calls(calls), Reply::text("Done.")]);
    let world = world(
        &[site.host(), other.host()],
        "[permissions]\nmode = 'read-only'",
    )
    .with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    let mut after = 0;
    for (host, decision) in [
        (&site, "once"),
        (&site, "session"),
        (&other, "reject"),
        (&other, "always"),
    ] {
        let is_next =
            |it: &&Value| it["type"] == "approval/asked" && it["seq"].as_u64() > Some(after);
        let asked = lsp.find("a question", |it| {
            events_in(it, &session).iter().find(is_next).cloned()
        });
        assert_eq!(
            asked["data"]["rules"],
            json!([format!("host {}", host.host())])
        );
        assert!(other.heard.lock().is_empty());
        after = asked["seq"].as_u64().unwrap();
        lsp.request(
            "agent/decide",
            json!({"sessionId": session, "id": after, "decision": decision}),
        );
    }
    lsp.event(&session, "turn/end");
    assert!(
        world.results()[2]
            .text
            .ends_with(&format!("fetch http://{}/", other.host()))
    );
    let later = world.turn(&[], [Reply::calls([site.fetch("/"), other.fetch("/")])]);
    assert!(later[0].text.starts_with("TOOL_DENIED") && later[1].text.ends_with("other"));
    assert_eq!((site.heard.lock().len(), other.heard.lock().len()), (3, 2));
}

#[test]
fn both_engines_give_results_and_the_key_stays_hidden() {
    const KEY: &str = "brave-key-0123456789abcdef";
    let site = Site::start(|path| {
        let hits =
            |key: &str| json!([{"title": "A\ntitle", "url": "https://example.org/", key: KEY}]);
        let answer = match path {
            "/search?q=a%26b+c&format=json" => json!({"results": hits("content")}),
            "/search?q=a%26b+c&text_decorations=false" => {
                json!({"web": {"results": hits("description")}})
            }
            _ if path.contains("q=long") => {
                let hits = json!([{"title": format!("{} {KEY}", "x".repeat(180)), "url": ""}]);
                json!({"results": hits, "web": {"results": hits}})
            }
            _ if path.contains("q=none") => json!({"query": "none"}),
            _ => return ok("text/html", "<p>Log in"),
        };
        ok("application/json", answer.to_string())
    });
    let search = |query| ("web_search", json!({"query": query}));
    for engine in ["searxng", "brave"] {
        let config = format!(
            "search = '{engine}'\nsearch_url = 'http://{}/'",
            site.host()
        );
        let world = world(&[site.host()], &config).with_env("BRAVE_API_KEY", KEY);
        let cases = [
            (search("a&b c"), "A title\nhttps://example.org/\n"),
            (search("long"), "x [masked"),
            (search("none"), "No results."),
            (search("other"), "no search results in JSON"),
            (
                ("bash", json!({"command": "echo \"<$BRAVE_API_KEY>\""})),
                "<>",
            ),
        ];
        check(&world, &cases);
        assert!(!world.run(&["log", "last", "--json"]).ok().contains(KEY));
        let heard = std::mem::take(&mut *site.heard.lock());
        assert_eq!(
            heard[0].contains(&format!("x-subscription-token: {KEY}")),
            engine == "brave"
        );
    }
    let stderr = World::new()
        .run(&["config", "--set", "web.search=searxng"])
        .fails(2);
    assert!(stderr.contains("web.search_url"), "{stderr}");
}
