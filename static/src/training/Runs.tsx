/** Shows the editor's panel of runs. */

import { ActionIcon, Group, Select, Stack, Tooltip } from "@mantine/core";
import { IconArrowsMaximize, IconTable } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Redirect, useLocation, useRoute } from "wouter";
import { jobQuery, jobsQuery } from "../api/queries";
import type { Job } from "../api/types";
import { RunCheckpoints } from "../checkpoints/CheckpointCard";
import { PredictUnlabelledOfRun } from "../checkpoints/PredictUnlabelled";
import { useSession } from "../editor/session";
import { SeeErrors } from "../evaluations/actions";
import { formatTime } from "../shell/format";
import { Loaded } from "../shell/states";
import { ModelSweeps } from "../sweeps/links";
import { taskView } from "../tasks/registry";
import { MainCurves } from "./Curves";
import { useLive } from "./events";
import { NotTrainedYet } from "./NotTrainedYet";
import { DeleteRun, RunAgain, RunControls, RunCurl } from "./RunControls";
import { StrongBaseline } from "./StrongBaseline";
import { Position, RunProblems, StatusBadge } from "./status";

export function Runs() {
  const model_id = useSession().model.id;
  const query = useQuery(jobsQuery(model_id));
  const [, params] = useRoute("/runs/:id");
  const id = params && Number(params.id);
  return (
    <Loaded query={query} what="the runs">
      {(all) => {
        const jobs = all.filter((job) => job.sweep_id === null || job.id === id);
        if (id === null && jobs[0]) return <Redirect to={`/runs/${jobs[0].id}`} replace />;
        return (
          <>
            {all.some(({ sweep_id }) => sweep_id !== null) && <ModelSweeps model_id={model_id} />}
            {id !== null ? (
              <ChosenRun key={id} id={id} jobs={jobs} />
            ) : (
              <NotTrainedYet title={all.length > 0 ? "No other runs yet" : "No runs yet"}>
                Train this model, and its curves appear here as it learns.
              </NotTrainedYet>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function ChosenRun({ id, jobs }: { id: number; jobs: Job[] }) {
  const [, navigate] = useLocation();
  const query = useQuery(jobQuery(id));
  return (
    <Stack gap="xs">
      <Group gap={4} wrap="nowrap">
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
        <Away label="All curves, the log and the settings" href={`#/runs/${id}`}>
          <IconArrowsMaximize size={15} />
        </Away>
        <Away label="Compare the runs of this model" href={`#/runs?model=${useSession().model.id}`}>
          <IconTable size={15} />
        </Away>
      </Group>
      <Loaded query={query} what="this run">
        {(job) => <Run job={job} />}
      </Loaded>
    </Stack>
  );
}

function Away({ label, href, children }: { label: string; href: string; children: ReactNode }) {
  return (
    <Tooltip label={label}>
      <ActionIcon component="a" href={href} aria-label={label}>
        {children}
      </ActionIcon>
    </Tooltip>
  );
}

function Run({ job }: { job: Job }) {
  const [, navigate] = useLocation();
  const { stored, rows, progress } = useLive(job);
  const { RunSection } = taskView(job.data.task);
  return (
    <>
      <Group gap={6} wrap="nowrap" mih={26}>
        <StatusBadge job={job} isLive />
        <Group gap={6} ml="auto" wrap="nowrap">
          <RunControls job={job} />
        </Group>
      </Group>
      <Position job={job} progress={progress} />
      <RunProblems job={job} />
      <Loaded query={stored} what="the curves">
        {() => <MainCurves job={job} rows={rows} />}
      </Loaded>
      {RunSection && <RunSection job={job} />}
      <StrongBaseline job={job} />
      <PredictUnlabelledOfRun job={job} />
      <RunCheckpoints job={job} />
      <SeeErrors job={job} variant="default" />
      <Group gap={4} mt={4}>
        <RunAgain job={job} />
        <Group gap={4} ml="auto">
          <RunCurl job={job} />
          <DeleteRun job={job} onDeleted={() => navigate("/runs", { replace: true })} />
        </Group>
      </Group>
    </>
  );
}
