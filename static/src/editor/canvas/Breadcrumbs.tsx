import { NativeSelect } from "@mantine/core";
import { IconChevronRight } from "@tabler/icons-react";
import { Fragment } from "react";
import { Link } from "wouter";
import { joinPath, type Step } from "../../document/scope";
import { useCheck } from "../report";
import { useScope } from "../session";
import { addressOf, openDesign, useWorkspace } from "../workspace";

/** Shows the way into the open block. */
export function Breadcrumbs() {
  const { steps } = useScope();
  const last = steps.at(-1);
  if (!last) return null;
  return (
    <nav className="chip breadcrumbs" aria-label="Blocks">
      <Link href="/">Model</Link>
      {steps.map((step) => (
        <Fragment key={step.path}>
          <IconChevronRight size={12} aria-hidden />
          {step === last ? (
            <b aria-current="page">{step.layer.name}</b>
          ) : (
            <Link href={addressOf(joinPath(step.path, step.copy))}>{step.layer.name}</Link>
          )}
        </Fragment>
      ))}
      <span>{last.block}</span>
      {last.copy !== undefined && <CopyChoice step={last} />}
    </nav>
  );
}

/** Chooses among a repeated block's copies, which have the same layers but may differ in shapes and health. */
function CopyChoice({ step }: { step: Step }) {
  const workspace = useWorkspace();
  const paths = new Set(useCheck().report?.layers.map(({ path }) => path));
  const copies = [0];
  while (paths.has(joinPath(step.path, copies.length))) copies.push(copies.length);
  return (
    <NativeSelect
      aria-label="Copy"
      variant="unstyled"
      size="xs"
      data={copies.map((copy) => ({ value: String(copy), label: `copy ${copy}` }))}
      value={String(step.copy)}
      onChange={({ target }) => openDesign(workspace, joinPath(step.path, target.value))}
    />
  );
}
