// Takes the docs' pictures of an exported page: `node test/page-pictures.ts FOLDER`. Only the model is scripted.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { command, launch, main, scratch } from "./editor.ts";
import { serve } from "./model.ts";
import { QUESTION, REPLIES, sample } from "./sample.ts";

async function* reply(number: number): AsyncIterable<Record<string, unknown>> {
  for (const delta of REPLIES[number - 1] ?? []) yield await sleep(JSON.stringify(delta).length * 2, delta);
}

main(async () => {
  const file = join(scratch(), "session.html");
  const belay = command(sample(), await serve(reply));
  await belay("run", QUESTION, "--set", "permissions.mode=ask", "--approve", "all");
  await belay("export", "last", "--html", "-o", file);
  const browser = await launch();
  for (const colorScheme of ["dark", "light"] as const) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, colorScheme });
    await page.goto(pathToFileURL(file).href);
    await page.keyboard.press("Shift+ArrowLeft");
    await page.keyboard.press("ArrowLeft");
    await page.screenshot({ path: join(process.argv[2] ?? ".", `page-${colorScheme}.png`) });
  }
  await browser.close();
});
