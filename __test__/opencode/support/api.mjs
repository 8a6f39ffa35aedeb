// What a user does in opencode, over the HTTP API of each version. `send(method, path, body)` resolves with the answer.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const binary = (name) =>
  join(
    dirname(createRequire(import.meta.url).resolve(`${name}-${process.platform}-${process.arch}/package.json`)),
    "bin/opencode",
  );

// These look for model servers by themselves.
const PROBING_PLUGINS = ["ollama", "lmstudio", "vllm", "opencode"].map((name) => `-opencode.provider.${name}`);

export const VERSIONS = {
  1: {
    binary: () => binary("opencode"),
    shell: "bash",
    subagent: "task",
    events: "/event",
    plugins: (list) => ({ plugin: list.map(({ path, options }) => (options ? [path, options] : path)) }),
    api: (send) => ({
      create: async (permission) => (await send("POST", "/session", { title: "test", permission })).id,
      prompt: (id, text, { agent, model = "a", variant } = {}) =>
        send("POST", `/session/${id}/message`, {
          agent,
          variant,
          model: { providerID: "scripted", modelID: model },
          parts: [{ type: "text", text }],
        }),
      isIdle: async (id) => !(await send("GET", "/session/status"))[id],
      abort: (id) => send("POST", `/session/${id}/abort`),
      undoAll: async (id) =>
        send("POST", `/session/${id}/revert`, { messageID: (await send("GET", `/session/${id}/message`))[0].info.id }),
      redo: (id) => send("POST", `/session/${id}/unrevert`),
      remove: (id) => send("DELETE", `/session/${id}`),
      children: async (id) => (await send("GET", `/session/${id}/children`)).map((child) => child.id),
      questions: async (id) => (await send("GET", "/permission")).filter(({ sessionID }) => sessionID === id),
      answer: (question, reply) => send("POST", `/permission/${question.id}/reply`, { reply }),
      agents: async (id) => (await send("GET", `/session/${id}/message`)).map(({ info }) => info.agent),
      toolStates: async (id) =>
        (await send("GET", `/session/${id}/message`)).flatMap(({ parts }) => parts.flatMap(({ state }) => state ?? [])),
    }),
  },

  2: {
    binary: () => binary("@opencode/cli"),
    shell: "shell",
    subagent: "subagent",
    events: "/api/event",
    plugins: (list) => ({
      plugins: [...PROBING_PLUGINS, ...list.map(({ path, options }) => (options ? { package: path, options } : path))],
    }),
    api(sendRaw, directory) {
      const send = async (method, path, body) => (await sendRaw(method, `/api${path}`, body))?.data;
      const toRule = ({ permission, pattern, action }) => ({ action: permission, resource: pattern, effect: action });
      return {
        create: async (rules) =>
          (await send("POST", "/session", { title: "test", location: { directory }, permissions: rules?.map(toRule) }))
            .id,
        async prompt(id, text, { agent, model, variant } = {}) {
          if (agent) await send("POST", `/session/${id}/agent`, { agent });
          if (model)
            await send("POST", `/session/${id}/model`, { model: { providerID: "scripted", id: model, variant } });
          await send("POST", `/session/${id}/prompt`, { text });
          await send("POST", `/experimental/session/${id}/wait`);
        },
        isIdle: async (id) => !(await send("GET", "/session/active"))[id],
        abort: (id) => send("POST", `/session/${id}/interrupt`),
        remove: (id) => send("DELETE", `/session/${id}`),
        children: async (id) => (await send("GET", `/session?parentID=${id}`)).map((child) => child.id),
        questions: async (id) =>
          (await send("GET", `/session/${id}/permission`)).map((it) => ({
            ...it,
            permission: it.action,
            patterns: it.resources,
          })),
        answer: ({ sessionID, id }, decision) =>
          send("POST", `/session/${sessionID}/permission/${id}/reply`, { decision }),
        agents: async (id) => (await send("GET", `/session/${id}/context`)).flatMap(({ agent }) => agent ?? []),
        toolStates: async (id) =>
          (await send("GET", `/session/${id}/context`)).flatMap(({ content = [] }) =>
            content.flatMap(({ state }) => state ?? []),
          ),
      };
    },
  },
};
