const HEADER_BYTES = 44;
const FULL_SCALE = 32767;

/** Returns samples from -1 to 1 as a WAV file of one channel and 16 bits. */
export function wavOf(samples: Float32Array, rate: number): Blob {
  const size = 2 * samples.length;
  const file = new DataView(new ArrayBuffer(HEADER_BYTES + size));
  for (const [at, word] of Object.entries({ 0: "RIFF", 8: "WAVEfmt ", 36: "data" })) {
    new Uint8Array(file.buffer).set(new TextEncoder().encode(word), Number(at));
  }
  const longs = { 4: HEADER_BYTES - 8 + size, 16: 16, 24: rate, 28: 2 * rate, 40: size };
  for (const [at, value] of Object.entries(longs)) file.setUint32(Number(at), value, true);
  const shorts = { 20: 1, 22: 1, 32: 2, 34: 16 }; // plain samples, channels, bytes and bits of each
  for (const [at, value] of Object.entries(shorts)) file.setUint16(Number(at), value, true);
  samples.forEach((sample, index) => {
    file.setInt16(HEADER_BYTES + 2 * index, Math.round(FULL_SCALE * Math.max(-1, Math.min(1, sample))), true);
  });
  return new Blob([file], { type: "audio/wav" });
}
