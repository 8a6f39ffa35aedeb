// A plugin whose hooks race to prompt each session through agent-tack/gate, as soon as its first turn has started.
import { dispatchInternalPrompt, notifyPromptGate } from "../../../../dist/gate.cjs";

const nudged = new Set();

export default {
  id: "nudge",
  server: async ({ client }) => ({
    async event({ event }) {
      notifyPromptGate(event);
      const { sessionID, status } = event.properties;
      if (status?.type !== "busy" || nudged.has(sessionID)) return;
      nudged.add(sessionID);
      for (const name of ["first", "first", "second"]) {
        const input = {
          path: { id: sessionID },
          body: { parts: [{ type: "text", text: `<test_notification>${name}` }] },
        };
        void dispatchInternalPrompt({ mode: "async", client, sessionID, source: name, input });
      }
    },
  }),
};
