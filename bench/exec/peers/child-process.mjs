import { spawn } from "node:child_process";
import { once } from "node:events";

export function start([program, ...args]) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  const chunks = [];
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => chunks.push(chunk));
  return { result: once(child, "close").then(() => Buffer.concat(chunks).toString().length) };
}
