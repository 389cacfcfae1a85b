import { TextInput } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";

interface SearchFieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  width?: number | string;
}

export function SearchField({ label, value, onChange, width = 260 }: SearchFieldProps) {
  return (
    <TextInput
      type="search"
      w={width}
      maxLength={200}
      aria-label={label}
      placeholder={label}
      leftSection={<IconSearch size={14} />}
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

export function matches(search: string, ...texts: string[]): boolean {
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}
