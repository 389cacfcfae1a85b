import { Tokenizer } from "@huggingface/tokenizers";
import { Tensor } from "onnxruntime-web/wasm";
import type { TokenizerFile } from "./description";

/** Turns texts into the ids that the server gives them. The library neither truncates nor pads. */
export class TextTokenizer {
  private readonly tokenizer: Tokenizer;
  /** The most tokens that the network reads, or undefined if it only asks which words occur. */
  readonly length?: number;

  constructor(private readonly file: TokenizerFile) {
    this.tokenizer = new Tokenizer(file, { unk_token: file.model.unk_token });
    this.length = file.truncation?.max_length;
  }

  /** Returns a row of ids for each text, and calls `onCut` for one that is too long. */
  tensorOf(texts: string[], onCut: () => void): Tensor {
    const rows = texts.map((text) => this.idsOf(text, onCut));
    const width = this.length ?? Math.max(1, ...rows.map((ids) => ids.length));
    const data = new BigInt64Array(rows.length * width).fill(BigInt(this.file.padding.pad_id));
    for (const [row, ids] of rows.entries()) data.set(ids.map(BigInt), row * width);
    return new Tensor("int64", data, [rows.length, width]);
  }

  private idsOf(text: string, onCut: () => void): number[] {
    const { tokenizer, length } = this;
    const idOf = (token: string) => (tokenizer.token_to_id(token) ?? tokenizer.model?.unk_token_id) as number;
    const tokens = tokenizer.tokenize(text);
    // Without its repeats, one long text cannot widen all the rows.
    if (length === undefined) return [...new Set(tokens.map(idOf))];
    const enclosed = (own: string[]) => tokenizer.post_processor?.post_process(own, null, true).tokens ?? own;
    const room = Math.max(0, length - enclosed([]).length);
    if (tokens.length > room) onCut();
    return enclosed(tokens.slice(0, room)).slice(0, length).map(idOf);
  }
}
