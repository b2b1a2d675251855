"""Times commands, methods and tools at two sizes: BELAY=target/release/belay python3 wide.py TREE

TREE holds at least 50,000 files of real source, such as Linux's, and is only read. The table goes
to stdout; nothing should grow by more than its size does. The first run makes the fixtures, under
~/.cache/belay-bench/wide: remove that folder when the log's format changes. It needs Linux, git
and strace.
"""

from __future__ import annotations

import argparse
import gc
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import fixtures
import wide_extras as extras
from fixtures import Maker
from model import Call, Json, Model, Reply, Text, encode
from stopwatch import Cost, Stopwatch
from trial import DONE

CROWD_STEPS = 20


def call_id(seen: list[Json]) -> int:
    return next(event["seq"] for event in seen if event["type"] == "tool/call")


def turn_of(seen: list[Json]) -> int:
    return next(event["data"]["turn"] for event in seen if event["type"] == "turn/start")


def on_a_file(watch: Stopwatch, _: int) -> None:
    big = watch.work / "big.c"
    text = big.read_text()
    with watch.serving() as editor:
        session = editor.new_session()
        watch.tool("read", path="big.c")
        watch.tool("read", ", the end", path="big.c", offset=text.count("\n") - 10)
        watch.tool("grep", pattern="the_last_line")
        watch.tool("bash", ", printing it", command="cat big.c")
        watch.turn("a mention", "See @big.c")
        watch.tool("edit", ", no match", path="big.c", old_string="int absent;", new_string="")
        watch.tool("edit", path="big.c", old_string="the_last_line", new_string="the_end")
        watch.tool("bash", ", appending", command="echo 'int more;' >> big.c")
        watch.tool("move", **{"from": "big.c", "to": "moved.c"})
        watch.tool("symbols", name="more")
        with watch.timing("`didOpen`"):
            editor.open(big.as_uri(), text)
            editor.type_and_ask(big.as_uri(), 2)
        with watch.timing("`didChange`, `codeAction`"):
            editor.type_and_ask(big.as_uri(), 3)
        watch.tool("read", ", unsaved", path="big.c")
        watch.tool("delete", path="moved.c")
        watch.method("closeSession", **session)


def on_a_tree(watch: Stopwatch, _: int) -> None:
    watch.command("run", "run", "Hello.")
    watch.command("doctor", "doctor")
    with watch.serving() as editor:
        session = editor.session = watch.method("newSession")
        watch.method("findFiles", query="drivers")
        watch.method("findFiles", ", again", query="drivnetmain")
        watch.tool("glob", pattern="**/*.h")
        watch.tool("grep", ", rare", pattern="wake_up_new_task")
        watch.tool("grep", ", common", pattern="return")
        watch.tool("read", ", no such file", path="drivers/mian.c")
        watch.tool("write", path="new.c", content="int new;\n")
        watch.tool("bash", ", the first", command="echo one > one.txt")
        watch.tool("bash", command="echo two > two.txt")
        watch.tool("job", command="echo three", until="three")
        watch.turn("a mention of a folder", "See @drivers")
        change = "git ls-files '*.c' | awk 'NR % 20 == 1' | xargs sed -i '1i /* changed */'"
        seen = watch.tool("bash", ", changing 2% of it", command=change)
        watch.method("diff", ", of that", **session, id=call_id(seen))
        watch.method("revert", ", of that", **session, turn=turn_of(seen))
        watch.tool("symbols", ", with no index", name="kmalloc")


