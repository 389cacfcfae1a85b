import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  plugins: [react()],
  // The server puts a fresh nonce here for each reply.
  html: { cspNonce: "NONCE_OF_THIS_REPLY" },
  build: {
    outDir: "../app/page",
    emptyOutDir: true,
    chunkSizeWarningLimit: 1600,
    // Dependencies carry directives for React's compiler, which mean nothing in a bundle.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
  server: { proxy: { "/api": "http://127.0.0.1:8000" } },
});
