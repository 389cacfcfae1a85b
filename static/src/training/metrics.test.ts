import { expect, test } from "vitest";
import { describeScore, formatMetric, headlineOf, losesToBaseline } from "./metrics";

test.each([
  ["accuracy", 0.4, 0.5, true],
  ["accuracy", 0.5, 0.5, false],
  ["price.rmse", 3, 2, true],
  ["loss", 1, 2, false],
  ["loss", 1, undefined, false],
  ["recall", 0.97, 1, false],
  ["kind.recall", 0.97, 1, false],
])("%s of %s against a baseline of %s loses: %s", (name, value, naive, loses) => {
  expect(losesToBaseline(name, value, naive)).toBe(loses);
});

test("a score says which rows it is from, and a training one never stands in for a validation one", () => {
  const trained = { loss: 0.1, accuracy: 0.99 };
  const validated = { ...trained, val_loss: 0.4, val_accuracy: 0.8 };
  expect(describeScore(trained)).toBe("Accuracy 99% on training rows");
  expect(describeScore({ val_loss: 4, val_loss_per_character: 2 }, {}, 10)).toContain(
    "10 validation passages",
  );
  expect(describeScore(validated)).toBe("Accuracy 80% on validation rows");
  expect(describeScore(validated, { val_accuracy: [0.49, 0.943] }, 10)).toBe(
    "Accuracy 80% (49–94.3%) on 10 validation rows",
  );
  expect(headlineOf({ ...validated, val_auc: 0.7 }, {}, "validation", "val_auc")?.value).toBe(0.7);
  expect(headlineOf(trained, {}, "validation")).toBeUndefined();
});

test("scores that an evaluation's table of classes gives in percent are in percent everywhere", () => {
  const shown = ["val_recall", "kind.precision", "f1", "loss"].map((name) => formatMetric(name, 0.94118));
  expect(shown).toEqual(["94.1%", "94.1%", "94.1%", "0.9412"]);
  expect(formatMetric("val_exact_match", 0.65)).toBe("65%");
});

test("a forecast is summed up by its MASE, and never by an R² that is pooled over series", () => {
  const scores = { loss: 1, r2: 0.99, rmse: 3, mase: 1.4, smape: 12.34 };
  expect(headlineOf(scores)?.name).toBe("mase");
  expect(losesToBaseline("mase", 1.4, 1)).toBe(true);
  expect(formatMetric("smape", scores.smape)).toBe("12.3%");
});

test("a detector's loss is not judged by the baseline's", () => {
  expect(losesToBaseline("loss", 1.3, 0.9, ["loss", "accuracy"])).toBe(true);
  expect(losesToBaseline("loss", 1.3, 0.9, ["loss", "map50"])).toBe(false);
});
