// The workspace and the model's script in the pictures for the docs.

import { join } from "node:path";
import { scratch, write } from "./editor.ts";
import { call } from "./model.ts";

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
export const QUESTION = "Why does a 130 m route get only two pitches? See @test_ropes.py and fix it.";
export const REPLIES = [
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

export function sample(): string {
  const workspace = join(scratch(), "ropes");
  write(join(workspace, "ropes.py"), SOURCE);
  write(join(workspace, "test_ropes.py"), TEST);
  return workspace;
}
