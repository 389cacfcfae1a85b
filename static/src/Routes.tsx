import { Route, Router, Switch } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { DatasetPage } from "./data/DatasetPage";
import { EditorPage } from "./editor/EditorPage";
import { HomePage } from "./home/HomePage";
import { DeadEnd } from "./shell/Frame";

export function Routes() {
  return (
    <Router hook={useHashLocation}>
      <Switch>
        <Route path="/" component={HomePage} />
        <Route path="/datasets/:id">{({ id }) => <DatasetPage key={id} id={Number(id)} />}</Route>
        <Route path="/models/:id" nest>
          {({ id }) => <EditorPage key={id} id={Number(id)} />}
        </Route>
        <Route>
          <DeadEnd title="Nothing is at this address">
            Check the link, or start again from your models.
          </DeadEnd>
        </Route>
      </Switch>
    </Router>
  );
}
