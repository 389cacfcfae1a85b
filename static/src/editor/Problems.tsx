import { Anchor, Stack } from "@mantine/core";
import { Link, useLocation } from "wouter";
import type { Problem } from "../api/types";
import { findLayer } from "../document/graph";
import { Message } from "../shell/Message";
import { useReveal } from "./canvas/view";
import { FixButton } from "./FixButton";
import { rootOf, toneOf } from "./report";
import { useSession } from "./session";
import { ToneIcon } from "./ToneIcon";

export function Problems({ problems, locate = false }: { problems: Problem[]; locate?: boolean }) {
  if (problems.length === 0) return null;
  return (
    <Stack gap={6}>
      {problems.map((problem) => (
        <div key={`${problem.layer} ${problem.message}`} className="problem" data-tone={toneOf(problem)}>
          <ToneIcon tone={toneOf(problem)} />
          <Message text={problem.message} />{" "}
          {toneOf(problem) === "hint" ? (
            <Anchor component={Link} href="/data" inherit>
              Choose data
            </Anchor>
          ) : (
            locate && problem.layer && <ShowLayer name={rootOf(problem.layer)} />
          )}
          {problem.fixes.map((fix) => (
            <FixButton key={fix.label} fix={fix} />
          ))}
        </div>
      ))}
    </Stack>
  );
}

function ShowLayer({ name }: { name: string }) {
  const session = useSession();
  const reveal = useReveal();
  const [, navigate] = useLocation();
  if (!findLayer(session.graph, name)) return null;
  function show() {
    session.select([name]);
    reveal(name);
    navigate("/");
  }
  return (
    <Anchor component="button" type="button" inherit onClick={show}>
      Show layer
    </Anchor>
  );
}
