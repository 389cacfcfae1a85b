import type { Checkpoint } from "../api/types";
import { DeleteCheckpoint, NameButton } from "./actions";
import { Downloads } from "./Downloads";

export function CheckpointTools({ checkpoint }: { checkpoint: Checkpoint }) {
  return (
    <>
      <NameButton checkpoint={checkpoint} />
      <Downloads checkpoint={checkpoint} />
      <DeleteCheckpoint checkpoint={checkpoint} />
    </>
  );
}
