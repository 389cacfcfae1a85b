import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { defineConfig, type Plugin } from "vite";

const RUNTIME = new URL(import.meta.resolve("onnxruntime-web/ort-wasm-simd-threaded.wasm"));

/** Adds the runtime's WebAssembly as a script, since a page that is opened from a file can fetch nothing. */
const runtime: Plugin = {
  name: "runtime",
  enforce: "pre",
  // Vite would put into the bundle every file that the runtime looks for beside this address.
  transform: (code) => code.replaceAll("import.meta.url", "location.href"),
  generateBundle() {
    const packed = gzipSync(readFileSync(RUNTIME)).toString("base64");
    const source = `document.currentScript.content = "${packed}";\n`;
    this.emitFile({ type: "asset", fileName: "runtime.js", source });
  },
};

/** Adds the text of the tokenizer's licence, which asks for a copy to go with the code. */
const licence: Plugin = {
  name: "licence",
  generateBundle() {
    const source = readFileSync(new URL("../LICENSE", import.meta.resolve("@huggingface/tokenizers")));
    this.emitFile({ type: "asset", fileName: "LICENSE-Apache-2.0.txt", source });
  },
};

// Builds the files that every web demo has. A page that is opened from a file can load no modules.
export default defineConfig({
  plugins: [runtime, licence],
  publicDir: "demo/public",
  build: {
    outDir: "../app/page/web-demo",
    emptyOutDir: true,
    reportCompressedSize: false,
    lib: { entry: "demo/main.ts", formats: ["iife"], name: "layersmith", fileName: () => "demo.js" },
  },
});
