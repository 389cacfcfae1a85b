import { Anchor, Stack } from "@mantine/core";
import { Link } from "wouter";
import type { Problem } from "../api/types";
import { locate } from "../document/scope";
import { Message } from "../shell/Message";
import { showLayer } from "./actions/moving";
import { FixButton } from "./FixButton";
import { toneOf } from "./findings";
import { ToneIcon } from "./ToneIcon";
import { useWorkspace } from "./workspace";

export function Problems({ problems, locate: locates = false }: { problems: Problem[]; locate?: boolean }) {
  if (problems.length === 0) return null;
  return (
    <Stack gap={6}>
      {problems.map((problem) => (
        <div key={`${problem.layer} ${problem.message}`} className="problem" data-tone={toneOf(problem)}>
          <ToneIcon tone={toneOf(problem)} />
          <Message text={problem.message} />{" "}
          {toneOf(problem) === "hint" ? (
            <Anchor component={Link} href="/data" inherit underline="always">
              Choose data
            </Anchor>
          ) : (
            locates && problem.layer && <ShowLayer path={problem.layer} />
          )}
          {problem.fixes.map((fix) => (
            <FixButton key={fix.label} fix={fix} />
          ))}
        </div>
      ))}
    </Stack>
  );
}

function ShowLayer({ path }: { path: string }) {
  const workspace = useWorkspace();
  if (!locate(workspace.session.graph, path)) return null;
  return (
    <Anchor
      component="button"
      type="button"
      inherit
      underline="always"
      onClick={() => showLayer(workspace, path)}
    >
      Show layer
    </Anchor>
  );
}
