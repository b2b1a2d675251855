// The part of the flow with plan mode, questions and the to-do list. `tests/it/planning.rs` has the model's side.

import type { Editor } from "./editor.ts";

export async function plan(editor: Editor): Promise<void> {
  const { chat } = editor;
  const type = async (name: string, text: string) => {
    await chat.getByRole("textbox", { name }).fill(text);
    await chat.getByRole("textbox", { name }).press("Enter");
  };
  await editor.say("/new default");
  await chat.getByText("What shall we work on?").waitFor();
  await editor.say("/plan Add a cache.");
  await chat.locator(".checklist .active", { hasText: "Choose a store" }).waitFor();
  await chat.getByRole("button", { name: "Redis" }).click();
  await chat.getByRole("textbox", { name: "Your answer" }).waitFor();
  await editor.say("A week");
  await chat.locator(".plan li", { hasText: "Keep entries for ever." }).waitFor();
  await type("Or say what to change", "Let them expire");
  await chat.locator(".plan li", { hasText: "Expire entries." }).waitFor();
  await chat.getByRole("button", { name: "Accept" }).click();
  await editor.answered("All done.");
}
