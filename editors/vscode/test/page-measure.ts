// Times the exported page of a 2,000-step session: its opening, and jumps along its timeline.

import { statSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { command, launch, main, scratch, write } from "./editor.ts";
import { call, serve } from "./model.ts";
import { report } from "./report.ts";

const STEPS = 2000;
const OPENINGS = 7;

function* reply(number: number): Iterable<Record<string, unknown>> {
  if (number === STEPS) return yield { content: "The end." };
  yield { content: `Step **${number}** works on \`a.txt\`.` };
  yield number % 10
    ? call("read", { path: "a.txt", offset: number, limit: 20 })
    : call("edit", { path: "a.txt", old_string: `line ${number}.`, new_string: `Line ${number}!` });
}

main(async () => {
  const workspace = scratch();
  const file = process.argv[2] ?? join(scratch(), "session.html");
  write(join(workspace, "a.txt"), Array.from({ length: STEPS }, (_, index) => `line ${index + 1}.\n`).join(""));
  const belay = command(workspace, await serve(reply));
  await belay("run", "Work on.");
  await belay("export", "last", "--html", "-o", file);
  console.log(`${(statSync(file).size / 1e6).toFixed(1)} MB, load average ${loadavg()[0]?.toFixed(1)}`);

  const browser = await launch();
  const [openings, jumps] = [[] as number[], [] as number[]];
  for (let round = 0; round < OPENINGS; round++) {
    // A context of its own, so that nothing is cached.
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    // Chromium is busy for a while with a new window, whatever page it gets.
    await page.waitForTimeout(1000);
    await page.goto(pathToFileURL(file).href);
    const times = await page.evaluate(async () => {
      const drawn = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      await drawn();
      const times = [performance.now()];
      const scrubber = document.querySelector("input");
      if (!scrubber || !document.querySelector(".transcript")?.textContent.includes("The end."))
        throw new Error("no end");
      for (const share of [0.5, 0.1, 0.9, 0.3, 0.7]) {
        const start = performance.now();
        scrubber.valueAsNumber = share;
        scrubber.dispatchEvent(new Event("input"));
        await drawn();
        times.push(performance.now() - start);
      }
      return times;
    });
    openings.push(...times.splice(0, 1));
    jumps.push(...times);
    await page.close();
  }
  await browser.close();
  report("From navigation to the first frame", openings);
  report("A jump", jumps);
});
