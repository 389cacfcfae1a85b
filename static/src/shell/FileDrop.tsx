import { Stack, Text } from "@mantine/core";
import { Dropzone } from "@mantine/dropzone";
import { IconUpload } from "@tabler/icons-react";
import type { ReactNode } from "react";

interface FileDropProps {
  title: string;
  hint: string;
  multiple?: boolean;
  onDrop: (files: File[]) => void;
  /** Is shown instead of the invitation. */
  children?: ReactNode;
}

export function FileDrop({ title, hint, multiple = true, onDrop, children }: FileDropProps) {
  return (
    <Dropzone
      p="sm"
      enablePointerEvents
      multiple={multiple}
      inputProps={{ "aria-label": title }}
      onDrop={onDrop}
    >
      <Stack align="center" justify="center" gap={2} ta="center" mih={72}>
        {children || <IconUpload size={18} color="var(--mantine-color-dimmed)" />}
        <Text size="sm" fw={500}>
          {title}
        </Text>
        <Text size="xs" c="dimmed">
          {hint}
        </Text>
      </Stack>
    </Dropzone>
  );
}
