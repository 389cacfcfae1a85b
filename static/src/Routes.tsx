import { Route, Router, Switch } from "wouter";
import { CheckpointPage } from "./checkpoints/CheckpointPage";
import { CheckpointsPage } from "./checkpoints/CheckpointsPage";
import { DatasetPage } from "./data/DatasetPage";
import { DatasetsPage } from "./data/DatasetsPage";
import { EditorPage } from "./editor/EditorPage";
import { StrandedDrafts } from "./editor/saving/StrandedDrafts";
import { EvaluationPage } from "./evaluations/EvaluationPage";
import { EvaluationsPage } from "./evaluations/EvaluationsPage";
import { HomePage } from "./home/HomePage";
import { NodesPage } from "./nodes/NodesPage";
import { ComparePage } from "./runs/ComparePage";
import { RunPage } from "./runs/RunPage";
import { RunsPage } from "./runs/RunsPage";
import { decoded, usePath } from "./shell/address";
import { DeadEnd } from "./shell/Frame";
import { SweepPage } from "./sweeps/SweepPage";
import { SweepsPage } from "./sweeps/SweepsPage";

export function Routes() {
  return (
    <Router hook={usePath}>
      <Switch>
        <Route path="/" component={HomePage} />
        <Route path="/models/:id" nest>
          {({ id }) => <EditorPage key={id} id={Number(id)} />}
        </Route>
        <Route path="/datasets" component={DatasetsPage} />
        <Route path="/datasets/:id/:tab?">
          {({ id, tab }) => <DatasetPage key={id} id={Number(id)} tab={tab} />}
        </Route>
        <Route path="/runs" component={RunsPage} />
        <Route path="/runs/:id/:tab?">
          {({ id, tab }) => <RunPage key={id} id={Number(id)} tab={tab} />}
        </Route>
        <Route path="/compare/:ids/:tab?">
          {({ ids, tab }) => <ComparePage key={ids} ids={ids} tab={tab} />}
        </Route>
        <Route path="/searches" component={SweepsPage} />
        <Route path="/searches/:id">{({ id }) => <SweepPage key={id} id={Number(id)} />}</Route>
        <Route path="/checkpoints" component={CheckpointsPage} />
        <Route path="/checkpoints/:ref/:tab?">
          {({ ref, tab }) => <CheckpointPage key={ref} reference={decoded(ref)} tab={tab} />}
        </Route>
        <Route path="/evaluations" component={EvaluationsPage} />
        <Route path="/evaluations/:id">{({ id }) => <EvaluationPage key={id} id={Number(id)} />}</Route>
        <Route path="/nodes" component={NodesPage} />
        <Route>
          <DeadEnd title="Nothing is at this address">
            Check the link, or start again from your models.
          </DeadEnd>
        </Route>
      </Switch>
      <Route path="/" component={StrandedDrafts} />
    </Router>
  );
}
