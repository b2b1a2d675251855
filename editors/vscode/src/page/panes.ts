// Tabs, of which only the one in sight does any work, and sections that are built when they open.

import { button, el, fill } from "../transcript/dom";

export interface Pane {
  element: HTMLElement;
  /** Shows the log as it stood after event `seq`. */
  show(seq: number): void;
}

export interface Tab {
  label: string;
  badge?: HTMLElement;
  make(): Pane;
}

export function tabs(className: string, list: Tab[]): Pane {
  const body = el("div", "holder");
  const panes: Pane[] = [];
  let [chosen, seq] = [0, 0];
  const buttons = list.map(({ label, badge }, index) => {
    const element = button("", label, () => {
      chosen = index;
      show(seq);
    });
    element.role = "tab";
    if (badge) element.append(" ", badge);
    return element;
  });
  function show(to: number): void {
    seq = to;
    const tab = list[chosen];
    if (!tab) return;
    const pane = (panes[chosen] ??= tab.make());
    if (!pane.element.isConnected) {
      fill(body, pane.element);
      buttons.forEach((element, index) => (element.ariaSelected = String(index === chosen)));
    }
    pane.show(seq);
  }
  const bar = el("div", "tabs", ...buttons);
  bar.role = "tablist";
  return { element: el("section", className, bar, body), show };
}

export function section(className: string, head: HTMLElement, body: () => Node[], open = false): HTMLDetailsElement {
  const element = el("details", className, head);
  const build = () => {
    if (element.open && element.childNodes.length === 1) element.append(...body());
  };
  element.addEventListener("toggle", build);
  element.open = open;
  build();
  return element;
}
