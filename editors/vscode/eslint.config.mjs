// Lints every TypeScript and JavaScript file of the repository; `.ci/lint` runs it from the root.

import js from "@eslint/js";
import ts from "typescript-eslint";

export default [
  { ignores: ["**/dist/", "**/out/", "**/target/"] },
  js.configs.recommended,
  ...ts.configs.strict,
  {
    files: ["**/src/**/*.ts", "**/test/*.ts"],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: { "@typescript-eslint/no-floating-promises": "error" },
  },
  {
    files: ["**/src/transcript/**", "**/src/panel/**", "**/src/page/**"],
    rules: { "no-restricted-imports": ["error", { patterns: ["vscode*", "node:*", "../host/*"] }] },
  },
];
