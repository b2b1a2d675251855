// Takes the pictures for the docs: `node out/screenshots.js FOLDER`. Only the model is scripted.

import { join } from "node:path";
import { BINARY, main, scratch, withEditor, write } from "./editor";
import { call, serve } from "./model";

const SOURCE = `"""Plans the pitches of a climbing route."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Route:
    name: str
    metres: int


def pitches(route: Route, rope: int) -> int:
    """How many rope lengths it takes to reach the top."""
    return route.metres // rope


def abseils(route: Route, rope: int) -> int:
    """On the way down the rope is doubled."""
    return pitches(route, rope // 2)


def describe(route: Route, rope: int = 60) -> str:
    up, down = pitches(route, rope), abseils(route, rope)
    return f"{route.name}: {up} pitches, {down} abseils"
`;

const TEST = `import unittest

from ropes import Route, pitches


class Pitches(unittest.TestCase):
    def test_a_short_last_pitch_counts(self) -> None:
        self.assertEqual(pitches(Route("North ridge", 130), 60), 3)
`;

const edit = (old_string: string, new_string: string) => call("edit", { path: "ropes.py", old_string, new_string });
const REPLIES = [
  [
    { reasoning_content: "130 / 60 is a little over 2, so something rounds down." },
    call("grep", { pattern: "def pitches" }),
  ],
  [
    { content: "The division at `ropes.py:14` rounds down, which leaves the climber **10 m short**." },
    edit(
      "    return route.metres // rope",
      "    full, rest = divmod(route.metres, rope)\n    return full + (rest > 0)",
    ),
  ],
  [call("bash", { command: "python3 -B -m unittest" })],
  [{ content: "Fixed: a short last pitch now counts, and the test passes." }],
];

main(async () => {
  for (const [name, theme] of [
    ["dark", "Dark Modern"],
    ["light", "Light Modern"],
  ]) {
    const workspace = join(scratch(), "ropes");
    write(join(workspace, "ropes.py"), SOURCE);
    write(join(workspace, "test_ropes.py"), TEST);
    const home = scratch();
    write(join(home, "config.toml"), "[model]\ncontext_window = 32000\n");
    const env = {
      BELAY_HOME: home,
      BELAY_BASE_URL: await serve((number) => REPLIES[number - 1] ?? []),
      BELAY_MODEL: "scripted",
    };
    const settings = {
      "belay.path": BINARY,
      "workbench.colorTheme": theme,
      "editor.minimap.enabled": false,
      "editor.lightbulb.enabled": "off",
      "editor.occurrencesHighlight": "off",
      "editor.fontFamily": "DejaVu Sans Mono",
      "editor.fontSize": 14,
      "editor.scrollbar.vertical": "hidden",
    };
    await withEditor({ workspace, env, settings }, async (editor) => {
      const { page } = editor;
      await page.setViewportSize({ width: 1200, height: 780 });
      await editor.showChat();
      await editor.open("ropes.py");
      const bar = await page.locator(".part.sidebar").boundingBox();
      await page.mouse.move((bar?.x ?? 0) + (bar?.width ?? 0), 400);
      await page.mouse.down();
      await page.mouse.move(520, 400, { steps: 4 });
      await page.mouse.up();
      await page.mouse.move(900, 700);
      await editor.say("Why does a 130 m route get only two pitches? See @test_ropes.py and fix it.");
      await editor.answered("the test passes");
      await page.locator(".codelens-decoration a", { hasText: "Keep" }).waitFor();
      await editor.line("divmod").waitFor();
      await page.screenshot({ path: join(process.argv[2] ?? ".", `vscode-${name}.png`) });
    });
  }
});
