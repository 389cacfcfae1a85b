import { Loader, Tabs } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useLocation } from "wouter";
import { jobsQuery } from "../api/queries";
import { isActive } from "../api/types";
import { ModelCheckpoints } from "../training/Checkpoints";
import { Runs } from "../training/Runs";
import { TrainForm } from "../training/TrainForm";
import { Inspector } from "./inspector/Inspector";
import { useSession } from "./session";
import { addressOf } from "./workspace";

/** Gives the tab of each address under a model. The data dialog opens over the Train tab. */
const TABS = new Map([
  ["train", "train"],
  ["data", "train"],
  ["runs", "runs"],
  ["checkpoints", "checkpoints"],
]);

export function SidePanel() {
  const [location, navigate] = useLocation();
  const session = useSession();
  const isTraining = useQuery(jobsQuery(session.model.id)).data?.some(isActive);
  const tab = TABS.get(location.split("/")[1] ?? "") ?? "design";
  return (
    <Tabs
      className="side-panel"
      keepMounted={false}
      value={tab}
      onChange={(next) => navigate(next === "design" ? addressOf(session.scope.path) : `/${next}`)}
    >
      <Tabs.List grow>
        <Tabs.Tab value="design">Design</Tabs.Tab>
        <Tabs.Tab value="train">Train</Tabs.Tab>
        <Tabs.Tab value="runs" rightSection={isTraining && <Loader size={11} />}>
          Runs
        </Tabs.Tab>
        <Tabs.Tab value="checkpoints">Checkpoints</Tabs.Tab>
      </Tabs.List>
      <Tabs.Panel value="design" className="scrolls inspector">
        <Inspector />
      </Tabs.Panel>
      <Tabs.Panel value="train" className="scrolls">
        <TrainForm />
      </Tabs.Panel>
      <Tabs.Panel value="runs" className="scrolls">
        <Runs />
      </Tabs.Panel>
      <Tabs.Panel value="checkpoints" className="scrolls">
        <ModelCheckpoints />
      </Tabs.Panel>
    </Tabs>
  );
}
