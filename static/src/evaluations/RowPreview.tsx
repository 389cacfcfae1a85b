import "./map.css";

import type { ReactNode } from "react";
import { Cell } from "../data/Cell";
import { DataImage, thumbnailAddress } from "../data/DataImage";
import { describeOrigin } from "./origins";
import { imageColumns, inputColumns } from "./parts";
import type { Example, Head } from "./queries";

const MAX_CELLS = 12;

interface RowPreviewProps {
  head: Head;
  datasetId: number;
  row: Pick<Example, "row" | "origin" | "cells">;
  children: ReactNode;
}

/** Shows in a few lines what the model read of a row, below its answer. */
export function RowPreview({ head, datasetId, row, children }: RowPreviewProps) {
  const columns = inputColumns(head, row);
  const images = imageColumns(row, columns);
  const others = columns.filter((name) => !images.includes(name)).slice(0, MAX_CELLS);
  return (
    <span className="row-preview figures">
      {images.map((name) => (
        <DataImage key={name} className="" alt={name} src={thumbnailAddress(datasetId, name, row.row, 128)} />
      ))}
      <span>
        <span>
          {children} <small>{describeOrigin(row.origin)}</small>
        </span>
        <span className="cells">
          {others.map((name) => (
            <span key={name}>
              {others.length > 1 && <small>{name} </small>}
              <Cell value={row.cells[name]} />{" "}
            </span>
          ))}
        </span>
      </span>
    </span>
  );
}
