// The real package managers, each with the user's own mirror, behind the user's own proxy.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { SECRET, always, hasView, sandboxTest, usersProxy } from "../support/sandbox.mjs";
import { writeTree } from "../support/workspace.mjs";

const MIRROR = "http://mirror.test";
const installed = fileURLToPath(new URL("../../node_modules", import.meta.url));
const sandbox = { base: "workspace-write", readableRoots: [installed] };
process.env.PATH += `:${installed}/.bin`;

const digest = (path, algorithm, encoding) => createHash(algorithm).update(readFileSync(path)).digest(encoding);
const zip = (name, ...paths) => `/usr/bin/python3 -m zipfile -c ${name} ${paths.join(" ")}`;

function publishToNpm(folder, outside) {
  const manifest = { name: "greeting", version: "1.0.0" };
  writeTree(folder, { "package/package.json": JSON.stringify(manifest), "package/index.js": 'console.log("hello")' });
  outside("tar czf greeting-1.0.0.tgz package", folder);
  const integrity = `sha512-${digest(join(folder, "greeting-1.0.0.tgz"), "sha512", "base64")}`;
  const versions = { "1.0.0": { ...manifest, dist: { tarball: `${MIRROR}/greeting-1.0.0.tgz`, integrity } } };
  writeTree(folder, { greeting: JSON.stringify({ name: "greeting", "dist-tags": { latest: "1.0.0" }, versions }) });
}

function publishToPyPi(folder, outside) {
  const wheel = "greeting-1.0-py3-none-any.whl";
  writeTree(folder, {
    "greeting.py": 'print("hello")',
    "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
    "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeting-1.0.dist-info/RECORD": "greeting.py,,\n",
    "simple/greeting/index.html": `<a href="/${wheel}">${wheel}</a>`,
  });
  outside(zip(wheel, "greeting.py", "greeting-1.0.dist-info"), folder);
}

function publishCrate(folder, outside) {
  writeTree(folder, {
    "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n',
    "greeting-1.0.0/src/lib.rs": 'pub const TEXT: &str = "hello";',
  });
  outside("tar czf greeting.crate greeting-1.0.0", folder);
  const cksum = digest(join(folder, "greeting.crate"), "sha256", "hex");
  writeTree(folder, {
    "config.json": JSON.stringify({ dl: `${MIRROR}/{crate}.crate` }),
    "gr/ee/greeting": JSON.stringify({ name: "greeting", vers: "1.0.0", deps: [], cksum, features: {} }),
  });
}

function publishGoModule(folder, outside) {
  const module = "mirror.test/greeting";
  writeTree(folder, {
    [`${module}@v1.0.0/go.mod`]: `module ${module}\n`,
    [`${module}@v1.0.0/a.go`]: 'package greeting\nfunc init() { println("hello") }\n',
    [`${module}/@v/v1.0.0.mod`]: `module ${module}\n`,
    [`${module}/@v/v1.0.0.info`]: '{"Version":"v1.0.0"}',
  });
  const code = `import zipfile, glob\nwith zipfile.ZipFile("${module}/@v/v1.0.0.zip", "w") as z: [z.write(p) for p in glob.glob("${module}@*/*")]`;
  outside(`/usr/bin/python3 -c '${code}'`, folder);
}

const NPM = {
  publish: publishToNpm,
  settings: {
    ".npmrc": `registry=${MIRROR}/\naudit=false\nupdate-notifier=false\n//mirror.test/:_authToken=${SECRET}\n`,
  },
  files: { "package.json": "{}" },
  use: "node -e \"require('greeting')\"",
};
const PYTHON = { publish: publishToPyPi, files: {}, use: ".venv/bin/python -c 'import greeting'" };
const INDEX = `http://me:${SECRET}@mirror.test/simple`;

