// The list above the input that completes `@file`, `/command` and a command's argument.

import type { CommandInfo, FoundFile } from "#protocol";
import { el, fill } from "../transcript/dom";
import { post } from "./host";

interface Option {
  label: string;
  detail: string;
  /** Replaces the word ahead of the cursor. */
  insert: string;
}

export class Completion {
  readonly element = el("ul", "completion");
  private commands: CommandInfo[] = [];
  private options: Option[] = [];
  private chosen = 0;
  private active = false;

  constructor(private readonly input: HTMLTextAreaElement) {
    this.element.id = "completion";
    this.element.role = "listbox";
    input.setAttribute("aria-controls", this.element.id);
    input.addEventListener("blur", () => this.close());
    input.addEventListener("input", () => {
      this.active = true;
      const word = this.word();
      if (word.startsWith("@")) return post({ type: "findFiles", query: word.slice(1) });
      if (/^\/\S* ?$/.test(this.before())) post({ type: "listCommands" });
      this.offerCommands();
    });
  }

  setCommands(commands: CommandInfo[]): void {
    this.commands = commands;
    if (this.active && !this.word().startsWith("@")) this.offerCommands();
  }

  setFiles(query: string, files: FoundFile[]): void {
    if (!this.active || this.word() !== `@${query}`) return;
    this.offer(
      files.map(({ path, mention }) => {
        const name = path.lastIndexOf("/") + 1;
        return { label: path.slice(name), detail: path.slice(0, name), insert: mention };
      }),
    );
  }

  /** Whether the key was for the list. */
  takes(event: KeyboardEvent): boolean {
    const option = this.options[this.chosen];
    if (!option || event.shiftKey || event.ctrlKey || event.metaKey) return false;
    if (event.key === "ArrowDown") this.choose(this.chosen + 1);
    else if (event.key === "ArrowUp") this.choose(this.chosen + this.options.length - 1);
    else if (event.key === "Escape") this.close();
    // With nothing left to complete, Enter sends.
    else if (event.key === "Tab" || (event.key === "Enter" && option.insert !== this.word())) this.accept(option);
    else return false;
    return true;
  }

  close(): void {
    this.active = false;
    this.offer([]);
  }

  private before(): string {
    return this.input.value.slice(Math.max(0, this.input.selectionStart - 300), this.input.selectionStart);
  }

  private word(): string {
    return this.before().split(/\s/).at(-1) ?? "";
  }

  private offerCommands(): void {
    const [, name, argument] = /^\/(\S*)(?: (\S*))?$/.exec(this.before()) ?? [];
    if (name === undefined) return this.offer([]);
    if (argument === undefined) {
      const named = this.commands.filter((it) => it.name.startsWith(name));
      return this.offer(named.map((it) => ({ label: `/${it.name}`, detail: it.description, insert: `/${it.name}` })));
    }
    const choices = this.commands.find((it) => it.name === name)?.choices ?? [];
    const matching = choices.filter((it) => it.value.startsWith(argument));
    // Or Enter after `/request 1` would pick step 19.
    matching.sort((a, b) => Number(b.value === argument) - Number(a.value === argument));
    this.offer(matching.map((it) => ({ label: it.value, detail: it.detail, insert: it.value })));
  }

  private offer(options: Option[]): void {
    if (options.length + this.options.length === 0) return;
    this.options = options;
    const rows = options.map((option, index) => {
      const row = el("li", "", option.label, el("span", "muted", option.detail));
      row.id = `option-${index}`;
      row.role = "option";
      row.addEventListener("mousedown", (event) => {
        event.preventDefault();
        this.accept(option);
      });
      return row;
    });
    fill(this.element, ...rows);
    this.input.removeAttribute("aria-activedescendant");
    this.choose(0);
  }

  private choose(index: number): void {
    this.element.children[this.chosen]?.removeAttribute("aria-selected");
    this.chosen = index % Math.max(1, this.options.length);
    const row = this.element.children[this.chosen];
    if (!row) return;
    row.ariaSelected = "true";
    row.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", row.id);
  }

  private accept(option: Option): void {
    const end = this.input.selectionStart;
    this.input.setRangeText(`${option.insert} `, end - this.word().length, end, "end");
    this.input.dispatchEvent(new Event("input"));
  }
}
