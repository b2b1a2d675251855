// The scrolling part of the page: the live transcript, and older pages above it as the user scrolls up.

import type { Event } from "#protocol";
import type { Actions } from "../transcript/card";
import { button, el, fill } from "../transcript/dom";
import { Transcript } from "../transcript/view";
import { post } from "./host";

const actions: Actions = {
  decide: (id, decision, message) => post({ type: "decide", id, decision, message }),
  showCall: (id) => post({ type: "showCall", id }),
  goBack: (way, place) => post({ type: "goBack", way, place }),
};

function welcome(): HTMLElement {
  const hints = [
    ["@", "attach a file"],
    ["/", "run a command"],
    ["Enter", "send, or queue for the next turn"],
    [navigator.userAgent.includes("Mac") ? "⌘ Enter" : "Ctrl Enter", "steer the running turn"],
    ["Esc", "cancel"],
  ];
  const rows = hints.flatMap(([key, does]) => [el("dt", "", el("kbd", "", key)), el("dd", "", does)]);
  return el("div", "welcome", el("h1", "", "What shall we work on?"), el("dl", "", ...rows));
}

export class History {
  private readonly pages = el("div", "pages");
  private readonly earlier = button("link earlier", "Show earlier messages", () => post({ type: "older" }));
  readonly element = el("main", "", this.earlier, this.pages, welcome());
  private live = new Transcript(actions);
  private following = true;
  private top = 0;
  private frame = 0;

  constructor() {
    this.element.tabIndex = 0;
    this.element.ariaLabel = "Conversation";
    this.earlier.hidden = true;
    this.element.addEventListener("scroll", () => this.scrolled(), { passive: true });
    const sizes = new ResizeObserver(() => this.following && this.follow());
    sizes.observe(this.pages);
    sizes.observe(this.element);
    this.pages.addEventListener("click", (event) => this.activate(event));
    this.pages.addEventListener("keydown", (event) => event.key === "Enter" && this.activate(event));
  }

  open(events: Event[], more: boolean): void {
    this.live = new Transcript(actions);
    this.live.add(events);
    this.live.paint();
    fill(this.pages, this.live.element);
    this.earlier.hidden = !more;
    this.follow();
  }

  append(events: Event[]): void {
    this.live.add(events);
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.live.paint();
    });
  }

  prepend(events: Event[], more: boolean): void {
    const page = new Transcript(actions);
    page.add(events);
    page.paint();
    const below = this.element.scrollHeight - this.element.scrollTop;
    this.pages.prepend(page.element);
    this.earlier.hidden = !more;
    this.element.scrollTop = this.element.scrollHeight - below;
  }

  follow(): void {
    this.following = true;
    this.element.scrollTop = this.element.scrollHeight;
    this.top = this.element.scrollTop;
  }

  /** Only a move upwards stops following: the end also gets out of sight when the text grows. */
  private scrolled(): void {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollHeight - scrollTop - clientHeight < 8) this.following = true;
    else if (scrollTop < this.top) this.following = false;
    if (scrollTop < this.top && scrollTop < 400 && !this.earlier.hidden) post({ type: "older" });
    this.top = scrollTop;
  }

  private activate(event: UIEvent): void {
    const place = (event.target as Element).closest<HTMLElement>("[data-path]");
    if (!place?.dataset.path) return;
    event.preventDefault();
    post({ type: "openPath", path: place.dataset.path, line: Number(place.dataset.line) || undefined });
  }
}
