import { expect, test } from "vitest";
import { eventsOf } from "./events";

test("events that come a byte at a time are whole", async () => {
  const bytes = new TextEncoder().encode(
    'event: text\ndata: {"text": "é\\n\\n😀"}\n\nevent: done\ndata: {}\n\n',
  );
  const body = new ReadableStream<Uint8Array>({
    start(stream) {
      for (const byte of bytes) stream.enqueue(Uint8Array.of(byte));
      stream.close();
    },
  });
  const found = [];
  for await (const event of eventsOf(body)) found.push(event);
  expect(found).toEqual([
    { name: "text", data: { text: "é\n\n😀" } },
    { name: "done", data: {} },
  ]);
});
