import { execa } from "execa";

export function start([program, ...args]) {
  const child = execa(program, args, { stdin: "ignore", stripFinalNewline: false, maxBuffer: 1e9 });
  return { result: child.then(({ stdout, stderr }) => stdout.length + stderr.length) };
}
