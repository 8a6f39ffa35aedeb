import { createRequire } from "node:module";

const { CellRuntime } = createRequire(import.meta.url)("../../../index.js");

export function open({ tools, memoryMb, contender }) {
  const cells = new CellRuntime({
    tools,
    maxHeapBytes: memoryMb << 20,
    engine: contender === "tack-quickjs" ? "quickjs" : "v8",
  });
  let lastId = 0;
  return {
    start(source) {
      const cellId = String(++lastId);
      const result = cells.execute({ source, yieldTimeMs: 600_000 }).then(({ items, errorText }) => {
        if (errorText) throw new Error(errorText);
        return items.map((item) => item.text);
      });
      return { result, terminate: () => cells.terminate(cellId), dispose() {} };
    },
  };
}
