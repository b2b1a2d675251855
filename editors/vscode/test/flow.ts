// A user's way through the extension. tests/it/vscode.rs starts it in its workspace, plays the model,
// and checks what the model was sent.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BINARY, type Editor, main, scratch, until, withEditor, write } from "./editor.ts";
import { plan } from "./planning.ts";

const folder = scratch();
const [wrapper, pidFile] = [join(folder, "belay"), join(folder, "pid")];
const traffic = join(folder, "traffic");
const read = (path: string) => readFileSync(path, "utf8");

async function getStarted(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  await page.getByRole("button", { name: "No, I don't trust the authors" }).click();
  await editor.showChat();
  await chat.getByRole("button", { name: "Manage trust" }).click();
  await page
    .locator(".workspace-trust-editor")
    .getByRole("button", { name: /^Trust/ })
    .first()
    .click();
  await chat.getByText("set belay.path").waitFor();
  await page
    .locator(".monaco-modal-editor-block")
    .getByRole("button", { name: /^Close/ })
    .click();

  await editor.say("Not lost.");
  await until("the draft to come back", async () => (await editor.input.inputValue()) === "Not lost.");
  write(wrapper, `#!/bin/bash\necho $$ >'${pidFile}'\nexec '${BINARY}' "$@" < <(tee '${traffic}')\n`, 0o755);
  await chat.getByRole("button", { name: "Try again" }).click();
  await chat.getByRole("button", { name: "scripted" }).waitFor();

  const keyless = read(pidFile);
  await editor.command("belay: Set API Key");
  await page.locator(".quick-input-widget input[type=password]").fill("key-from-secret-storage");
  await page.keyboard.press("Enter");
  await until("a server with the key", () => read(pidFile) !== keyless);
  await editor.pick(() => chat.getByRole("button", { name: "workspace-write" }).click(), "ask");
  await chat.getByRole("button", { name: "ask", exact: true }).waitFor();
}

async function askWithUnsavedText(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  await editor.open("broken.json");
  await page.locator(".squiggly-error").first().waitFor();
  await until("the diagnostic to be passed on", () => /agent\/diagnostics.*Value expected/.test(read(traffic)));
  await editor.command("belay: Attach Problems");
  await chat.locator(".composer .chip", { hasText: "Problems" }).waitFor();
  await editor.open("notes.txt");
  await page.keyboard.type("unsaved ");
  await page.keyboard.press("Shift+Home");
  await page.keyboard.press("Control+Alt+l");
  await chat.locator(".composer .chip", { hasText: "notes.txt:1" }).waitFor();
  await editor.input.fill("Fix @oth");
  await chat.getByRole("option", { name: "other.txt" }).waitFor();
  await editor.input.press("Tab");
  await editor.input.press("Enter");
}

async function markupStaysText({ chat }: Editor): Promise<void> {
  const answer = chat.locator(".answer.done", { hasText: '<img src=x onerror="alert(1)"> <script>alert(2)</script>' });
  await answer.locator("strong", { hasText: "Looking" }).waitFor();
  assert.equal(await answer.locator("img, script, a[href^=command], a[href^=javascript]").count(), 0);
  assert.equal(await answer.getByText("Let me think.").isVisible(), false);
  await answer.getByText("Reasoning").click();
  await answer.getByText("Let me think.").waitFor();
  await answer.getByText("outside").click();
  await chat.getByText("is outside the workspace").waitFor();
}

async function steerAndApprove(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  await page.locator(".monaco-diff-editor .line-insert").first().waitFor();
  await editor.say("In French.", "Control+Enter");
  await chat.getByRole("textbox", { name: "Waiting steer" }).waitFor();
  await editor.say("Never mind.");
  await chat.locator(".queue li", { hasText: "Never mind." }).getByRole("button", { name: "Drop" }).click();
  await chat.locator(".queue li", { hasText: "Never mind." }).waitFor({ state: "detached" });
  await editor.say("Then the rest.");
  const queued = chat.getByRole("textbox", { name: "Waiting follow-up" });
  await queued.fill("Then the other file.");
  await queued.press("Enter");
  await chat.locator(".queue li", { hasText: "Then the other file." }).waitFor();

  assert.equal(read("notes.txt"), "one\ntwo\nthree\n");
  await page.locator(".editor-actions").getByRole("button", { name: "Allow Waiting Call" }).click();
  await until("the edit to be saved", () => read("notes.txt") === "unsaved one\ntwo\ntrois\n");
  await chat.locator(".card.waiting", { hasText: "other.txt" }).waitFor();
  await editor.open("other.txt");
  await chat.getByRole("button", { name: "Allow", exact: true }).click();
  await editor.answered("Both are done.");
  await page.locator(".tab", { hasText: "proposed by belay" }).first().waitFor({ state: "detached" });
}

