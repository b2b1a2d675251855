// Bundles src/page into the template that `belay export --html` fills in. The result is committed, so that
// building belay needs no npm. `--check` writes nothing, and fails if the committed file is out of date.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { build } from "esbuild";
import { notices } from "./notices.mjs";

const TEMPLATE = "../../server/src/page/template.generated.html";

const bundle = await build({
  entryPoints: ["src/page/main.ts", "src/page/page.css"],
  bundle: true,
  minify: true,
  metafile: true,
  legalComments: "none",
  target: "es2023",
  loader: { ".ttf": "dataurl" },
  outdir: "dist",
  write: false,
});
const [script = "", style = ""] = [".js", ".css"].map(
  (ending) => bundle.outputFiles.find((file) => file.path.endsWith(ending))?.text,
);

/** @param {string} text */
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
const policy = `default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; font-src data:; base-uri 'none'; form-action 'none'`;

const page = `<!doctype html>
<!-- Generated from editors/vscode/src/page of belay by \`npm run page\`. -->
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>belay</title>
<style>${style}</style>
<body>
<noscript>This page needs JavaScript to show the session.</noscript>
<script type="application/json" id="session">{{session}}</script>
<script>${script}</script>
<script type="text/plain" id="licences">
${notices([bundle]).replaceAll("\r", "")}
</script>
`;

if (!process.argv.includes("--check")) writeFileSync(TEMPLATE, page);
else if (readFileSync(TEMPLATE, "utf8") !== page) {
  process.stderr.write(`${TEMPLATE} is out of date; run \`npm run page\` in editors/vscode.\n`);
  process.exitCode = 1;
}
