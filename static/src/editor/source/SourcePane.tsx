import "./source.css";

import { Button, CloseButton, Group, Text } from "@mantine/core";
import { useClipboard, useDebouncedValue } from "@mantine/hooks";
import { IconCheck, IconCopy, IconDownload } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ApiError, api, reply } from "../../api/client";
import { CopyAsCode } from "../../shell/CopyAsCode";
import { Message } from "../../shell/Message";
import { Empty, Loaded } from "../../shell/states";
import { jobData, useSetup } from "../../training/setup";
import { saveAs } from "../actions/files";
import { shaping, textOf } from "../report";
import { useGraph } from "../session";
import { Python } from "./Python";
import { toggleSource, useSourceShown } from "./shown";

const PAUSE_MS = 150;

/** Shows the model on the canvas as PyTorch code, kept up to date with each edit. */
export function SourcePane() {
  return useSourceShown() ? <Pane /> : null;
}

function Pane() {
  const [setup] = useSetup();
  const latest = textOf(useGraph());
  const [text] = useDebouncedValue(latest, PAUSE_MS);
  const body = { graph: JSON.parse(text), ...shaping(jobData(setup), setup) };
  const query = useQuery({
    queryKey: ["source", body],
    queryFn: () => reply(api.POST("/api/source", { body })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const { copy, copied, error: refused } = useClipboard();
  const source = text === latest && !query.isPlaceholderData ? query.data?.pytorch : undefined;
  const tool = { variant: "default", size: "compact-xs", disabled: !source } as const;
  return (
    <section className="source-pane" aria-label="PyTorch code">
      <Group component="header" gap={6} wrap="nowrap">
        <Text size="xs" fw={600}>
          model.py
        </Text>
        <Text size="xs" c="dimmed" flex={1} truncate>
          {refused
            ? "This browser does not allow copying. Select the text instead."
            : "A checkpoint’s PyTorch download adds the weights."}
        </Text>
        <Button
          {...tool}
          leftSection={copied ? <IconCheck size={13} /> : <IconCopy size={13} />}
          onClick={() => copy(source)}
        >
          {copied ? "Copied" : "Copy"}
        </Button>
        <Button
          {...tool}
          leftSection={<IconDownload size={13} />}
          onClick={() => source && saveAs("model.py", new Blob([source], { type: "text/x-python" }))}
        >
          Download
        </Button>
        <CopyAsCode request={{ method: "POST", path: "/source", body }} />
        <CloseButton size="sm" aria-label="Close the code" onClick={toggleSource} />
      </Group>
      {query.error instanceof ApiError && query.error.status === 422 ? (
        <div className="scrolls">
          <Empty title="The code follows once the model is valid">
            <Message text={query.error.problems.find(isError)?.message ?? query.error.message} />
          </Empty>
        </div>
      ) : (
        <Loaded query={query} what="the code">
          {({ pytorch }) => (
            // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
            <pre className="nokey" tabIndex={0}>
              <Python source={pytorch} />
            </pre>
          )}
        </Loaded>
      )}
    </section>
  );
}

function isError({ severity }: { severity: string }): boolean {
  return severity === "error";
}
