import { Select } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { datasetsQuery } from "../api/queries";

interface DatasetSelectProps {
  value: number | undefined;
  onChange: (id: number) => void;
}

export function DatasetSelect({ value, onChange }: DatasetSelectProps) {
  const datasets = useQuery(datasetsQuery).data?.filter(({ status }) => status === "ready") ?? [];
  return (
    <Select
      label="Dataset"
      placeholder="Choose a dataset"
      searchable
      limit={200}
      data={datasets.map(({ id, name }) => ({ value: String(id), label: name }))}
      value={datasets.some(({ id }) => id === value) ? String(value) : null}
      onChange={(id) => id && onChange(Number(id))}
    />
  );
}
