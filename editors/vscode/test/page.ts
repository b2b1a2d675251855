// Reads an exported page in Chromium: `page.js PAGE REQUESTS`. tests/it/page.rs makes the session, and writes
// the messages that its model server received to REQUESTS.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { launch, main } from "./editor.ts";

interface Message {
  content?: string | null;
  tool_calls?: { function: { name: string; arguments: string } }[];
}

const [file = "", requestsFile = ""] = process.argv.slice(2);
const requests = JSON.parse(readFileSync(requestsFile, "utf8")) as Message[][];
const texts = ({ content, tool_calls = [] }: Message) =>
  [content, ...tool_calls.map((call) => `${call.function.name} ${call.function.arguments}`)].filter(Boolean);

main(async () => {
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(60_000);
  const [address, faults] = [pathToFileURL(file).href, [] as string[]];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("dialog", (dialog) => void (faults.push(dialog.message()), dialog.dismiss()));
  page.on(
    "request",
    (request) => request.url() === address || request.url().startsWith("data:") || faults.push(request.url()),
  );
  await page.goto(address);
  const transcript = page.locator(".transcript");
  const tab = (name: string) => page.getByRole("tab", { name }).click();
  const entry = (text: string) => page.locator(".list .row", { hasText: text }).click();

  // It opens at the end, and markup is text.
  assert.match(await transcript.innerText(), /<\/script>[^]*<script>alert\(2\)<\/script>[^]*All done\./);
  assert.match(await page.locator("h1").innerText(), /<\/script>/);
  assert.equal(await page.locator("img, main script, header script, a[href]:not([href^=https])").count(), 0);

  // Each step shows the messages that the server received, across both kinds of compaction.
  await page.keyboard.press("Home");
  for (const [index, messages] of requests.entries()) {
    await page.getByRole("button", { name: "Next step" }).click();
    await page.locator(".request .facts", { hasText: `Step ${index + 1} ` }).waitFor();
    const parts = await page.locator(".request > .part").evaluateAll(async (parts: HTMLDetailsElement[]) => {
      const closed = parts.filter((part) => !part.open);
      const opened = closed.map((part) => new Promise((resolve) => part.addEventListener("toggle", resolve)));
      for (const part of closed) part.open = true;
      await Promise.all(opened);
      return parts.map((part) => [...part.querySelectorAll("pre")].map((text) => text.textContent));
    });
    // The second part holds the tools.
    assert.deepEqual(parts.toSpliced(1, 1), messages.map(texts), `step ${index + 1}`);
  }

  await tab("Approvals");
  await entry("Rejected · Use make.");
  assert.match(await transcript.locator(".card.waiting").innerText(), /echo published/);
  await tab("Compactions");
  await entry("Summarised steps 1 to 2");
  await tab("This event");
  assert.match(await page.locator(".details").innerText(), /What went before/);
  await tab("Changes");
  await entry("notes.txt");
  assert.deepEqual(await page.locator(".details :is(.removed, .added)").allInnerTexts(), ["-one", "+<b>un</b>"]);
  assert.doesNotMatch(await transcript.innerText(), /All done/);

  // The tree leads to a request, and the stream follows it piece by piece.
  await tab("Events");
  await page.keyboard.press("Home");
  for (const row of ["Turn 1", "Step 1", "request/start"])
    await page.locator(".tree .row", { hasText: row }).first().click();
  assert.equal(await transcript.locator(".answer").count(), 0);
  await page.keyboard.press("ArrowRight");
  await transcript.locator(".answer.streaming", { hasText: "Thinking" }).waitFor();

  // A click on the timeline goes to that step, and playing goes on from there to the end.
  const scrubber = page.getByRole("slider");
  const width = (await scrubber.boundingBox())?.width ?? 0;
  await scrubber.click({ position: { x: (width * 2.5) / requests.length, y: 20 } });
  assert.match(await page.locator(".now").innerText(), /^Step 3 /);
  await page.getByRole("button", { name: "Play" }).click();
  await transcript.locator(".answer.done", { hasText: "All done." }).waitFor();
  await page.getByRole("button", { name: "Play" }).waitFor();
  assert.deepEqual(faults, []);

  // Each file of a diff has a heading, and code that looks like one stays code.
  const several =
    "--- a/kept.sql\n+++ b/kept.sql\n@@ -1 +1 @@\n--- old\n+++ new\n--- a/gone.sql\n+++ /dev/null\n@@ -1 +0,0 @@\n-last\n";
  const [html, diffs] = [readFileSync(file, "utf8"), /"diff":"--- a\/notes[^"]*"/g];
  writeFileSync(`${file}.html`, html.replace(diffs, `"diff":${JSON.stringify(several)}`));
  await page.goto(`${address}.html`);
  await transcript.locator(".diff").waitFor();
  const rows = (kinds: string) => transcript.locator(kinds).allTextContents();
  assert.deepEqual(await rows(".diff .file"), ["kept.sql", "gone.sql"]);
  assert.deepEqual(await rows(".diff :is(.removed, .added)"), ["--- old", "+++ new", "-last"]);
  assert.match(await transcript.innerText(), /Told the model about this session/);

  const blocked = await page.evaluate(() => {
    const script = document.createElement("script");
    script.textContent = "document.title = 'ran'";
    document.body.append(script);
    return document.title !== "ran";
  });
  assert.ok(blocked, "the policy lets a second script run");
  await browser.close();
});
