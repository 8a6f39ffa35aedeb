import { compare, runner } from "../compare.mjs";

await compare("code modes", ["tack", "tack-bun", "strict", "run", "ai-sdk", "pi"], runner(import.meta.dirname), {
  oneCall: { rounds: 7, metrics: { ms: "a script with 1 call, ms" } },
  manyCalls: { rounds: 7, metrics: { ms: "with 200 calls, one after another, ms" } },
  javaScript: { rounds: 7, without: ["run", "ai-sdk", "pi"], metrics: { ms: "50 lines of JavaScript, ms" } },
  typeScript: { rounds: 7, without: ["strict", "run", "pi"], metrics: { ms: "the same in TypeScript, ms" } },
});
