"""The cases of `wide.py` for the inbox, the optional tools, ACP and the commands that set up."""

from __future__ import annotations

import html
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fixtures
from editor import events
from model import Call, Json, Text
from stopwatch import Editor, Stopwatch
from trial import DONE, Failed

HERE = Path(__file__).resolve().parent
SCRIPT = """
const { paths } = await tools.glob({ pattern: "src/*.c" });
const files = await Promise.all(paths.map((path) => tools.read({ path })));
return files.filter((it) => it.text.includes("mutex_lock")).length;"""


def items(watch: Stopwatch, tree: Path, count: int) -> None:
    """That many source files and skills, and a page with a section for each."""
    texts = fixtures.c_files(tree, count)
    (watch.work / "src").mkdir()
    for n, text in enumerate(texts):
        (watch.work / f"src/{n}.c").write_text(text)
        (skill := watch.work / f".agents/skills/skill-{n}").mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\ndescription: How to do {n}.\n---\n{text[:2000]}")
    parts = (f"<h2>{n}</h2><pre>{html.escape(it[:2000])}</pre>" for n, it in enumerate(texts))
    (watch.work / "page.html").write_text("".join(parts))
    for n in range(count // 10):
        (watch.work / f"{n}.txt").write_text(f"marker\n{texts[n]}")


@contextmanager
def web(page: bytes, results: int) -> Iterator[str]:
    """A site and a SearXNG on a free loopback port."""
    hits = [{"url": f"https://example.com/{n}", "title": "A page"} for n in range(results)]
    found = json.dumps({"results": hits}).encode()

    class Site(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            kind, body = ("text/html", page) if self.path == "/" else ("application/json", found)
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def first(editor: Editor, kind: str) -> Json:
    message = editor.until(lambda it: any(event["type"] == kind for event in events(it)))
    return next(event for event in events(message) if event["type"] == kind)


def with_tools(watch: Stopwatch, count: int) -> None:
    with web((watch.work / "page.html").read_bytes(), count) as host:
        small_server = (HERE.parent / "it/language_servers/server.py").read_text()
        (watch.work / "server.py").write_text(small_server)
        with (watch.agent.home / "belay/config.toml").open("a") as config:
            config.write(f"""
                tools.presentation = "both"
                code-mode.calls = {count + 1}
                web.fetch = true
                web.search = "searxng"
                web.search_url = "http://{host}"
                web.allow_private = ["{host}"]
                mcp.servers.db.command = "{sys.executable}"
                mcp.servers.db.args = ["{HERE}/many_tools.py", "{count}"]
                lsp.servers.small.command = "python3"
                lsp.servers.small.args = ["server.py", "well"]
                lsp.servers.small.extensions = ["txt"]
            """)
        watch.command("run", "run", "Hello.")
        with watch.serving() as editor:
            session = editor.new_session()
            watch.turn("the first turn, starting an MCP server", "Hello.")
            watch.turn("a later turn", "Hello.")
            watch.method("listCommands", **session)
            watch.tool("skill", name="skill-7")
            watch.tool("mcp_search", query="table_7")
            watch.tool("mcp__db__table_7", query="x")
            watch.tool("web_fetch", url=f"http://{host}/")
            watch.tool("web_search", query="mutex")
            watch.tool("run_code", ", reading every file", code=SCRIPT)
            place = {"path": "0.txt", "line": 1, "symbol": "marker"}
            watch.tool("lsp", ", starting its server", action="hover", **place)
            watch.tool("lsp", action="hover", **place)
            watch.tool("lsp", ", a rename", action="rename", new_name="other", **place)
            watch.tool("ask_user", question="Which?", choices=["This", "That"])
            plan = Call("submit_plan", {"plan": "1. Do a step.\n" * count})
            watch.turn("`submit_plan`", "/plan Think.", plan)


def with_an_inbox(watch: Stopwatch, count: int) -> None:
    with watch.serving() as editor:
        session = editor.new_session()
        at = {"line": 0, "character": 0}
        fault = {"range": {"start": at, "end": at}, "severity": 1}
        with watch.timing("`agent/diagnostics`, for each file"):
            for n in range(count):
                faults = [{**fault, "message": f"fault {it}"} for it in range(10)]
                uri = (watch.work / f"src/{n}.c").as_uri()
                editor.request("agent/diagnostics", {"uri": uri, "diagnostics": faults})
        watch.model.load([Text(["Wait."], stall=True)])
        editor.say("Go.")
        first(editor, "assistant/chunk")
        with watch.timing("`agent/steer`, for each"):
            for n in range(count):
                editor.request("agent/steer", {**session, "text": f"Mind {n}."})
        queued = watch.method("status", **session)["queued"]
        with watch.timing("`agent/editQueued`, for each"):
            for message in queued:
                editor.request("agent/editQueued", {**session, "id": message["id"], "text": "No."})
        with watch.timing("`agent/cancel`"):
            editor.send(method="agent/cancel", params=session)
            first(editor, "turn/end")
        watch.turn("a turn that takes them all", "Go on.")
        watch.slash("/mode ask")
        watch.model.load([Call("write", {"path": "new.c", "content": "int a;\n" * count}), DONE])
        editor.say("Write.")
        asked = first(editor, "approval/asked")
        with watch.timing("`agent/decide`, to the turn's end"):
            decision = {**session, "id": asked["seq"], "decision": "always"}
            editor.send(method="agent/decide", params=decision)
            editor.finish()


def setting_up(watch: Stopwatch, _: int) -> None:
    (watch.work / ".belay").mkdir()
    for line in ["config", "models", "rules", "trust --revoke", "completions bash", "man pages"]:
        watch.command(line.split()[0], *line.split())
    watch.command("setup", "setup", "neovim", "--yes")
    watch.command("plugin new", "plugin", "new", "sample")
    plugin = next(watch.root.rglob("plugin.toml")).parent
    (watch.work / "src").rename(plugin / "data")
    watch.command("plugin install", "plugin", "install", "--yes", str(plugin))
    watch.command("plugin list", "plugin", "list")
    watch.command("run", "run", "Hello.")
    for action in ["disable", "enable", "remove"]:
        watch.command(f"plugin {action}", "plugin", action, "sample")


def over_acp(watch: Stopwatch, _: int) -> None:
    pipe, argv = subprocess.PIPE, [watch.agent.program, "acp"]
    with subprocess.Popen(argv, cwd=watch.work, env=watch.env, stdin=pipe, stdout=pipe) as agent:
        watch.server = agent.pid

        def ask(method: str, **params: object) -> Json:
            assert agent.stdin and agent.stdout
            request = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
            with watch.timing(f"`{method}`"):
                agent.stdin.write(json.dumps(request).encode() + b"\n")
                agent.stdin.flush()
                answer = next(it for it in map(json.loads, agent.stdout) if "method" not in it)
            if "error" in answer:
                raise Failed(f"{method}: {answer['error']}")
            return dict(answer["result"] or {})

        ask("initialize", protocolVersion=1)
        session = ask("session/list", cwd=str(watch.work))["sessions"][0]["sessionId"]
        ask("session/load", sessionId=session, cwd=str(watch.work), mcpServers=[])
        watch.model.load([Call("read", {"path": "1.c"}), DONE])
        ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go on."}])
        ask("session/new", cwd=str(watch.work), mcpServers=[])
        agent.communicate()
