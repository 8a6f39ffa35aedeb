import { compare, runner } from "../compare.mjs";

await compare("prompt gate", ["tack", "tack-bun"], runner(import.meta.dirname), {
  idle: { rounds: 5, metrics: { ms: "from the idle event to the send, ms", worst: "… the slowest of 100, ms" } },
  busy: {
    rounds: 1,
    cold: true,
    metrics: {
      told: "status calls in the 10.5 s after a busy event",
      untold: "… when the host never reports events",
    },
  },
  sessions: {
    rounds: 5,
    metrics: { small: "a dispatch beside 10 waiting sessions, µs", large: "… beside 10,000, µs" },
  },
  history: {
    rounds: 5,
    metrics: {
      small: "a dispatch with 5 messages of history, µs",
      large: "… with 5,000, µs",
      unlimited: "… with 5,000, from a host that ignores the limit, µs",
    },
  },
});
