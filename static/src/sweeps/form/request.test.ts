import { expect, test } from "vitest";
import type { JobRequest } from "../../api/types";
import { sweepRequest } from "./request";

const JOB = { model_id: 1 } as JobRequest;
const LISTS = { epochs: [5, 10], batch_size: [16, 32, 64] };

test("a few combinations are each tried once, and anything larger is guided", () => {
  expect(sweepRequest(JOB, { space: LISTS })).toMatchObject({ trials: 6, sampler: "grid" });
  expect(sweepRequest(JOB, { space: LISTS, trials: 5 })).toMatchObject({ trials: 5, sampler: "tpe" });
  expect(sweepRequest(JOB, { space: LISTS, sampler: "random" })).toMatchObject({ sampler: "random" });
  const space = { ...LISTS, "optimizer.lr": { low: 0.001, high: 0.1 } };
  expect(sweepRequest(JOB, { space })).toMatchObject({ trials: 30, sampler: "tpe" });
});
