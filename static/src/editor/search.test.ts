import { expect, test } from "vitest";
import { bestMatch, search } from "./search";

const kinds = ["Conv1d", "Conv2d", "ReLU", "ELU", "Hardsigmoid", "Sigmoid"].map((type) => ({
  type,
  family: "",
  summary: "",
}));

test.each([
  ["elu", "ELU"],
  ["sig", "Sigmoid"],
  ["conv", "Conv2d"],
  ["conv 1d", "Conv1d"],
  [" ", undefined],
  ["none", undefined],
])("Enter after %j adds %s", (query, type) => {
  expect(bestMatch(search(kinds, query), query)?.type).toBe(type);
});
