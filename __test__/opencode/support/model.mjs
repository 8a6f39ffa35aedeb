// A model that speaks OpenAI's chat protocol and follows scripts. A prompt chooses its script by holding its tag.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const textOf = ({ content }) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");

const TAG = /\[script (\d+)]/g;

export async function startModel() {
  const scripts = [];
  const requests = [];

  /**
   * A step is `{ tool, input }`, a text, `{ status }` for a failure, or a function of the request that returns one.
   * After the last, the model says "done".
   */
  function script(...steps) {
    const tag = `[script ${scripts.push(steps) - 1}]`;
    const own = () => requests.filter((request) => request.steps === steps);
    return { tag, requests: own, results: () => own().at(-1)?.results ?? [], toString: () => tag };
  }

  /** A notification starts a turn that has no script. */
  function describe(body) {
    const { messages } = body;
    const startsTurn = (message) => message.role === "user" && /\[script \d|_notification>/.test(textOf(message));
    const turn = messages.slice(Math.max(0, messages.findLastIndex(startsTurn)));
    const prompt = textOf(turn[0]);
    return {
      ...body,
      prompt,
      steps: prompt.includes("_notification>") ? undefined : scripts[[...prompt.matchAll(TAG)].at(-1)?.[1]],
      index: turn.filter(({ role }) => role === "assistant").length,
      results: turn.filter(({ role }) => role === "tool").map(textOf),
      toolNames: (body.tools ?? []).map((tool) => tool.function.name),
    };
  }

  const server = createServer(async (incoming, response) => {
    const request = describe(await json(incoming));
    // A request without tools asks for a title.
    const planned = request.tools && requests.push(request) && request.steps?.[request.index];
    const step = (typeof planned === "function" ? await planned(request) : planned) ?? "done";
    if (step.status) return response.writeHead(step.status).end(`{"error":{"message":"The model is out."}}`);
    const call = step.tool && {
      index: 0,
      id: `call_${requests.indexOf(request)}`,
      type: "function",
      function: { name: step.tool, arguments: JSON.stringify(step.input) },
    };
    const choices = [
      { index: 0, delta: { role: "assistant", ...(call ? { tool_calls: [call] } : { content: step }) } },
      { index: 0, delta: {}, finish_reason: call ? "tool_calls" : "stop" },
    ];
    const events = [...choices.map((choice) => JSON.stringify({ id: "scripted", choices: [choice] })), "[DONE]"];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `data: ${event}\n\n`).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  return { url, script, requests, close: () => server.close().closeAllConnections() };
}
