// Serves `/MEGABYTES` and `/MEGABYTES/paced` over TLS on loopback, until its input ends.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { now, sleep } from "../measure.mjs";

const MS_PER_MEGABYTE = 8;
const megabyte = Buffer.alloc(1e6);
const [key, cert] = ["key", "small/cert"].map((name) => readFileSync(join(process.argv[2], name)));
const server = createServer({ key, cert }, async (request, response) => {
  const [, count, isPaced] = request.url.split("/");
  const start = now();
  response.setHeader("content-length", count * megabyte.length);
  for (let sent = 0; sent < count; sent++) {
    if (isPaced) await sleep(Math.max(0, start + sent * MS_PER_MEGABYTE - now()));
    if (!response.write(megabyte)) await once(response, "drain");
  }
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.resume().on("end", () => process.exit(0));
