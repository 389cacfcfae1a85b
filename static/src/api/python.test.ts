import { expect, test } from "vitest";
import type { Call } from "./curl";
import { python } from "./python";

function statements(call: Call): string[] {
  return python(call, "http://127.0.0.1:8000/", false).trimEnd().split("\n").slice(3);
}

test("a download opens the checkpoint by its name or its id", () => {
  const named = statements({
    method: "GET",
    path: "/checkpoints/a%20%22b/download?format=onnx-raw",
    saves: true,
  });
  expect(named).toEqual([
    String.raw`model = bench.checkpoints["a \"b"]`,
    'path = model.download(".", format="onnx-raw")',
  ]);
  expect(statements({ method: "GET", path: "/checkpoints/7/download" })[0]).toBe(
    "model = bench.checkpoints[7]",
  );
});

test("a route with no call of its own goes through request", () => {
  expect(statements({ method: "PATCH", path: "/checkpoints/7", body: { name: null, move: true } })).toEqual([
    "reply = bench.request(",
    '    "PATCH",',
    '    "/checkpoints/7",',
    '    {"name": None, "move": True},',
    ")",
    "print(reply)",
  ]);
  expect(statements({ method: "GET", path: "/evaluations/2/download", saves: true })).toEqual([
    'path = bench.request("GET", "/evaluations/2/download", out=".")',
  ]);
});
