// An npm registry on loopback that serves our tarballs, and passes every other name on to the configured one.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

export async function startRegistry(tarballs) {
  const upstream = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim().replace(/\/$/, "");
  const routes = new Map();
  const server = createServer(({ url: path }, response) => {
    if (routes.has(path)) return response.end(routes.get(path));
    if (path.startsWith("/agent-tack") || path.startsWith("/-/")) return response.writeHead(404).end("{}");
    response.writeHead(307, { location: upstream + path }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  for (const tarball of tarballs) {
    const manifest = JSON.parse(execFileSync("tar", ["-xOzf", tarball, "package/package.json"]));
    const { name, version } = manifest;
    const bytes = readFileSync(tarball);
    const dist = {
      tarball: `${url}/${name}.tgz`,
      integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}`,
    };
    routes.set(`/${name}.tgz`, bytes);
    routes.set(
      `/${name}`,
      JSON.stringify({ name, "dist-tags": { latest: version }, versions: { [version]: { ...manifest, dist } } }),
    );
  }
  return { url, close: () => server.close().closeAllConnections() };
}
