// Takes the pictures for the docs: `node test/screenshots.ts FOLDER`. Only the model is scripted.

import { join } from "node:path";
import { BINARY, main, scratch, withEditor, write } from "./editor.ts";
import { serve } from "./model.ts";
import { QUESTION, REPLIES, sample } from "./sample.ts";

main(async () => {
  for (const [name, theme] of [
    ["dark", "Dark Modern"],
    ["light", "Light Modern"],
  ]) {
    const workspace = sample();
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
      await editor.say(QUESTION);
      await editor.answered("the test passes");
      await page.locator(".codelens-decoration a", { hasText: "Keep" }).waitFor();
      await editor.line("divmod").waitFor();
      await page.screenshot({ path: join(process.argv[2] ?? ".", `vscode-${name}.png`) });
    });
  }
});
