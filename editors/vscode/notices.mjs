// The licences of the packages that went into a bundle.

import { readFileSync, readdirSync } from "node:fs";

/**
 * @param {{ metafile?: import("esbuild").Metafile }[]} bundles
 * @returns {string}
 */
export function notices(bundles) {
  const inputs = bundles.flatMap((bundle) => Object.keys(bundle.metafile?.inputs ?? {}));
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const texts = [...folders].sort().flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => /^licen[cs]e/i.test(name))
      .sort()
      .map((name) => `${folder.replace(/.*node_modules\//, "")}\n\n${readFileSync(`${folder}/${name}`, "utf8")}`),
  );
  return texts.join("\n\n");
}
