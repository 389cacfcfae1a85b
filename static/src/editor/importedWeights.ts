import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { jobsQuery, listedCheckpointsQuery } from "../api/queries";
import { propose, useSetup } from "../training/setup";
import { useSession } from "./session";

const NOTE = "Training starts from this model’s own weights. To start afresh, clear Starting weights.";

/** A model that came with weights starts from them, in any browser, until it has a run or other settings. */
export function useImportedWeights(): void {
  const { model } = useSession();
  // Until its runs are known, every setup looks empty.
  const areRunsKnown = useQuery(jobsQuery(model.id)).isSuccess;
  const enabled = Object.keys(useSetup()[0]).length === 0 && areRunsKnown;
  const checkpoints = useQuery({ ...listedCheckpointsQuery({ model_id: model.id }), enabled }).data?.items;
  // Trained weights have an epoch, and those that were uploaded later have a report.
  const checkpoint = checkpoints?.find((each) => each.epoch === null && each.init_report === null)?.id;
  useEffect(() => {
    // Not strict, since the head takes its size from whatever data is chosen.
    if (enabled && checkpoint) propose(model, { init_from: { checkpoint, strict: false } }, [NOTE]);
  }, [enabled, checkpoint, model]);
}
