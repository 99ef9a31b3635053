import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const testFunctions = { from: "package", package: "node:test", name: ["test", "suite"] };

export default defineConfig({
  files: ["**/*.ts", "**/*.mts"],
  extends: [typescript.configs.strictTypeChecked, typescript.configs.stylisticTypeChecked],
  languageOptions: { parserOptions: { project: "tsconfig.json", tsconfigRootDir: import.meta.dirname } },
  rules: {
    "max-len": ["error", 120],
    "@typescript-eslint/no-floating-promises": ["error", { allowForKnownSafeCalls: [testFunctions] }],
  },
});
