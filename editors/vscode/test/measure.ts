// Times the opening of a 2,000-step session, and typing while 500 chunks a second arrive.

import { execFile } from "node:child_process";
import { loadavg } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { BINARY, type Editor, main, scratch, withEditor, write } from "./editor.ts";
import { call, serve } from "./model.ts";
import { report } from "./report.ts";

const STEPS = 2000;
const OPENINGS = 7;
const RATE = 500;
const SENTENCE = "the quick brown fox jumps over the lazy dog ".repeat(3);
let streaming = true;
let rate = 0;

async function* reply(number: number): AsyncIterable<Record<string, unknown>> {
  if (number < STEPS)
    return yield* [
      { content: `Step **${number}** reads \`a.txt\`.` },
      call("read", { path: "a.txt", offset: number, limit: 5 }),
    ];
  if (number === STEPS) return yield { content: "The end." };
  const start = Date.now();
  for (let sent = 0; streaming; await sleep(2)) {
    for (; sent < ((Date.now() - start) * RATE) / 1000; sent++)
      yield { content: sent % 60 ? "word " : "\n\n**Next** " };
    rate = (sent * 1000) / (Date.now() - start);
  }
}

/** From Enter on `/sessions ID` until the frame that shows the session's end has been drawn. */
async function opening(editor: Editor, session: string): Promise<number> {
  await editor.input.fill(`/sessions ${session} `);
  await editor.input.evaluate((input) => {
    input.addEventListener(
      "keydown",
      ({ timeStamp }) => {
        const frame = () => {
          if (!document.querySelector(".item:last-child")?.textContent.includes("The end."))
            requestAnimationFrame(frame);
          else setTimeout(() => (input.dataset.took = String(performance.now() - timeStamp)));
        };
        frame();
      },
      { once: true },
    );
    delete input.dataset.took;
  });
  await editor.input.press("Enter");
  // Asking the page at once would compete with the work that is timed.
  await sleep(1500);
  return Number(await editor.chat.locator("[data-took]").getAttribute("data-took"));
}

/** For each key, from the browser's time stamp until the next frame has been drawn. */
async function typing(editor: Editor): Promise<number[]> {
  const times = await editor.input.evaluateHandle((input) => {
    const times: number[] = [];
    input.onkeydown = ({ timeStamp }) =>
      requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - timeStamp)));
    return times;
  });
  await editor.input.pressSequentially(SENTENCE, { delay: 66 });
  if ((await editor.input.inputValue()) !== SENTENCE) throw new Error("keys were lost");
  await editor.input.fill("");
  return times.jsonValue();
}

main(async () => {
  const [workspace, home] = [scratch(), scratch()];
  const env = { BELAY_HOME: home, BELAY_BASE_URL: await serve(reply), BELAY_MODEL: "scripted" };
  write(join(workspace, "a.txt"), "a line\n".repeat(STEPS));
  const belay = (...args: string[]) =>
    promisify(execFile)(BINARY, args, { cwd: workspace, env: { ...process.env, ...env }, maxBuffer: 1 << 28 });
  await belay("run", "Read on.");
  const { id } = JSON.parse((await belay("sessions", "--json")).stdout) as { id: string };

  await withEditor({ workspace, env, settings: { "belay.path": BINARY } }, async (editor) => {
    await editor.showChat();
    await editor.chat.getByRole("button", { name: "scripted" }).waitFor();
    await sleep(5000);
    const times: number[] = [];
    for (let round = 0; round < OPENINGS; round++) {
      await editor.say("/new default ");
      await editor.chat.getByText("What shall we work on?").waitFor();
      await sleep(500);
      times.push(await opening(editor, id));
    }
    report(`opening ${STEPS} steps`, times);
    console.log(`load average: ${loadavg()[0]?.toFixed(1)}`);
    const shown = await editor.chat.locator(".card").count();
    await editor.chat.locator("main").evaluate((main) => (main.scrollTop = 0));
    await editor.chat.locator(".card").nth(shown).waitFor();

    report("a key, at rest", await typing(editor));
    await editor.say("Stream.");
    await editor.chat.locator(".answer.streaming").waitFor();
    const busy = await typing(editor);
    streaming = false;
    report(`a key, at ${rate.toFixed(0)} chunks a second`, busy);
  });
});
