// Bundles the extension into dist/.
// `--package [--binary FILE --target PLATFORM]` also writes belay.vsix.

import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import process from "node:process";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { notices } from "./notices.mjs";

const { values } = parseArgs({
  options: { package: { type: "boolean" }, binary: { type: "string" }, target: { type: "string" } },
});
const common = { bundle: true, minify: true, metafile: true, target: "es2023", outdir: "dist" };

const bundles = await Promise.all([
  build({ ...common, entryPoints: ["src/host/extension.ts"], platform: "node", external: ["vscode"] }),
  build({
    ...common,
    entryPoints: { panel: "src/panel/main.ts", style: "src/panel/panel.css" },
    loader: { ".ttf": "file" },
  }),
]);

if (values.package) {
  rmSync("dist/bin", { recursive: true, force: true });
  if (values.binary) {
    mkdirSync("dist/bin");
    copyFileSync(values.binary, "dist/bin/belay");
  }
  copyFileSync("../../LICENSE", "LICENSE");
  writeFileSync("dist/NOTICES.txt", notices(bundles));
  const { createVSIX } = await import("@vscode/vsce");
  await createVSIX({
    packagePath: "belay.vsix",
    dependencies: false,
    allowMissingRepository: true,
    target: values.target ?? (values.binary && `${process.platform}-${process.arch}`),
  });
}