def in_an_editor(watch: Stopwatch, _: int) -> None:
    final = max(path.as_uri() for path in watch.work.rglob("*.c"))  # marks come in this order
    with watch.serving() as editor:
        with watch.timing("marks on all changed files"):
            editor.until(lambda message: message.get("params", {}).get("uri") == final)
        session = editor.session = {"sessionId": watch.method("listSessions")["sessions"][0]["id"]}
        last = watch.method("openSession", **session)["lastSeq"]
        watch.method("readEvents", ", the last 200", **session, before=last, limit=200)
        watch.method("status", **session)
        watch.method("listCommands", **session)
        watch.method("inject", **session, text="A note.")
        watch.turn("a turn", "Hello.")
        watch.tool("read", path="1.c")
        watch.tool("write", path="new.c", content="int one;\n")
        seen = watch.tool("edit", path="new.c", old_string="one", new_string="two")
        watch.method("diff", **session, id=call_id(seen))
        watch.method("document", **session, id=call_id(seen))
        seen = watch.tool("bash", command="echo '/* more */' >> 1.c")
        watch.method("revert", ", one turn", **session, turn=turn_of(seen))
        watch.tool("todo", items=[])
        watch.tool("history", ", the first", query="return")
        watch.tool("history", query="static struct")
        watch.turn("`subagent`", "Go on.", Call("subagent", {"prompt": "Look."}), DONE)
        watch.method("revert", ", one file", uri=(watch.work / "0.c").as_uri())
        watch.method("keep", ", one file", uri=(watch.work / "2.c").as_uri())
        for command in ["/context", "/model", "/mode", "/title Wide", "/request", "/rewind"]:
            watch.slash(command)
        watch.turn("`/compact`", "/compact", Text(["A summary."]))
        watch.slash("/fork")
        watch.method("closeSession", **session)
        watch.method("newSession")


def on_the_command_line(watch: Stopwatch, _: int) -> None:
    session = json.loads(watch.command("sessions", "sessions", "--json"))["id"]
    watch.command("log", "log", session)
    watch.command("log --json", "log", session, "--json")
    watch.command("request", "request", session, "--step", "2")
    watch.command("search`, the `first", "search", "return")
    watch.command("search", "search", "static", "struct")
    watch.command("export", "export", session, "-o", "out.jsonl")
    watch.command("export --html", "export", session, "--html", "-o", "out.html")
    watch.command("replay", "replay", session)
    watch.command("doctor", "doctor")
    fork = watch.command("fork", "fork", session)
    watch.command("run --resume", "run", "--resume", fork, "Go on.")
    watch.command("diff", "diff", session, fork)
    watch.command("run", "run", "Hello.")
    watch.command("revert", "revert", session)
    copy = watch.command("import", "import", "out.jsonl")
    watch.command("delete", "delete", copy)
    watch.command("archive", "archive")


class Crowd(Model):
    """Takes each session through the same steps, on a file that its prompt names."""

    def _answer(self, body: bytes) -> bytes:
        path, done = re.findall(rb"crowd-\d+\.c", body)[0].decode(), body.count(b'"role":"tool"')
        edit = {"path": path, "old_string": "/* top */", "new_string": f"/* top */\n// {done}"}
        steps: list[Reply] = [
            Call("read", {"path": path, "offset": done + 1, "limit": 60}),
            Call("edit", edit),
            Call("grep", {"pattern": f"// {done - 1}", "path": path}),
            Call("bash", {"command": f"echo // {done} >> {path}"}),
        ]
        return encode("chat", steps[done % 4] if done < CROWD_STEPS else DONE)


def crowd_files(watch: Stopwatch, tree: Path, sessions: int) -> None:
    for n, text in enumerate(fixtures.c_files(tree, sessions)):
        (watch.work / f"crowd-{n}.c").write_text(f"/* top */\n{text}")


def at_once(watch: Stopwatch, count: int) -> None:
    with watch.serving(Crowd("chat").url) as editor:
        with watch.timing("`agent/newSession`, each"):
            sessions = [editor.new_session() for _ in range(count)]
        with watch.timing(f"{CROWD_STEPS} steps in each"):
            for n, editor.session in enumerate(sessions):
                editor.say(f"Work on crowd-{n}.c")
            editor.finish(count)
        with watch.timing("`agent/closeSession`, each"):
            for session in sessions:
                editor.request("agent/closeSession", session)


