import { expect, test } from "vitest";
import { fieldAbout, withLabels } from "./labels";

test.each([
  ["Lower `data.window` or `data.horizon`.", "Lower `Rows of history` or `Rows ahead`."],
  ["`age` in `rows[0]` is no number.", "`age` in row 1 is no number."],
  ["Name a dataset like it in `dataset_id`.", "Name a dataset like it in `Dataset`."],
  ["Try a smaller `batch_size` or a smaller model.", "Try a smaller `Batch size` or a smaller model."],
  ["A `batch_size` of 1,024 fits.", "A `Batch size` of 1,024 fits."],
  ["`batch_size` should be at least 1.", "`Batch size` should be at least 1."],
  ["Each takes a GPU, so set `device` to `cuda`.", "Each takes a GPU, so set `Device` to `cuda`."],
  ["`job.seed` should be under 5.", "`Seed` should be under 5."],
  ["`data.preprocess.x.crop` is for images.", "`Crop` is for images."],
  ["Set `init_from.strict` to false to go on.", "Turn on `Load only what fits` to go on."],
  [
    "A number as `threshold` is for two classes, but `task` has 3.",
    "A number as `Threshold` is for two classes, but `task` has 3.",
  ],
])("%s names labels", (message, shown) => {
  expect(withLabels(message)).toBe(shown);
});

test.each([
  "Training never saw `positive` in `monitor`, which feeds `data.fc`.",
  "The dataset has no column `size`. Choose from `batch_size`, `dataset_id` and `model_version`.",
])("a column or a layer that is called like a key keeps its name: %s", (message) => {
  expect([withLabels(message), fieldAbout(message)]).toEqual([message, undefined]);
});

test("a refusal is about the first field that it names", () => {
  expect(fieldAbout("`day` repeats. Use `data.series`, or a finer `data.time`.")?.key).toBe("data.series");
});
