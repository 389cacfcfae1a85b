import { expect, test } from "vitest";
import { fieldAbout, withLabels } from "./labels";

test.each([
  ["Lower `data.window` or `data.horizon`.", "Lower `Rows of history` or `Rows ahead`."],
  ["`age` in `rows[0]` is no number.", "`age` in row 1 is no number."],
  ["Name a dataset like it in `dataset_id`.", "Name a dataset like it in `Dataset`."],
  ["`job.seed` should be under 5.", "`Seed` should be under 5."],
  ["`data.preprocess.x.crop` is for pictures.", "`Crop` is for pictures."],
  ["Set `init_from.strict` to false to go on.", "Turn on `Load only what fits` to go on."],
  [
    "A number as `threshold` is for two classes, but `task` has 3.",
    "A number as `Threshold` is for two classes, but `task` has 3.",
  ],
])("%s names labels", (message, shown) => {
  expect(withLabels(message)).toBe(shown);
});

test("a column or a layer that is called like a key keeps its name", () => {
  const message = "Training never saw `positive` in `monitor`, which feeds `data.fc`.";
  expect([withLabels(message), fieldAbout(message)]).toEqual([message, undefined]);
});

test("a refusal is about the first field that it names", () => {
  expect(fieldAbout("`day` repeats. Use `data.series`, or a finer `data.time`.")?.key).toBe("data.series");
});