@dataclass
class Group:
    name: str
    make: Maker
    measure: Callable[[Stopwatch, int], None]
    small: int
    large: int
    unit: str

    def costs(self, tree: Path, size: int, delay_ms: int | None) -> dict[str, Cost]:
        watch = fixtures.fresh(self.make, tree, size)
        if delay_ms is not None:
            watch.delay_syncs(delay_ms)
        self.measure(watch, size)
        return watch.costs


# Where both sizes are the same, the second run has syncs that take 5 ms longer. Both are
# then under strace, which slows other calls too.
GROUPS = [
    Group("file", fixtures.big_file, on_a_file, 10, 100, "MB in a file"),
    Group("tree", fixtures.repository, on_a_tree, 5_000, 50_000, "files"),
    Group("steps-lsp", fixtures.long_session, in_an_editor, 2_000, 20_000, "steps"),
    Group("steps-cli", fixtures.long_session, on_the_command_line, 2_000, 20_000, "steps"),
    Group("sessions-lsp", fixtures.many_sessions, in_an_editor, 500, 5_000, "sessions"),
    Group("sessions-cli", fixtures.many_sessions, on_the_command_line, 500, 5_000, "sessions"),
    Group("steps-acp", fixtures.long_session, extras.over_acp, 2_000, 20_000, "steps, over ACP"),
    Group("tools", extras.items, extras.with_tools, 100, 1_000, "skills, MCP tools and files"),
    Group("inbox", extras.items, extras.with_an_inbox, 100, 1_000, "messages and files"),
    Group("setup", extras.items, extras.setting_up, 100, 1_000, "files in a plugin"),
    Group("crowd", crowd_files, at_once, 5, 50, "sessions at once"),
    Group("syncs-lsp", fixtures.long_session, in_an_editor, 2_000, 2_000, "steps"),
    Group("syncs-cli", fixtures.long_session, on_the_command_line, 2_000, 2_000, "steps"),
    Group("syncs-crowd", crowd_files, at_once, 50, 50, "sessions at once"),
]


def table(group: Group, tree: Path, shrink: int, floor_ms: float) -> None:
    small, large = (max(size // shrink, 1) for size in (group.small, group.large))
    slow = group.small == group.large
    before = group.costs(tree, small, 0 if slow else None)
    after = group.costs(tree, large, 5 if slow else None)
    sizes = (
        ("under strace, ms", "syncs 5 ms slower")
        if slow
        else (f"at {small:,}, ms", f"at {large:,}")
    )
    factor = "" if slow else f" (size {large / small:.0f}×)"
    print(f"\n| {large:,} {group.unit} | {' | '.join(sizes)} | Growth{factor} | Of CPU time |")
    print("|---|--:|--:|--:|--:|")
    quick = [name for name in after if max(before[name].wall_ms, after[name].wall_ms) < floor_ms]
    for name in sorted(after.keys() - quick, key=lambda name: -after[name].wall_ms):
        a, b = before[name], after[name]
        times = (f"{it.wall_ms:,.0f}{' (refused)' * it.refused}" for it in (a, b))
        growth = f"{b.wall_ms / a.wall_ms:.1f}× | {b.cpu_ms / max(a.cpu_ms, 0.1):.1f}×"
        print(f"| {name} | {' | '.join(times)} | {growth} |")
    if quick:
        print(f"\nUnder {floor_ms:.0f} ms in both: {'; '.join(quick)}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("only", nargs="?", default="", help="a regex over the groups' names")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    parser.add_argument(
        "--floor", type=float, default=30, help="ms under which a row is only named"
    )
    args = parser.parse_args()
    gc.disable()  # a collection would be timed as belay's
    for group in GROUPS:
        if re.search(args.only, group.name):
            table(group, args.tree.resolve(), args.shrink, args.floor)


if __name__ == "__main__":
    main()
