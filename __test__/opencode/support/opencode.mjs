// Starts a real opencode in a home of its own, where the scripted model is the only provider and nothing is fetched.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { eventually, temporaryFolder } from "../../support/processes.mjs";
import { VERSIONS } from "./api.mjs";
import { startModel } from "./model.mjs";

export const thisPackage = fileURLToPath(new URL("../../..", import.meta.url)).replace(/\/$/, "");
const PASSWORD = "test";
const OFFLINE = [
  "AUTOUPDATE",
  "MODELS_FETCH",
  "FREE_MODELS",
  "DEFAULT_PLUGINS",
  "LSP_DOWNLOAD",
  "CLAUDE_CODE",
  "EXTERNAL_SKILLS",
];

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

function configure(home, model, config) {
  const folder = join(home, ".config/opencode");
  const limit = { context: 1_000_000, output: 8000 };
  const modalities = { input: ["text", "image"], output: ["text"] };
  const models = { a: { limit, modalities }, b: { limit, variants: { high: { reasoningEffort: "high" } } } };
  const scripted = { npm: "@ai-sdk/openai-compatible", options: { baseURL: model.url, apiKey: "none" }, models };
  const quiet = { autoupdate: false, share: "disabled", snapshot: false, lsp: false, formatter: false };
  const provider = {
    enabled_providers: ["scripted"],
    model: "scripted/a",
    small_model: "scripted/a",
    provider: { scripted },
  };
  write(join(folder, "opencode.json"), JSON.stringify({ ...quiet, ...provider, ...config }));
  // With these, opencode 1 believes that it has installed its plugin library.
  write(join(folder, "package-lock.json"), `{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`);
  mkdirSync(join(folder, "node_modules"));
}

/** `options` are the plugin's, and `config` is opencode's own, in the terms of version 1, which version 2 reads too. */
export async function openOpencode(version, { options, config, plugins = [{ path: thisPackage, options }], env } = {}) {
  const { binary, api, shell, subagent, events, ...spelling } = VERSIONS[version];
  const home = temporaryFolder();
  const model = await startModel();
  const project = join(home, "project");
  execFileSync("git", ["init", "--quiet", project]);
  mkdirSync(join(home, "tmp"));
  configure(home, model, { ...spelling.plugins(plugins), ...config });
  const variables = {
    PATH: process.env.PATH,
    HOME: home,
    TMPDIR: join(home, "tmp"),
    npm_config_offline: "true",
    OPENCODE_PASSWORD: PASSWORD,
    ...Object.fromEntries(OFFLINE.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
    ...env,
  };

  let server;
  function launch(...args) {
    const child = spawn(binary(), args, {
      cwd: project,
      env: variables,
      stdio: ["ignore", "pipe", "pipe"],
      timeout: 600_000,
    });
    const launched = { child, log: "", exited: once(child, "exit") };
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (launched.log += text));
    return launched;
  }
  async function serve() {
    server = launch("serve", "--hostname", "127.0.0.1", "--port", "0", "--print-logs");
    server.url = await eventually(() => server.log.match(/listening on (http:\S+)/)?.[1], 60_000);
  }
  const headers = { "content-type": "application/json", authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}` };
  /** Resolves once it is listening, with a function that tells whether an event has matched. */
  async function listen(pattern) {
    const { body } = await fetch(server.url + events, { headers });
    let text = "";
    const collect = async () => {
      for await (const chunk of body.pipeThrough(new TextDecoderStream())) if (pattern.test((text += chunk))) return;
    };
    void collect().catch(() => {});
    return () => pattern.test(text);
  }
  async function send(method, path, body) {
    const response = await fetch(server.url + path, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : undefined;
  }
  const user = api(send, project);

  /** Each method of `user`, for one session. `run` plays a turn, and resolves with what its tools told the model. */
  function sessionOf(id) {
    const own = Object.fromEntries(Object.entries(user).map(([name, call]) => [name, (...args) => call(id, ...args)]));
    async function run(steps, choices) {
      const script = model.script(...steps);
      await own.prompt(script.tag, choices);
      return script.results();
    }
    const question = async () => eventually(async () => (await own.questions())[0], 30_000);
    return { ...own, id, run, question, answer: user.answer };
  }

  return {
    home,
    project,
    model,
    shell,
    subagent,
    launch,
    serve,
    listen,
    sessionOf,
    session: async (rules) => sessionOf(await user.create(rules)),
    pid: () => server.child.pid,
    log: () => server.log,
    kill: () => (server.child.kill("SIGKILL"), server.exited),
    async close() {
      model.close();
      if (server) await this.kill();
    },
  };
}

export async function startOpencode(version, settings) {
  const opencode = await openOpencode(version, settings);
  await opencode.serve();
  return opencode;
}