async function review(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  await chat.locator(".card", { hasText: "other.txt" }).getByRole("link").click();
  await editor.line("LAST").waitFor();
  await page.locator(".codelens-decoration a", { hasText: "Revert" }).nth(1).waitFor();
  await editor.line("middle").click();
  await page.keyboard.press("Control+Alt+j");
  await page.locator(".statusbar-item", { hasText: "Ln 5," }).waitFor();
  await page.keyboard.press("Control+Alt+u");
  await until("the revert", () => read("other.txt") === "FIRST\n\nmiddle\n\nlast\n");
  await editor.line("LAST").getByText("LAST", { exact: true }).waitFor({ state: "detached" });
  await page.locator(".codelens-decoration a", { hasText: "Keep" }).nth(1).waitFor({ state: "detached" });
  await page.locator(".codelens-decoration a", { hasText: "Keep" }).click();
  await chat.locator(".changes li", { hasText: "other.txt" }).waitFor({ state: "detached" });
  await editor.input.click();
  await page.locator(".codelens-decoration a", { hasText: "Keep" }).waitFor({ state: "detached" });
}

async function crashAndGoOn(editor: Editor): Promise<void> {
  const { chat } = editor;
  await editor.say("Run it.");
  await chat.getByRole("button", { name: "Allow", exact: true }).click();
  await chat.locator(".card.running .output", { hasText: "started" }).waitFor();
  process.kill(Number(read(pidFile)), "SIGKILL");
  await chat.locator(".card.failed", { hasText: "TOOL_OUTCOME_UNKNOWN" }).waitFor();
  await editor.answered("belay stopped during this turn");
  await chat.locator(".changes li", { hasText: "notes.txt" }).waitFor();
  await chat.locator(".changes li", { hasText: "runs" }).waitFor();

  await editor.say("Go on.");
  await chat.locator(".answer.streaming", { hasText: "Going on" }).waitFor();
  await editor.input.press("Escape");
  await editor.answered("Cancelled.");
}

async function switchSessions(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  const chip = chat.locator(".composer .chip", { hasText: "other.txt" });
  await editor.open("other.txt");
  await chat.getByRole("button", { name: "Attach the selection" }).click();
  await chip.waitFor();
  await editor.input.fill("/ne");
  await chat.getByRole("option", { name: "/new" }).waitFor();
  await editor.input.press("Tab");
  await editor.input.press("Escape");
  await editor.input.press("Enter");
  await chat.getByText("What shall we work on?").waitFor();
  // The command had no use for the attachment.
  await chip.getByRole("button", { name: /^Remove/ }).click();
  await editor.pick(() => page.getByRole("button", { name: "Switch Session" }).click(), "Fix @other.txt");
  await editor.answered("Both are done.");
}

async function goBack(editor: Editor): Promise<void> {
  const { chat, page } = editor;
  const message = (text: string) => chat.locator(".item.user", { hasText: text });
  const press = (text: string, name: RegExp) => message(text).getByRole("button", { name }).click();
  const gone = (text: string) => message(text).waitFor({ state: "detached" });
  const tab = (step: number) => page.locator(".tab.active", { hasText: `step-${step}.json` }).waitFor();
  const choose = (command: string, name: string) => editor.pick(() => editor.command(`belay: ${command}`), name, "");

  await choose("Show a Step's Request", "2");
  await tab(2);
  await press("Then the other file.", /^Show the request/);
  await tab(4);
  await message("Go on.").hover();
  await page.screenshot({ path: join(import.meta.dirname, "../out/going-back.png") });

  await press("Go on.", /^Fork/);
  await gone("Go on.");
  await message("Run it.").waitFor();
  await choose("Fork Session", "before your message: Run it.");
  await gone("Run it.");
  await message("Then the other file.").waitFor();
  assert.equal(read("other.txt"), "FIRST\n\nmiddle\n\nlast\n");
  await choose("Rewind", "files only, before: Then the other file.");
  await until("the file to go back", () => read("other.txt") === "first\n\nmiddle\n\nlast\n");
  await chat.getByText("Took back the changes to other.txt").waitFor();
  await editor.pick(() => press("Then the other file.", /^Rewind/), "Conversation only");
  await gone("Then the other file.");
  await message("In French.").waitFor();
}

const settings = { "belay.path": wrapper, "belay.model.baseUrl": process.argv[2], "belay.model.name": "scripted" };
main(() =>
  withEditor({ workspace: process.cwd(), settings, trust: true }, async (editor) => {
    for (const step of [
      getStarted,
      askWithUnsavedText,
      markupStaysText,
      steerAndApprove,
      review,
      crashAndGoOn,
      switchSessions,
      goBack,
      plan,
    ]) {
      await step(editor);
      console.log(step.name);
    }
  }),
);
