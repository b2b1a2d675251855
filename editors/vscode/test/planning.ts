// Plan mode, questions and the to-do list: `node out/planning.js BASE_URL`, in the workspace.
// `tests/it/planning.rs` scripts the model and checks the outcome. $BELAY_PICTURES names a folder for pictures.

import { join } from "node:path";
import { BINARY, main, withEditor } from "./editor";

main(async () => {
  const env = { BELAY_BASE_URL: process.argv[2] ?? "", BELAY_MODEL: "scripted" };
  await withEditor({ workspace: process.cwd(), env, settings: { "belay.path": BINARY } }, async (editor) => {
    const { chat, page } = editor;
    const picture = async (name: string) => {
      if (process.env.BELAY_PICTURES) await page.screenshot({ path: join(process.env.BELAY_PICTURES, name) });
    };
    const type = async (name: string, text: string) => {
      await chat.getByRole("textbox", { name }).fill(text);
      await chat.getByRole("textbox", { name }).press("Enter");
    };
    await editor.showChat();
    await editor.say("/plan Add a cache.");
    await chat.locator(".checklist .active", { hasText: "Choose a store" }).waitFor();
    const choice = chat.getByRole("button", { name: "Redis" });
    await choice.waitFor();
    await picture("vscode-question.png");
    await choice.click();
    await type("Your answer", "A week");
    await chat.locator(".plan li", { hasText: "Keep entries for ever." }).waitFor();
    await picture("vscode-plan.png");
    await type("Or say what to change", "Let them expire");
    await chat.locator(".plan li", { hasText: "Expire entries." }).waitFor();
    await chat.getByRole("button", { name: "Accept" }).click();
    await editor.answered("All done.");
  });
});
