// Paths are relative to the top of the repository, where `make lint-javascript` runs.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["src/web/assets/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["tests/browser/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
