// Builds elements. Strings become text nodes, never markup.

type Child = Node | string | false | null | undefined;

export function el<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
}

export function icon(name: string): HTMLElement {
  const element = el("i", `codicon codicon-${name}`);
  element.ariaHidden = "true";
  return element;
}

export function button(className: string, label: Child, run: () => void, title?: string): HTMLButtonElement {
  const element = el("button", className, label);
  if (title) element.title = title;
  element.addEventListener("click", run);
  return element;
}

export function iconButton(name: string, title: string, run: () => void): HTMLButtonElement {
  const element = button("icon", icon(name), run, title);
  element.ariaLabel = title;
  return element;
}

/** Makes an element stand for a place in the workspace. It has no address, so only the page's owner can open it. */
export function asPlace(element: HTMLElement, path: string, line?: number | string | null): HTMLElement {
  element.classList.add("place");
  element.role = "link";
  element.tabIndex = 0;
  element.dataset.path = path;
  if (line) element.dataset.line = String(line);
  return element;
}
