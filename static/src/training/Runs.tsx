import { Group, Select, Stack } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Redirect, useLocation, useRoute } from "wouter";
import { api, reply } from "../api/client";
import { jobQuery, jobsQuery, queryClient, refresh } from "../api/queries";
import type { Job } from "../api/types";
import { useSession } from "../editor/session";
import { DeleteButton } from "../shell/DeleteButton";
import { formatTime } from "../shell/format";
import { Loaded } from "../shell/states";
import { NotTrainedYet } from "./NotTrainedYet";
import { Run } from "./Run";

export function Runs() {
  const query = useQuery(jobsQuery(useSession().model.id));
  const [, params] = useRoute("/runs/:id");
  return (
    <Loaded query={query} what="the runs">
      {(jobs) => {
        if (params) return <ChosenRun key={params.id} id={Number(params.id)} jobs={jobs} />;
        if (jobs[0]) return <Redirect to={`/runs/${jobs[0].id}`} replace />;
        return (
          <NotTrainedYet title="No runs yet">
            Train this model, and its curves appear here as it learns.
          </NotTrainedYet>
        );
      }}
    </Loaded>
  );
}

function ChosenRun({ id, jobs }: { id: number; jobs: Job[] }) {
  const [, navigate] = useLocation();
  const query = useQuery(jobQuery(id));
  const model_id = useSession().model.id;
  async function remove() {
    await reply(api.DELETE("/api/jobs/{job_id}", { params: { path: { job_id: id } } }));
    await queryClient.invalidateQueries(jobsQuery(model_id));
    navigate("/runs", { replace: true });
    void refresh("checkpoints");
  }
  return (
    <Stack gap="sm">
      <Group gap={6} wrap="nowrap">
        <Select
          flex={1}
          aria-label="Run"
          placeholder="Choose a run"
          data={jobs.map((job) => ({
            value: String(job.id),
            label: `Run ${job.id} · ${formatTime(job.created_at)}`,
          }))}
          value={String(id)}
          onChange={(chosen) => navigate(`/runs/${chosen}`)}
        />
        <DeleteButton
          what={`run ${id}`}
          consequence="Its curves and its unnamed checkpoints go with it. Named checkpoints stay."
          remove={remove}
        />
      </Group>
      <Loaded query={query} what="this run">
        {(job) => <Run job={job} />}
      </Loaded>
    </Stack>
  );
}
