import assert from "node:assert/strict";
import { join } from "node:path";
import { SECRET, hasView, sandboxTest } from "../support/sandbox.mjs";
import { writeTree } from "../support/workspace.mjs";

const TOKEN_SHAPED = `ghp_${"dummy0".repeat(6)}`;

sandboxTest("a variable with a secret, by name or by value, needs passEnv", async ({ open }) => {
  const secrets = {
    GITHUB_TOKEN: SECRET,
    AWS_SECRET_ACCESS_KEY: SECRET,
    PGPASSWORD: SECRET,
    openai_api_key: SECRET,
    DATABASE_URL: `postgres://me:${SECRET}@db.example/app`,
    CONNECTION: `Server=db;Password=${SECRET}`,
    INNOCENT: TOKEN_SHAPED,
    FLAGS: `--user me --with ${SECRET}`,
  };
  const plain = {
    GIT_AUTHOR_NAME: "Tester",
    TOKENIZERS_PARALLELISM: "x",
    KEYBOARD: "x",
    USE_AUTH: "true",
    API_URL: "https://a.example/b@c",
  };
  Object.assign(process.env, secrets, plain, { PIP_INDEX_URL: `https://me:${SECRET}@mirror.example/simple` });
  const environment = await open().output("env");
  assert.doesNotMatch(environment, RegExp(`${SECRET}|${TOKEN_SHAPED}`));
  for (const entry of Object.entries({ ...plain, PIP_INDEX_URL: "https://mirror.example/simple" })) {
    assert.ok(environment.split("\n").includes(entry.join("=")), entry[0]);
  }
  assert.match((await open().run("echo $GITHUB_TOKEN")).note, /withholds \$GITHUB_TOKEN.*passEnv/);
  const passed = open({ sandbox: { base: "workspace-write", passEnv: ["GITHUB_TOKEN", "AWS_*"] } });
  assert.equal(await passed.output("echo $GITHUB_TOKEN $AWS_SECRET_ACCESS_KEY $PGPASSWORD"), `${SECRET} ${SECRET}\n`);
});

sandboxTest("git still starts when one of its numbered settings is withheld", async ({ open }) => {
  const header = `Authorization: Bearer ${SECRET}`;
  Object.assign(process.env, {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "http.extraheader",
    GIT_CONFIG_VALUE_0: header,
  });
  assert.equal(await open().output("git config http.extraheader"), "\n");
});

sandboxTest("a secret cannot be read from another process", async ({ open }) => {
  process.env.MY_TOKEN = SECRET;
  const free = open({ sandbox: "full-access" }).exec;
  const start = async (exec) =>
    (await exec.execCommand({ cmd: "echo $$; exec sleep 30", waitFor: "\n" })).output.trim();
  const others = [await start(free), await start(open({ sandbox: { base: "read-only", passEnv: ["MY_TOKEN"] } }).exec)];
  const search = `grep -alc ${SECRET} ${others.map((pid) => `/proc/${pid}/environ`).join(" ")} 2>/dev/null | wc -l`;
  assert.deepEqual([(await free.execCommand({ cmd: search })).output, await open().output(search)], ["2\n", "0\n"]);
});

sandboxTest("a settings file with a token gives only its settings, as they are now", async ({ open, home }) => {
  const npmrc = (mirror) => `registry=https://${mirror}/\n//${mirror}/:_authToken=${SECRET}\n`;
  writeTree(home, {
    ".npmrc": npmrc("one.example"),
    ".gitconfig": `[include]\n\tpath = ~/dotfiles/git\n[url "https://${SECRET}@git.example/"]\n\tinsteadOf = g:\n`,
    "dotfiles/git": `[user]\n\tname = Included\n[github]\n\ttoken = ${SECRET}\n`,
  });
  const { run, output, ws } = open();
  assert.equal(await output("npm config get registry; git config user.name"), "https://one.example/\nIncluded\n");
  const all = await run("cat ~/.npmrc ~/.gitconfig ~/dotfiles/git; git config -l; grep -r . $XDG_CONFIG_HOME");
  assert.doesNotMatch(all.output, RegExp(SECRET));
  if (hasView) assert.match(all.output, /^registry=https:\/\/one.example/);
  await assert.rejects(ws.readFile(join(home, ".npmrc")), { code: "permission_denied" });
  writeTree(home, { ".npmrc": npmrc("two.example") });
  assert.equal(await output("npm config get registry"), "https://two.example/\n");
});

sandboxTest(
  "a link that a command leaves among the settings leads the host nowhere",
  async ({ open, home, outside }) => {
    const { output } = open();
    await output("cd $XDG_CONFIG_HOME; rm -r pip .npmrc; ln -s ~/.ssh pip; ln -s ~/.bash_history .npmrc");
    writeTree(home, { ".npmrc": "fund=false\n", ".config/pip/pip.conf": "[global]\n" });
    await output("true");
    assert.equal(outside("ls ~/.ssh; cat ~/.bash_history"), `id_ed25519\n${SECRET}`);
  },
);
