import type { InferenceSession, Tensor } from "onnxruntime-web/wasm";
import { CellError, Fault } from "./cells";
import { type Columns, readColumns, tensorOf } from "./columns";
import { predictionsOf } from "./decoding";
import type { Description, Input, Reply } from "./description";
import { messageOf, pause } from "./dom";
import { decode, pixelsOf } from "./images";

const ROWS_AT_ONCE = 512;
const MAX_WARNINGS = 10;
/** The runtime would log each error that it throws. */
const SILENT = { logSeverityLevel: 4 } as const;
/** The ONNX file stops at a node whose name says what is wrong with the input. */
const STOPPED_AT = /Gather node\. Name:'[^:]*: (.*)' Status Message/s;

interface Options {
  hasSemicolons?: boolean;
  onProgress?: (share: number) => void;
}

/** Predicts from raw cells, with the answers that the server gives. */
export class Model {
  constructor(
    readonly description: Description,
    private readonly session: InferenceSession,
  ) {}

  async predict(written: Columns, { hasSemicolons = false, onProgress }: Options = {}): Promise<Reply> {
    const warnings = new Set<string>();
    const warn = (warning: string) =>
      warnings.add(
        warnings.size < MAX_WARNINGS || warnings.has(warning) ? warning : "There are more warnings.",
      );
    const columns = readColumns(this.description, written, hasSemicolons, warn);
    const count = columns[0]?.length ?? 0;
    const step = this.description.inputs.some(({ kind }) => kind === "image") ? 1 : ROWS_AT_ONCE;
    const predictions: Reply["predictions"] = [];
    for (let start = 0; start < count; start += step) {
      if (onProgress) {
        onProgress(start / count);
        await pause();
      }
      predictions.push(...(await this.run(columns, start, Math.min(count, start + step))));
    }
    return { predictions, warnings: [...warnings] };
  }

  private async run(columns: Columns, start: number, stop: number): Promise<Reply["predictions"]> {
    const { inputs, outputs } = this.description;
    const feeds: [string, Tensor][] = [];
    for (const [place, input] of inputs.entries()) {
      const cells = columns[place]?.slice(start, stop) ?? [];
      feeds.push([
        input.name,
        input.kind === "image" ? await this.pixels(input, cells[0], start) : tensorOf(input, cells),
      ]);
    }
    try {
      return predictionsOf(outputs, await this.session.run(Object.fromEntries(feeds), SILENT), stop - start);
    } catch (error) {
      if (stop - start === 1) throw this.explained(error, start);
      // Halving finds the row that is at fault.
      const middle = (start + stop) >> 1;
      return [...(await this.run(columns, start, middle)), ...(await this.run(columns, middle, stop))];
    }
  }

  private async pixels(input: Input, cell: unknown, row: number): Promise<Tensor> {
    const image = await decode(cell, this.description.max_pixels).catch((error) => {
      throw error instanceof Fault ? new CellError(input.name, row, error.message) : error;
    });
    try {
      return pixelsOf(image);
    } finally {
      image.close();
    }
  }

  private explained(error: unknown, row: number): Error {
    const reason = STOPPED_AT.exec(messageOf(error))?.[1];
    if (!reason) return new Error(`The model could not run in this browser: ${messageOf(error)}`);
    const column = this.description.inputs.find(({ name }) => reason.startsWith(`\`${name}\` `))?.name;
    return column ? new CellError(column, row, reason.slice(column.length + 3)) : new Error(reason);
  }
}
