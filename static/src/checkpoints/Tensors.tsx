import { Button, NavLink, Stack, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { summaryQuery, tensorsQuery } from "../api/queries";
import type { Checkpoint, Reply } from "../api/types";
import { Histogram } from "../charts/Histogram";
import { useAddressQuery } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { download } from "../shell/download";
import { counted, formatCount, formatNumber, formatShape, formatShare } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Facts, Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { matches, SearchField } from "../shell/SearchField";
import { Empty, Loaded } from "../shell/states";
import { scriptPath } from "./actions";
import { Filters } from "./Filters";

type Tensor = Reply<"/api/checkpoints/{ref}/parameters">["items"][number];

export function Tensors({ checkpoint }: { checkpoint: Checkpoint }) {
  const query = useQuery(tensorsQuery(checkpoint.id));
  const [address, change] = useAddressQuery();
  return (
    <Loaded query={query} what="the tensors">
      {(tensors) => {
        const chosen = tensors.find(({ name }) => name === address.get("tensor")) ?? tensors[0];
        if (!chosen) return <Empty title="No tensors">This model has no layer with weights.</Empty>;
        return (
          <div className="tensors">
            <Names tensors={tensors} chosen={chosen} onChoose={(tensor) => change({ tensor })} />
            <Inside checkpoint={checkpoint} tensor={chosen} />
          </div>
        );
      }}
    </Loaded>
  );
}

interface NamesProps {
  tensors: Tensor[];
  chosen: Tensor;
  onChoose: (name: string) => void;
}

function Names({ tensors, chosen, onChoose }: NamesProps) {
  const [search, setSearch] = useState("");
  const paging = usePaging(200);
  const found = tensors.filter(({ name }) => matches(search, name));
  return (
    <Stack className="card" gap={6} p={8}>
      <SearchField
        label={`Search ${counted(tensors.length, "tensor")}`}
        width="100%"
        value={search}
        onChange={setSearch}
      />
      <div className="scrolls choices">
        {paging.cut(found).map(({ name, shape }) => (
          <NavLink
            key={name}
            component="button"
            noWrap
            label={name}
            active={name === chosen.name}
            rightSection={
              <Text size="xs" c="dimmed" className="figures">
                {formatShape(shape)}
              </Text>
            }
            onClick={() => onChoose(name)}
          />
        ))}
        {found.length === 0 && <Empty title="No tensor matches">Try a part of a layer’s name.</Empty>}
      </div>
      <Pager paging={paging} total={found.length} />
    </Stack>
  );
}

function Inside({ checkpoint, tensor }: { checkpoint: Checkpoint; tensor: Tensor }) {
  const query = useQuery(summaryQuery(checkpoint.id, tensor.name));
  const size = tensor.shape.reduce((a, b) => a * b, 1);
  const tail = `/parameters/${encodeURIComponent(tensor.name)}`;
  const actions = (
    <>
      <CopyAsCode request={{ method: "GET", path: `${scriptPath(checkpoint)}${tail}`, saves: true }} />
      <Button
        onClick={() => download(`/checkpoints/${checkpoint.id}${tail}`, tensor.name)}
        variant="default"
        leftSection={<IconDownload size={14} />}
      >
        Save as .npy
      </Button>
    </>
  );
  return (
    <Section title={tensor.name} actions={actions}>
      <Loaded query={query} what="the tensor">
        {({ spread, zeros, not_finite, filters }) => (
          <>
            {not_finite > 0 && (
              <Warnings
                texts={[
                  `${formatCount(not_finite)} of its values are not finite. Use an earlier checkpoint.`,
                ]}
              />
            )}
            <div className="tensor-figures">
              <Facts
                facts={[
                  ["Shape", `${formatShape(tensor.shape)}, ${tensor.dtype}`],
                  ["Values", `${formatCount(size)}, ${tensor.trainable ? "trained" : "not trained"}`],
                  ["Mean", spread ? formatNumber(spread.mean) : "–"],
                  ["Deviation", spread ? formatNumber(spread.std) : "–"],
                  ["Zeros", formatShare(zeros / (size || 1))],
                ]}
              />
              {spread && <Histogram label={`Histogram of ${tensor.name}`} height={130} {...spread} />}
            </div>
            {filters && <Filters filters={filters} total={tensor.shape[0] ?? 0} />}
          </>
        )}
      </Loaded>
    </Section>
  );
}
