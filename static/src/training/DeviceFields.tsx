import { Select } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { devicesQuery } from "../api/queries";
import type { JobRequest } from "../api/types";

export type Placement = Pick<JobRequest, "device" | "precision">;

type Precision = NonNullable<Placement["precision"]>;

const PRECISIONS: Record<Precision, string> = {
  fp32: "fp32: the most exact",
  tf32: "tf32: faster, with 3 digits in products",
  bf16: "bf16: the fastest, with 2 digits",
};

/** Asks where a job trains, and in what precision if that device has a choice. */
export function DeviceFields({
  placement: { device = "auto", precision },
  onChange,
}: {
  placement: Placement;
  onChange: (placement: Placement) => void;
}) {
  const devices = useQuery(devicesQuery).data ?? [];
  const described = new Map([
    [device, device],
    ["auto", "The fastest"],
    ...devices.map(({ name, description }) => [name, `${name}: ${description}`] as const),
  ]);
  // `auto` and `cuda` both mean the first GPU, where there is one.
  const chosen =
    devices.find(({ name }) => name === device) ?? devices.find(({ backend }) => backend === "cuda");
  // One that was set on another device stays in view, so that it can be cleared.
  const offered = [...new Set([...(chosen?.precisions ?? ["fp32"]), precision ?? "fp32"])] as Precision[];
  return (
    <>
      <Select
        label="Device"
        comboboxProps={{ withinPortal: false }}
        data={[...described].map(([value, label]) => ({ value, label }))}
        value={device}
        onChange={(name) => onChange({ device: name ?? undefined, precision: undefined })}
      />
      {offered.length > 1 && (
        <Select<Precision>
          label="Precision"
          placeholder="Automatic"
          clearable
          comboboxProps={{ withinPortal: false }}
          data={offered.map((value) => ({ value, label: PRECISIONS[value] }))}
          value={precision ?? null}
          onChange={(picked) => onChange({ device, precision: picked ?? undefined })}
        />
      )}
    </>
  );
}
