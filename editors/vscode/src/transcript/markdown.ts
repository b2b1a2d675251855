// Renders a model's Markdown. Raw HTML stays text, an image becomes a link, and the result is sanitised.

import DOMPurify from "dompurify";
import highlighter from "highlight.js/lib/common";
import markdownIt from "markdown-it";
import { asPlace, el, iconButton } from "./dom";

const parser = markdownIt({ html: false }).disable("image");
const TAGS = "p br hr h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code em strong s a table thead tbody tr th td span";
const SAFE = {
  ALLOWED_TAGS: TAGS.split(" "),
  ALLOWED_ATTR: ["href", "class", "start"],
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true as const,
};
const HIGHLIGHT_LIMIT = 20_000;
/** `src/a.rs`, `src/a.rs:12` or `a.rs:12:5`. A bare `a.b` is more often code than a file. */
const CODE_PLACE = /^(?=.*[/:])([\w./-]+\.\w+)(?::(\d+)(?:[:-]\d+)?)?$/;

function sanitised(html: string): DocumentFragment {
  return DOMPurify.sanitize(html, SAFE) ?? new DocumentFragment();
}

function settleLink(link: HTMLAnchorElement): void {
  const target = link.getAttribute("href") ?? "";
  if (/^https?:\/\//i.test(target)) {
    link.title = target;
    link.rel = "noreferrer";
    return;
  }
  link.removeAttribute("href");
  const [, path, line] = /^(?!\/\/)([^:#]+)(?:(?::|#L)(\d+)\S*)?$/.exec(parser.normalizeLinkText(target)) ?? [];
  if (path) asPlace(link, path, line);
}

function finishBlock(code: Element): void {
  const text = code.textContent;
  const language = code.className.replace("language-", "");
  if (text.length < HIGHLIGHT_LIMIT && highlighter.getLanguage(language)) {
    code.replaceChildren(sanitised(highlighter.highlight(text, { language }).value));
  }
  code.after(iconButton("copy", "Copy", () => void navigator.clipboard.writeText(text)));
}

function render(text: string, finished: boolean): DocumentFragment {
  const fragment = sanitised(parser.render(text));
  fragment.querySelectorAll("a").forEach(settleLink);
  for (const code of fragment.querySelectorAll("code")) {
    if (code.parentElement?.tagName === "PRE") {
      if (finished) finishBlock(code);
      continue;
    }
    const [, path, line] = CODE_PLACE.exec(code.textContent.slice(0, 300)) ?? [];
    if (path && !code.closest("a")) asPlace(code, path, line);
  }
  return fragment;
}

/** Markdown that grows at its end. Only its last blocks are rendered again, so a frame costs the same all along. */
export class Markdown {
  readonly element = el("div", "markdown");
  private settled = 0;
  private tail: ChildNode[] = [];

  stream(text: string): void {
    for (const node of this.tail) node.remove();
    const rest = text.slice(this.settled);
    const blocks = parser.parse(rest, {}).filter((token) => token.level === 0 && token.map);
    // The last block may yet turn out to continue the one before it.
    const line = blocks.at(-2)?.map?.[0] ?? 0;
    const head = rest.split(/(?<=\n|\r(?!\n))/, line).join("");
    if (head) this.element.append(render(head, true));
    this.settled += head.length;
    const tail = render(rest.slice(head.length), false);
    this.tail = [...tail.childNodes];
    this.element.append(tail);
  }

  /** Renders all anew, since a later line can define an earlier link. */
  finish(text: string): void {
    this.element.replaceChildren(render(text, true));
  }
}
