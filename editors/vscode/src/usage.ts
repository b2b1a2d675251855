// Words for a session's use of context and money, shared by the page and the status bar.

import type { Status } from "#protocol";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function usage(status: Status): string {
  const parts: string[] = [];
  if (status.contextTokens > 0) {
    const window = status.contextWindow ? ` / ${compact.format(status.contextWindow)}` : " tokens";
    parts.push(compact.format(status.contextTokens) + window);
  }
  const { cost, unpriced } = status.totals.session;
  if (typeof cost === "number") parts.push(`$${cost.toFixed(cost < 1 ? 3 : 2)}${unpriced ? "+" : ""}`);
  return parts.join(" · ");
}
