import { expect, test } from "vitest";
import { areFewMedia, filesNamed } from "./pairing";

function places(names: string[], sent: string[]) {
  const files = sent.map((name, place) => ({ name, place }));
  return filesNamed(names, files).map((file) => file?.place);
}

test("a prediction finds its file by name, however the name was respelt on the way", () => {
  const sent = ["._b.png", 'say "hi".png', "b.png", "9.41\u00a0AM.png", "cafe\u0301.png"];
  expect(places(["b.png", "say %22hi%22.png", "9.41 AM.png", "café.png"], sent)).toEqual([2, 1, 3, 4]);
});

test("files of one name keep their order, and none is guessed if one was left out", () => {
  expect(places(["1.png", "2.png", "1.png"], ["1.png", "2.png", "1.png"])).toEqual([0, 1, 2]);
  expect(places(["2.png", "1.png"], ["1.png", "2.png", "1.png"])).toEqual([1, undefined]);
});

test("a hidden file among images does not turn the answer into a download", () => {
  const image = { name: "a.png", type: "image/png" };
  expect(areFewMedia([{ name: ".directory", type: "" }, image])).toBe(true);
  expect(areFewMedia([{ name: "labels.csv", type: "text/csv" }, image])).toBe(false);
});
