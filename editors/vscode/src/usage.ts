// Words for a session's use of context and money, shared by the page and the status bar.

import type { Status, Total } from "#protocol";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function dollars({ cost, unpriced }: Total): string | undefined {
  return typeof cost === "number" ? `$${cost.toFixed(cost < 1 ? 3 : 2)}${unpriced ? "+" : ""}` : undefined;
}

export function usage(status: Status): string {
  const parts: string[] = [];
  if (status.contextTokens > 0) {
    const window = status.contextWindow ? ` / ${compact.format(status.contextWindow)}` : " tokens";
    parts.push(compact.format(status.contextTokens) + window);
  }
  const cost = dollars(status.totals.session);
  if (cost) parts.push(cost);
  return parts.join(" · ");
}