const TOOLS = {
  npm: {
    ...NPM,
    install: "npm install greeting",
    again: "rm -r node_modules; npm ci --offline",
    makes: ["node_modules", "package-lock.json"],
  },
  pnpm: {
    ...NPM,
    install: "pnpm add greeting",
    again: "rm -r node_modules; pnpm install --offline",
    makes: ["node_modules", "pnpm-lock.yaml"],
    recorded: "grep -c $HOME/.local/share/pnpm/store node_modules/.modules.yaml",
  },
  bun: {
    ...NPM,
    install: "bun add greeting",
    again: "rm -r node_modules; bun install",
    makes: ["bun.lock", "node_modules"],
  },
  pip: {
    ...PYTHON,
    settings: {
      ".config/pip/pip.conf": `[global]\nindex-url = ${INDEX}\ntrusted-host = mirror.test\ndisable-pip-version-check = true\n`,
    },
    install: "python3 -m venv .venv && .venv/bin/pip install greeting",
    makes: [".venv"],
  },
  uv: {
    ...PYTHON,
    settings: { ".config/uv/uv.toml": `index-url = "${INDEX}"\n` },
    install: "uv venv && uv pip install greeting",
    again: "rm -r .venv; uv venv && uv pip install --offline greeting",
    makes: [".venv"],
  },
  cargo: {
    publish: publishCrate,
    settings: {
      ".cargo/config.toml": `[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+${MIRROR}/"\n`,
    },
    files: {
      "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n[dependencies]\ngreeting = "1"\n',
      "src/main.rs": 'fn main() { println!("{}", greeting::TEXT) }',
    },
    install: "cargo build",
    again: "rm -r target; cargo build --offline",
    use: "target/debug/app",
    makes: ["Cargo.lock", "target"],
    recorded: "grep -q $HOME/.cargo/registry target/debug/deps/greeting*.d",
  },
  go: {
    publish: publishGoModule,
    settings: { ".config/go/env": `GOPROXY=${MIRROR}\nGOSUMDB=off\n` },
    files: {
      "go.mod": "module app\ngo 1.19\n",
      "main.go": 'package main\nimport _ "mirror.test/greeting"\nfunc main() {}\n',
    },
    install: "go get mirror.test/greeting@v1.0.0",
    again: "go build",
    use: "./app",
    makes: ["app", "go.sum"],
  },
};

for (const [tool, { publish, settings, files, install, again, use, makes, recorded }] of Object.entries(TOOLS)) {
  const isMissing = spawnSync("sh", ["-c", `command -v ${tool}`], { env: process.env }).status !== 0;
  if (isMissing && process.env.CI) throw new Error(`CI skips no test, and ${tool} is missing`);
  const body = async ({ open, home, project, outside, listen }) => {
    const folder = join(home, "mirror");
    writeTree(folder, { empty: "" });
    publish(folder, outside);
    const requests = [];
    const mirror = createServer((request, response) => {
      requests.push(request.headers);
      const path = join(folder, decodeURIComponent(request.url).replace(/\/$/, "/index.html"));
      if (path.endsWith(".html")) response.setHeader("content-type", "text/html");
      if (existsSync(path)) response.end(readFileSync(path));
      else response.writeHead(404).end();
    });
    const proxy = await listen(usersProxy((await listen(mirror)).port));
    process.env.HTTP_PROXY = process.env.HTTPS_PROXY = `http://127.0.0.1:${proxy.port}`;
    writeTree(home, settings);
    writeTree(project, files);
    const inHome = () =>
      readdirSync(home, { recursive: true })
        .filter((path) => !/^(\.local|code)/.test(path))
        .sort();
    const before = [inHome(), readdirSync(project)];

    const approve = always("session");
    await open({ sandbox, approve }).output(install);
    assert.deepEqual(
      approve.asked.map(({ kind, host }) => [kind, host]),
      [["network", "mirror.test"]],
    );
    assert.deepEqual(
      requests.filter((headers) => headers.authorization),
      [],
    );
    // A new conversation has no network, so it can only use what the first one cached.
    const later = open({ sandbox });
    if (again) await later.output(again);
    assert.equal(await later.output(use), "hello\n");
    // The paths that the project records are the user's own, so the user's tools go on with it.
    if (recorded && hasView) outside(recorded);
    assert.deepEqual([inHome(), readdirSync(project).sort()], [before[0], [...before[1], ...makes].sort()]);
  };
  sandboxTest(`${tool} installs from the user's mirror with one question, and caches apart from the user's own`, body, {
    skip: isMissing,
  });
}
