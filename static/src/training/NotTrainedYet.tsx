import { Button } from "@mantine/core";
import { Link } from "wouter";
import { Empty } from "../shell/states";

export function NotTrainedYet({ title, children }: { title: string; children: string }) {
  const action = (
    <Button component={Link} href="/train">
      Set up training
    </Button>
  );
  return (
    <Empty title={title} actions={action}>
      {children}
    </Empty>
  );
}
