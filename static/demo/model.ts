import type { InferenceSession, Tensor } from "onnxruntime-web/wasm";
import { CellError, Fault } from "./cells";
import { type Columns, readColumns, tensorOf } from "./columns";
import { predictionsOf } from "./decoding";
import type { Description, Input, Reply } from "./description";
import { messageOf, pause } from "./dom";
import { decode, pixelsOf } from "./images";
import { TextTokenizer } from "./texts";
import { type Warn, warningList } from "./warnings";

const ROWS_AT_ONCE = 512;
/** A transformer takes much time and memory for each token, and the page cannot answer during a run. */
const TOKENS_AT_ONCE = 512;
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
  private readonly tokenizers: Map<string, TextTokenizer>;

  constructor(
    readonly description: Description,
    private readonly session: InferenceSession,
  ) {
    const files = Object.entries(description.tokenizers);
    this.tokenizers = new Map(files.map(([name, file]) => [name, new TextTokenizer(file)]));
  }

  async predict(written: Columns, { hasSemicolons = false, onProgress }: Options = {}): Promise<Reply> {
    const { warn, list } = warningList();
    const columns = readColumns(this.description, written, hasSemicolons, warn);
    const count = columns[0]?.length ?? 0;
    const step = this.rowsAtOnce();
    const predictions: Reply["predictions"] = [];
    for (let start = 0; start < count; start += step) {
      if (onProgress) {
        onProgress(start / count);
        await pause();
      }
      predictions.push(...(await this.run(columns, start, Math.min(count, start + step), warn)));
    }
    return { predictions, warnings: list() };
  }

  private rowsAtOnce(): number {
    if (this.description.inputs.some(({ kind }) => kind === "image")) return 1;
    const lengths = [...this.tokenizers.values()].map(({ length = 1 }) => length);
    return Math.min(ROWS_AT_ONCE, Math.ceil(TOKENS_AT_ONCE / Math.max(1, ...lengths)));
  }

  private async run(
    columns: Columns,
    start: number,
    stop: number,
    warn: Warn,
  ): Promise<Reply["predictions"]> {
    const { inputs, outputs } = this.description;
    const feeds: [string, Tensor][] = [];
    for (const [place, input] of inputs.entries()) {
      const cells = columns[place]?.slice(start, stop) ?? [];
      if (input.kind === "text") feeds.push(...this.ids(input, cells as string[], warn));
      else if (input.kind === "image") feeds.push([input.name, await this.pixels(input, cells[0], start)]);
      else feeds.push([input.name, tensorOf(input, cells)]);
    }
    try {
      return predictionsOf(outputs, await this.session.run(Object.fromEntries(feeds), SILENT), stop - start);
    } catch (error) {
      if (stop - start === 1) throw this.explained(error, start);
      // Halving finds the row that is at fault.
      const middle = (start + stop) >> 1;
      return [
        ...(await this.run(columns, start, middle, warn)),
        ...(await this.run(columns, middle, stop, warn)),
      ];
    }
  }

  private ids({ name, feeds = [] }: Input, texts: string[], warn: Warn): [string, Tensor][] {
    return feeds.map(([feed, file]) => {
      const tokenizer = this.tokenizers.get(file) as TextTokenizer;
      const warning = `A text in “${name}” is too long. The model reads only its first ${tokenizer.length} tokens.`;
      return [feed, tokenizer.tensorOf(texts, () => warn(name, `cut ${file}`, warning))];
    });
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
