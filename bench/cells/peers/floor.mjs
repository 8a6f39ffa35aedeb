// Not a sandbox: the least that any design with a worker process can cost. One byte goes to `cat` and comes back.
import { spawn } from "node:child_process";

export function open() {
  const cat = spawn("cat", { stdio: ["pipe", "pipe", "inherit"] });
  let onEcho;
  cat.stdout.on("data", () => onEcho(["1"]));
  return {
    start: () => ({ result: new Promise((resolve) => ((onEcho = resolve), cat.stdin.write("1"))), dispose() {} }),
  };
}
