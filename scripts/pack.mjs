// npm run pack -- DIR: packs what has been built into two tarballs, the package and this machine's binaries.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { root, run } from "./setup.mjs";

/** @type {(message: string) => never} */
function fail(message) {
  console.error(message);
  process.exit(1);
}

/** @type {(folder: string) => { name: string, version: string, files: string[], [field: string]: unknown }} */
const manifestOf = (folder) => JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));

if (process.argv.length !== 3) fail("Usage: npm run pack -- DIR");
const destination = resolve(process.env.INIT_CWD ?? ".", process.argv[2]);
const main = manifestOf(".");
const platforms = readdirSync(join(root, "npm")).map((platform) => manifestOf(join("npm", platform)));
const own = platforms.find(({ name }) => name.startsWith(`${main.name}-${process.platform}-${process.arch}`));
if (!own) fail(`There is no package for ${process.platform}-${process.arch} in npm/.`);
const missing = [...own.files, "dist"].find((file) => !existsSync(join(root, file)));
if (missing) fail(`${missing} is missing. Run npm run build first.`);

/** @param {{ files: string[] }} manifest @param {string[]} more */
function pack(manifest, more) {
  const stage = mkdtempSync(join(tmpdir(), "agent-tack-pack-"));
  process.on("exit", () => rmSync(stage, { recursive: true }));
  for (const file of [...manifest.files, ...more]) cpSync(join(root, file), join(stage, file), { recursive: true });
  writeFileSync(join(stage, "package.json"), JSON.stringify(manifest, null, 2));
  run("npm", ["pack", "--loglevel=error", "--pack-destination", destination], stage);
}

// Provenance has to name the repository that the workflow runs in.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: repository } = process.env;
const { version, license, engines } = main;
const shared = {
  version,
  license,
  engines,
  repository: repository && { type: "git", url: `git+${server}/${repository}.git` },
};

mkdirSync(destination, { recursive: true });
pack({ ...own, ...shared }, ["LICENSE"]);
// The binaries are in `files` for an install from git. Unpublished optional dependencies there would break `npm ci`.
const { scripts: _scripts, devDependencies: _dev, napi: _napi, prettier: _prettier, ...published } = main;
const files = main.files.filter((file) => !own.files.includes(file) && !file.endsWith(".node"));
const optionalDependencies = Object.fromEntries(platforms.map(({ name }) => [name, version]));
pack(Object.assign(published, shared, { files, optionalDependencies }), ["LICENSE", "README.md"]);
