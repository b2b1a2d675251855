"""Lists the functions that common work runs: python3 hot_code.py PATH/TO/belay > server/hot-code.txt

The linker puts them side by side (see server/build.rs). The binary must be a release build with
its symbols (CARGO_PROFILE_RELEASE_STRIP=none). It needs nm, and a valgrind that knows openat2.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from model import Call, Json, Model, Text

# A name without its hash stands for all instances of a generic function, so some stand for too much.
MOST_BYTES = 400_000
CALLS = [
    Call("write", {"path": "a.txt", "content": "some words\n" * 500}),
    Call("read", {"path": "a.txt"}),
    Call("edit", {"path": "AGENTS.md", "old_string": "brief", "new_string": "exact"}),
    Call("bash", {"command": "echo hello | tee b.txt"}),
]


def stem(symbol: str) -> str:
    return re.sub(r"(17h[0-9a-f]{16}E)?(\.llvm\.\d+|\.\d+)?('\d+)?$", "", symbol)


def frame(method: str, params: Json, number: int | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    body = json.dumps(message if number is None else {**message, "id": number}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def trace(belay: Path, folder: Path) -> None:
    """Runs a turn, resumes it, and takes a turn in an editor."""
    (work := folder / "work").mkdir()
    (work / "AGENTS.md").write_text("Be brief.\n")
    (folder / "home").mkdir()
    # valgrind cannot follow a program into the sandbox.
    settings = "permissions.mode = 'full'\nshell-changes.witness = false\n"
    (folder / "home/config.toml").write_text(settings)
    model, answer = Model("chat"), Text([" word"] * 2000)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "BELAY_HOME": str(folder / "home")}
    env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock", "BELAY_API_KEY": "k" * 32}
    valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--trace-children=yes"]
    valgrind += ["--trace-children-skip=*/bash,*/git", f"--callgrind-out-file={folder}/trace.%p"]
    valgrind += [str(belay)]
    model.load([*CALLS, answer, answer, answer])
    for arguments in (["run", "Go."], ["run", "--resume", "last", "Go on."]):
        subprocess.run([*valgrind, *arguments], cwd=work, env=env, capture_output=True, check=True)
    listed = subprocess.check_output([belay, "sessions", "--json"], cwd=work, env=env)
    item = {"uri": (work / "a.txt").as_uri(), "languageId": "text", "version": 1, "text": "x"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*valgrind, "--stdio"], cwd=work, env=env, stdin=pipe, stdout=pipe
    ) as server:
        assert server.stdin and server.stdout
        server.stdin.write(
            frame("initialize", {"capabilities": {"experimental": {"agent": {}}}}, 1)
            + frame("initialized", {})
            + frame("textDocument/didOpen", {"textDocument": item})
            + frame("agent/newSession", {}, 2)
            + frame("agent/followUp", {"sessionId": json.loads(listed)["id"], "text": "More."})
        )
        server.stdin.flush()
        seen = b""
        while b'"turn/end"' not in seen and (more := os.read(server.stdout.fileno(), 1 << 16)):
            seen = seen[-16:] + more
        server.communicate()
    model.close()


def main() -> None:
    belay, sizes = Path(sys.argv[1]).resolve(), Counter[str]()
    for line in subprocess.check_output(["nm", "-S", belay], text=True).splitlines():
        if len(parts := line.split()) == 4 and parts[2] in "tTwW":
            sizes[stem(parts[3])] += int(parts[1], 16)
    with tempfile.TemporaryDirectory() as folder:
        trace(belay, Path(folder))
        traces = "".join(it.read_text() for it in Path(folder).glob("trace.*"))
    ran = {stem(name) for name in re.findall(r"^c?fn=\(\d+\) (\S+)$", traces, re.MULTILINE)}
    hot = sorted(name for name in ran if 0 < sizes[name] <= MOST_BYTES)
    print("\n".join(hot))
    total = sum(sizes[name] for name in hot) >> 10
    print(f"{len(hot)} names, {total} of {sizes.total() >> 10} KB", file=sys.stderr)


if __name__ == "__main__":
    main()
