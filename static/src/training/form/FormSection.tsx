import { Accordion, Text } from "@mantine/core";
import type { ReactNode } from "react";
import type { Schema } from "../../document/values";
import { FaultScope, useFaults } from "../../shell/faults";
import { titleOf } from "../../shell/format";
import { useRefusedFields } from "../../shell/refusals";
import { useMarks } from "../../sweeps/form/marks";
import { settingTitle } from "../../sweeps/space";

const ABOVE_THE_SECTIONS = ["optimizer.type", "optimizer.lr"];

interface FormSectionProps {
  title: string;
  summary: string;
  /** Lists what the paths of its settings start with. */
  holds?: string[];
  children: ReactNode;
}

/** Shows settings in a collapsible section, with a few words on how they stand. */
export function FormSection({ title, summary, holds = [], children }: FormSectionProps) {
  const isHeld = (path: string) =>
    holds.some((start) => path.startsWith(start)) && !ABOVE_THE_SECTIONS.includes(path);
  const searched = Object.keys(useMarks().space).filter(isHeld);
  const { faults, report } = useFaults();
  const refused = useRefusedFields().find(({ key }) => isHeld(key));
  const faulty = faults.find(({ reason }) => reason) ?? refused;
  const standing = searched.length > 0 ? `Searched: ${searched.map(settingTitle).join(", ")}` : summary;
  return (
    // The value becomes part of an id.
    <Accordion.Item value={title.replaceAll(" ", "-")}>
      <Accordion.Control>
        {title}
        <Text span inherit fw={400} c={faulty ? "var(--mantine-color-error)" : "dimmed"} truncate>
          {faulty ? `Check ${faulty.label}` : standing}
        </Text>
      </Accordion.Control>
      {/* A field that was unmounted would lose its text, and stop holding the form back. */}
      <Accordion.Panel keepMounted={faults.length > 0} keepMountedMode="display-none">
        <FaultScope value={report}>{children}</FaultScope>
      </Accordion.Panel>
    </Accordion.Item>
  );
}

/** Returns the settings that are not at their defaults, in words. */
export function changesIn(values: object | null | undefined, schema?: Schema, omit: string[] = []): string {
  return Object.entries(values ?? {})
    .filter(
      ([key, value]) =>
        value != null && !omit.includes(key) && String(value) !== String(schema?.properties?.[key]?.default),
    )
    .map(([key, value]) => `${titleOf(key).toLowerCase()}${value === true ? "" : ` ${value}`}`)
    .join(", ");
}
